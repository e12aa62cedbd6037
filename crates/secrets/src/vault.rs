//! Ansible Vault, formats 1.1 and 1.2: AES-256 in counter mode under HMAC-SHA-256, keyed through PBKDF2.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use ctr::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const MAGIC: &str = "$ANSIBLE_VAULT";
const CIPHER: &str = "AES256";
const ROUNDS: u32 = 10_000;
const BLOCK: usize = 16;
const LINE_WIDTH: usize = 80;

/// A vault password, with the label of its vault id if it has one.
#[derive(Clone)]
pub struct Password {
    pub id: Option<String>,
    pub bytes: Vec<u8>,
}

impl Password {
    /// `default` is Ansible's name for no label.
    fn label(&self) -> Option<&str> {
        self.id.as_deref().filter(|id| *id != "default")
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Password").field("id", &self.id).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VaultError {
    #[error("it does not start with `{MAGIC};`")]
    NotSealed,
    #[error("only vault formats 1.1 and 1.2 with {CIPHER} are supported")]
    Unsupported,
    #[error("the vault text is damaged")]
    Damaged,
    #[error("no vault password was given{}", for_id(.0))]
    NoPassword(Option<String>),
    #[error("no vault password that was given opens it{}", for_id(.0))]
    WrongPassword(Option<String>),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
}

fn for_id(id: &Option<String>) -> String {
    id.as_ref().map(|id| format!(" (its vault id is `{id}`)")).unwrap_or_default()
}

#[derive(Default)]
pub struct Vault {
    passwords: Vec<Password>,
    ids_must_match: bool,
    /// Deriving keys is the slow step. They are kept by password index and salt.
    derived: Mutex<HashMap<(usize, Vec<u8>), Keys>>,
}

impl Vault {
    pub fn new(passwords: Vec<Password>) -> Vault {
        Vault { passwords, ..Vault::default() }
    }

    /// Tries only the passwords whose id the text names, as Ansible's `vault_id_match` does.
    pub fn matching_ids(self, ids_must_match: bool) -> Vault {
        Vault { ids_must_match, ..self }
    }

    pub fn is_sealed(bytes: &[u8]) -> bool {
        without_lead(bytes).strip_prefix(MAGIC.as_bytes()).is_some_and(|rest| rest.starts_with(b";"))
    }

    pub fn open(&self, sealed: &[u8]) -> Result<Vec<u8>, VaultError> {
        self.open_with_password(sealed).map(|(clear, _)| clear)
    }

    /// Also gives the password that fitted, under the id that the text names, to seal it again in the same way.
    pub fn open_with_password(&self, sealed: &[u8]) -> Result<(Vec<u8>, Password), VaultError> {
        let Envelope { id, salt, tag, mut body } = Envelope::parse(sealed)?;
        let (named, others): (Vec<_>, Vec<_>) =
            (0..self.passwords.len()).partition(|&index| self.passwords[index].label() == id.as_deref());
        let candidates = if self.ids_must_match { named } else { [named, others].concat() };
        if candidates.is_empty() {
            return Err(VaultError::NoPassword(id));
        }
        let mut keys = candidates.into_iter().map(|index| (index, self.keys(index, &salt)));
        let Some((index, keys)) = keys.find(|(_, keys)| keys.mac(&body).verify_slice(&tag).is_ok()) else {
            return Err(VaultError::WrongPassword(id));
        };
        keys.apply(&mut body);
        Ok((unpad(body)?, Password { id, bytes: self.passwords[index].bytes.clone() }))
    }

    /// Derives the keys of these texts, each on a thread, so that opening them is quick.
    pub fn prepare<'a>(&self, sealed: impl IntoIterator<Item = &'a [u8]>) {
        std::thread::scope(|scope| {
            for text in sealed {
                // Without a thread, the keys are derived when they are needed.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || self.open(text).is_ok());
            }
        });
    }

    pub fn passwords(&self) -> &[Password] {
        &self.passwords
    }

    /// Encrypts with the password of the given vault id, or with the first password.
    pub fn seal(&self, clear: &[u8], id: Option<&str>) -> Result<String, VaultError> {
        let mut salt = [0; 32];
        getrandom::fill(&mut salt).map_err(VaultError::Random)?;
        self.seal_with_salt(clear, id, &salt)
    }

    /// Gives the same text each time. Two contents under one salt and password reveal each other.
    pub fn seal_with_salt(&self, clear: &[u8], id: Option<&str>, salt: &[u8]) -> Result<String, VaultError> {
        let password = self.passwords.iter().find(|password| id.is_none() || password.id.as_deref() == id);
        let password = password.ok_or_else(|| VaultError::NoPassword(id.map(str::to_owned)))?;
        Ok(Envelope::seal(clear, password, salt).to_string())
    }

    fn keys(&self, password: usize, salt: &[u8]) -> Keys {
        let derived = || self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        let name = (password, salt.to_vec());
        let known = derived().get(&name).cloned();
        known.unwrap_or_else(|| {
            let keys = Keys::derive(&self.passwords[password].bytes, salt);
            derived().insert(name, keys.clone());
            keys
        })
    }
}

/// Editors add byte order marks, and YAML block scalars leave blank lines.
fn without_lead(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}

fn unpad(mut body: Vec<u8>) -> Result<Vec<u8>, VaultError> {
    let padding = body.last().map(|&count| usize::from(count)).filter(|count| (1..=BLOCK).contains(count));
    body.truncate(padding.and_then(|count| body.len().checked_sub(count)).ok_or(VaultError::Damaged)?);
    Ok(body)
}

/// A digest that is slow to test guesses against.
pub fn stretch(input: &[u8], salt: &[u8], rounds: u32) -> [u8; 32] {
    pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(input, salt, rounds)
}

/// The cipher key, the HMAC key and the first counter block, end to end.
#[derive(Clone)]
struct Keys([u8; 80]);

impl Keys {
    fn derive(password: &[u8], salt: &[u8]) -> Keys {
        Keys(pbkdf2::pbkdf2_hmac_array::<Sha256, 80>(password, salt, ROUNDS))
    }

    fn apply(&self, body: &mut [u8]) {
        let cipher = ctr::Ctr128BE::<aes::Aes256>::new_from_slices(&self.0[..32], &self.0[64..]);
        cipher.expect("the key and the counter have fixed lengths").apply_keystream(body);
    }

    fn mac(&self, body: &[u8]) -> Hmac<Sha256> {
        Hmac::new_from_slice(&self.0[32..64]).expect("HMAC takes a key of any length").chain_update(body)
    }
}

/// A header line, then the hex of three lines of hex: salt, tag and body.
struct Envelope {
    id: Option<String>,
    salt: Vec<u8>,
    tag: Vec<u8>,
    body: Vec<u8>,
}

impl Envelope {
    fn parse(sealed: &[u8]) -> Result<Envelope, VaultError> {
        if !Vault::is_sealed(sealed) {
            return Err(VaultError::NotSealed);
        }
        let text = str::from_utf8(without_lead(sealed)).map_err(|_| VaultError::Damaged)?;
        let (header, payload) = text.split_once('\n').ok_or(VaultError::Damaged)?;
        let id = match header.split(';').map(str::trim).collect::<Vec<_>>()[1..] {
            ["1.1" | "1.2", CIPHER] | ["1.1" | "1.2", CIPHER, "default"] => None,
            ["1.1" | "1.2", CIPHER, id] => Some(id.to_owned()),
            _ => return Err(VaultError::Unsupported),
        };
        let unhex = |digits: &[u8]| hex::decode(digits).map_err(|_| VaultError::Damaged);
        let payload = unhex(payload.split_ascii_whitespace().collect::<String>().as_bytes())?;
        match payload.split(|&byte| byte == b'\n').collect::<Vec<_>>()[..] {
            [salt, tag, body] if !body.is_empty() && body.len() % (2 * BLOCK) == 0 => {
                Ok(Envelope { id, salt: unhex(salt)?, tag: unhex(tag)?, body: unhex(body)? })
            }
            _ => Err(VaultError::Damaged),
        }
    }

    fn seal(clear: &[u8], password: &Password, salt: &[u8]) -> Envelope {
        let padding = BLOCK - clear.len() % BLOCK;
        let mut body = [clear, &[padding as u8; BLOCK][..padding]].concat();
        let keys = Keys::derive(&password.bytes, salt);
        keys.apply(&mut body);
        let tag = keys.mac(&body).finalize().into_bytes().to_vec();
        Envelope { id: password.label().map(str::to_owned), salt: salt.to_vec(), tag, body }
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => writeln!(f, "{MAGIC};1.2;{CIPHER};{id}")?,
            None => writeln!(f, "{MAGIC};1.1;{CIPHER}")?,
        }
        let payload = [&self.salt, &self.tag, &self.body].map(hex::encode).join("\n");
        payload.as_bytes().chunks(LINE_WIDTH / 2).try_for_each(|line| writeln!(f, "{}", hex::encode(line)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Written by `ansible-vault encrypt`.
    const PLAIN: &str = include_str!("../fixtures/format-1.1.vault");
    const LABELLED: &str = include_str!("../fixtures/format-1.2.vault");
    const EMPTY: &str = include_str!("../fixtures/empty.vault");

    fn password(id: Option<&str>, text: &str) -> Password {
        Password { id: id.map(str::to_owned), bytes: text.into() }
    }

    fn vault() -> Vault {
        Vault::new(vec![password(None, "first"), password(Some("prod"), "sécond")])
    }

    #[test]
    fn reads_and_writes_the_bytes_of_ansible_vault() {
        let vault = vault();
        for (sealed, clear, index) in
            [(PLAIN, "token: hunter2\n", 0), (LABELLED, "sixteen bytes ok", 1), (EMPTY, "", 0)]
        {
            assert_eq!(vault.open(sealed.as_bytes()).unwrap(), clear.as_bytes());
            let salt = Envelope::parse(sealed.as_bytes()).unwrap().salt;
            assert_eq!(Envelope::seal(clear.as_bytes(), &vault.passwords[index], &salt).to_string(), sealed);
        }
    }

    #[test]
    fn opens_files_as_editors_save_them_and_derives_once() {
        let vault = vault();
        for sealed in [PLAIN.replace('\n', "\r\n"), format!("\u{feff}{PLAIN}"), PLAIN.trim_end().to_owned()] {
            assert_eq!(vault.open(sealed.as_bytes()).unwrap(), b"token: hunter2\n");
        }
        assert_eq!(vault.derived.lock().unwrap().len(), 1);
    }

    #[test]
    fn seals_with_a_fresh_salt() {
        let vault = vault();
        let sealed = vault.seal(b"\x00\xff", Some("prod")).unwrap();
        assert!(sealed.starts_with("$ANSIBLE_VAULT;1.2;AES256;prod\n"));
        assert_eq!(vault.open(sealed.as_bytes()).unwrap(), b"\x00\xff");
        assert_ne!(vault.seal(b"\x00\xff", Some("prod")).unwrap(), sealed);
        assert_eq!(vault.seal(b"", Some("test")), Err(VaultError::NoPassword(Some("test".into()))));
    }

    #[test]
    fn an_id_is_only_a_hint_unless_it_must_match() {
        let vault = Vault::new(vec![password(Some("other"), "sécond")]);
        assert_eq!(vault.open(LABELLED.as_bytes()).unwrap(), b"sixteen bytes ok");
        let refusal = vault.matching_ids(true).open(LABELLED.as_bytes());
        assert_eq!(refusal, Err(VaultError::NoPassword(Some("prod".into()))));
    }

    #[test]
    fn says_why_it_cannot_open() {
        let mut tampered = Envelope::parse(PLAIN.as_bytes()).unwrap();
        tampered.body[0] ^= 1;
        let vault = vault();
        for (sealed, expected) in [
            ("token: clear", VaultError::NotSealed),
            (&PLAIN.replace("1.1", "1.0"), VaultError::Unsupported),
            ("$ANSIBLE_VAULT;1.1;AES256", VaultError::Damaged),
            ("$ANSIBLE_VAULT;1.1;AES256\nzz", VaultError::Damaged),
            (&PLAIN[..PLAIN.len() - 5], VaultError::Damaged),
            (&tampered.to_string(), VaultError::WrongPassword(None)),
        ] {
            assert_eq!(vault.open(sealed.as_bytes()), Err(expected), "{sealed}");
        }
        assert_eq!(Vault::default().open(PLAIN.as_bytes()), Err(VaultError::NoPassword(None)));
    }
}

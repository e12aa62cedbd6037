//! SOPS files. Age keys are handled here, and any other through the `sops` program.

mod cipher;
pub mod envelope;
mod format;
mod keys;
mod program;
mod recipients;
mod rules;
mod scope;
mod shamir;
mod tree;
mod walk;

use std::path::Path;

use self::cipher::Cipher;
pub(crate) use self::format::yaml_key;
pub use self::format::{Content, Format};
pub use self::keys::Keys;
pub use self::recipients::Recipient;
pub use self::rules::{Rule, Rules};
use self::scope::Scope;
use self::tree::{Kind, Node};
use self::walk::{Ciphertexts, Walk};
use crate::fault::{Fault, Result};
use crate::{KeyPath, Step};

/// The release of SOPS whose files these are.
const VERSION: &str = "3.13.1";
const CHANGED_BY_HAND: &str = "it was changed without SOPS, as by an editor or a merge: restore it from Git";

/// A file that was decrypted, and whose MAC holds.
pub struct Opened {
    pub content: Content,
    metadata: Node,
    means: Means,
}

enum Means {
    DataKey(Box<Cipher>, Ciphertexts),
    /// With the sealed file.
    Program(Vec<u8>),
}

/// Whether a name is like `db.sops.yml` or `key.sops`. That of the rules is not.
pub fn is_named_so(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').skip(1).any(|part| part == "sops") && !matches!(&*name, ".sops.yaml" | ".sops.yml")
}

pub fn open(format: Format, sealed: &[u8], keys: &Keys) -> Result<Opened> {
    let by_program = |metadata| {
        let content = Content::parse(format, &program::decrypt(keys, format, sealed)?)?;
        Ok(Opened { content, metadata, means: Means::Program(sealed.to_owned()) })
    };
    if format == Format::Ini {
        return by_program(Node::Null);
    }
    let (mut content, metadata) = Content::parse_sealed(format, sealed)?;
    let Some(key) = recipients::data_key(&metadata, keys) else {
        let recipients = recipients::of(&metadata);
        if keys.has_unusable() || recipients.iter().any(|recipient| !recipient.is_native) {
            return by_program(metadata);
        }
        let names: Vec<&str> = recipients.iter().map(|recipient| recipient.name.as_str()).collect();
        return Err(Fault::new(keys.shortfall()).with_hint(format!(
            "it is sealed for {}\ngive the key in SOPS_AGE_KEY, SOPS_AGE_KEY_FILE, SOPS_AGE_KEY_CMD or ~/.config/sops/age/keys.txt",
            names.join(", ")
        )));
    };
    let cipher = Cipher::new(&key)?;
    let mut walk = Walk::new(&cipher, &metadata, Ciphertexts::new())?;
    let sum = walk.decrypt(&mut content)?;
    let mac = metadata.field("mac").zip(metadata.field("lastmodified"));
    if mac.and_then(|(mac, time)| cipher.decrypt(mac, time)).is_none_or(|(_, mac)| mac != sum.as_bytes()) {
        return Err(wrong_mac());
    }
    let ciphertexts = walk.ciphertexts;
    Ok(Opened { content, metadata, means: Means::DataKey(Box::new(cipher), ciphertexts) })
}

fn wrong_mac() -> Fault {
    Fault::new("its MAC does not match its values").with_hint(CHANGED_BY_HAND)
}

/// Seals content under a new data key, as the file at `path`.
pub fn seal(content: &Content, rule: &Rule, path: &Path, keys: &Keys) -> Result<Vec<u8>> {
    check_sealable(content)?;
    if rule.has_other_keys || content.format == Format::Ini {
        return checked(
            program::encrypt(keys, rule, path, content.format, &content.render()?)?,
            content,
            keys,
        );
    }
    if rule.groups.iter().any(Vec::is_empty) {
        return Err(Fault::new("its rule names no key"));
    }
    let threshold = recipients::threshold(&rule.settings, rule.groups.len());
    let (key, wrapped) = recipients::new_data_key(&rule.groups, threshold)?;
    let mut entries =
        vec![wrapped, ("lastmodified", Node::Null), ("mac", Node::Null), ("version", Node::text(VERSION))];
    if rule.groups.len() > 1 {
        entries.push(("shamir_threshold", Node::Scalar(Kind::Int, threshold.to_string().into())));
    }
    if rule.settings.field("mac_only_encrypted").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        entries.push(("mac_only_encrypted", Node::flag(true)));
    }
    if content.format != Format::Binary {
        let setting = Scope::of(&rule.settings)?.setting;
        entries.push((setting, Node::text(rule.settings.field(setting).unwrap_or(scope::DEFAULT.1))));
    }
    entries.sort_by_key(|(name, _)| *name);
    checked(encrypt(content, &Cipher::new(&key)?, Node::map(entries), Ciphertexts::new())?, content, keys)
}

impl Opened {
    /// Other content for the same recipients, whatever their kind. Unchanged values keep their ciphertext.
    pub fn reseal(&self, content: &Content, keys: &Keys) -> Result<Vec<u8>> {
        check_sealable(content)?;
        let sealed = match &self.means {
            Means::DataKey(cipher, known) => encrypt(content, cipher, self.metadata.clone(), known.clone())?,
            Means::Program(sealed) => program::revise(keys, content.format, sealed, &content.render()?)?,
        };
        checked(sealed, content, keys)
    }

    /// The same content under a new data key: for the rule's recipients, or without one for the same.
    /// Also gives who they are.
    pub fn rekey(&self, rule: Option<&Rule>, path: &Path, keys: &Keys) -> Result<(Vec<u8>, Vec<Recipient>)> {
        let is_lost = |kept: &[Recipient]| {
            self.recipients().into_iter().find(|old| !old.is_native && !kept.contains(old))
        };
        let refusal = |lost: Recipient| {
            Fault::new(format!("it is also sealed for {}, which no rule for it names", lost.name))
                .with_hint("add that key to .sops.yaml, or remove it from the file with `sops updatekeys`")
        };
        let own = Rule::new(recipients::age_groups(&self.metadata), self.metadata.clone(), false);
        if let Some(lost) = is_lost(&[]).filter(|_| rule.is_none()) {
            return Err(refusal(lost));
        }
        let sealed = seal(&self.content, rule.unwrap_or(&own), path, keys)?;
        let Ok((new, metadata)) = Content::parse_sealed(self.content.format, &sealed) else {
            return Ok((sealed, Vec::new()));
        };
        if let Some(lost) = is_lost(&recipients::of(&metadata)) {
            return Err(refusal(lost));
        }
        let was_secret = |node: &Node| self.was_encrypted(node);
        match new.documents.iter().any(was_secret) {
            true => Err(Fault::new("its rule would leave values in the clear that are encrypted now")),
            false => Ok((sealed, recipients::of(&metadata))),
        }
    }

    /// Whether a value that stands in the clear under `node` is one that this file encrypts.
    fn was_encrypted(&self, node: &Node) -> bool {
        let Means::DataKey(_, known) = &self.means else { return false };
        walk::shows_any(node, known, &mut Vec::new())
    }

    pub fn recipients(&self) -> Vec<Recipient> {
        recipients::of(&self.metadata)
    }
}

/// Whether the value at `path` of a sealed file is encrypted. The file's settings may leave it in the clear.
pub fn is_encrypted_at(format: Format, sealed: &[u8], path: &KeyPath) -> bool {
    let Ok((mut content, _)) = Content::parse_sealed(format, sealed) else { return false };
    content.documents[0]
        .drop_items(&|bytes| cipher::is_encrypted(bytes) && bytes.ends_with(b"type:comment]"));
    content.documents[0].find(path).is_some_and(|node| node.any_scalar(&cipher::is_encrypted))
}

fn check_sealable(content: &Content) -> Result<()> {
    if content.has_reserved_key() {
        return Err(Fault::new("SOPS keeps the key `sops`, and `sops_…` in dotenv files, for itself"));
    }
    Ok(())
}

fn encrypt(content: &Content, cipher: &Cipher, mut metadata: Node, known: Ciphertexts) -> Result<Vec<u8>> {
    let mut sealed = content.clone();
    let sum = Walk::new(cipher, &metadata, known)?.encrypt(&mut sealed)?;
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    for (name, text) in [("mac", cipher.encrypt(Kind::Str, sum.as_bytes(), &now)?), ("lastmodified", now)] {
        if let Some(slot) = metadata.slot(&Step::Key(name.to_owned())) {
            *slot = Node::text(text);
        }
    }
    sealed.render_sealed(&metadata)
}

/// Nothing is written that the user's keys do not turn back into what was meant, or that hides nothing.
fn checked(sealed: Vec<u8>, meant: &Content, keys: &Keys) -> Result<Vec<u8>> {
    let opened = open(meant.format, &sealed, keys).map_err(|fault| Fault {
        message: format!("the result could not be opened again: {fault}"),
        ..fault
    })?;
    if meant.format == Format::Ini {
        // SOPS lays an INI file out anew.
        let words = |content: &Content| {
            content.render().map(|mut text| {
                text.retain(|byte| !b" \t\r\n\"`#;".contains(byte));
                text
            })
        };
        return if words(&opened.content)? == words(meant)? { Ok(sealed) } else { Err(differs()) };
    }
    let (stored, metadata) = Content::parse_sealed(meant.format, &sealed)?;
    if !stored.documents.iter().any(|document| document.any_scalar(&cipher::is_encrypted)) {
        let setting = Scope::of(&metadata)?.setting;
        return Err(Fault::new(format!("its `{setting}` would leave every value in the clear")));
    }
    if opened.content.agrees_with(meant) { Ok(sealed) } else { Err(differs()) }
}

fn differs() -> Fault {
    Fault::new("the result did not decrypt to the same content")
}

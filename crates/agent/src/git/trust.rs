//! Whose commits may be applied.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use aplomb_protocol::Digest;
use aplomb_template::{Error, Result};

use super::{Git, Said, WORK_LIMIT, complaint, output_of, run};
use crate::cannot;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub enum Trust {
    /// OpenSSH's list of allowed signers.
    Signers(PathBuf),
    /// Exported GPG public keys.
    Keyring(PathBuf),
    Anyone,
}

/// The content of a [`Trust`]'s file, read once.
pub struct Keys {
    is_ssh: bool,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Trust {
    pub fn file(&self) -> Option<&Path> {
        match self {
            Trust::Signers(path) | Trust::Keyring(path) => Some(path),
            Trust::Anyone => None,
        }
    }

    /// Text comes without a byte order mark and carriage returns.
    pub fn content(&self) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.file() else { return Ok(None) };
        let found = fs::metadata(path).map_err(cannot("read", path))?;
        let fault = |why: &str| Err(Error::invalid(format!("{} {why}", path.display())));
        if !found.is_file() || found.len() > MAX_BYTES {
            return fault("must be a file of public keys, of at most 16 MiB");
        }
        if found.mode() & 0o002 != 0 {
            return fault("can be written by anyone, so it proves nothing");
        }
        let bytes = match String::from_utf8(fs::read(path).map_err(cannot("read", path))?) {
            Ok(text) => text
                .trim_start_matches('\u{feff}')
                .lines()
                .flat_map(|line| [line, "\n"])
                .collect::<String>()
                .into(),
            Err(binary) => binary.into_bytes(),
        };
        if bytes.trim_ascii().is_empty() { fault("holds no key") } else { Ok(Some(bytes)) }
    }

    pub(crate) fn keys(&self, checkout: &Path) -> Result<Option<Keys>> {
        let Some((bytes, path)) = self.content()?.zip(self.file()) else { return Ok(None) };
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if path.starts_with(checkout) || path.ancestors().any(|above| real(above).starts_with(real(checkout)))
        {
            return Err(Error::invalid(format!("{} is inside the checkout", path.display()))
                .with_hint("keep it elsewhere, or a commit could bring the key that it is signed with"));
        }
        Ok(Some(Keys { is_ssh: matches!(self, Trust::Signers(_)), path: path.to_owned(), bytes }))
    }
}

impl Keys {
    /// Stays the same while a verification's result must.
    pub fn seal(&self, revision: &str) -> String {
        Digest::of(&[revision.as_bytes(), &[self.is_ssh.into()], &self.bytes].concat()).to_string()
    }

    /// Git picks the program by the signature's kind, so those of the other kinds are made to fail.
    pub fn verify(&self, git: &Git, revision: &str) -> Said<()> {
        let scratch = tempfile::tempdir_in(&git.folder).map_err(|error| error.to_string())?;
        let copy = scratch.path().join("keys");
        fs::write(&copy, &self.bytes).map_err(|error| error.to_string())?;
        let (ssh, gpg, least_trust) =
            if self.is_ssh { ("ssh-keygen", "false", "fully") } else { ("false", "gpg", "undefined") };
        if !self.is_ssh {
            self.import(git, scratch.path(), &copy)?;
        }
        let settings = [
            format!("gpg.ssh.program={ssh}"),
            format!("gpg.openpgp.program={gpg}"),
            "gpg.x509.program=false".to_owned(),
            format!("gpg.minTrustLevel={least_trust}"),
            format!("gpg.ssh.allowedSignersFile={}", copy.display()),
        ];
        let mut command = git.local();
        command.env("GNUPGHOME", scratch.path()).args(settings.iter().flat_map(|setting| ["-c", setting]));
        let (passed, _, said) = run(command.args(["verify-commit", "--raw", revision]), WORK_LIMIT)?;
        let says = |start: &str| said.lines().any(|line| line.starts_with(start));
        let is_good = match self.is_ssh {
            true => says("Good \"git\" signature for "),
            false => says("[GNUPG:] GOODSIG ") && says("[GNUPG:] VALIDSIG "),
        };
        if passed && is_good {
            return Ok(());
        }
        let commit = output_of(git.local().args(["cat-file", "commit", revision]), WORK_LIMIT)?;
        let headers = commit.split("\n\n").next().unwrap_or_default();
        Err(match () {
            () if !headers.contains("\ngpgsig") => "it is not signed".to_owned(),
            () if says("[GNUPG:] EXPKEYSIG ") => "the key that signed it has expired".to_owned(),
            () if says("[GNUPG:] REVKEYSIG ") => "the key that signed it was revoked".to_owned(),
            () if said.contains("cannot run") => complaint(&said),
            () => format!("it has no good signature by a key in {}", self.path.display()),
        })
    }

    fn import(&self, git: &Git, home: &Path, keys: &Path) -> Said<()> {
        let settings = "no-autostart\nno-auto-key-retrieve\ntrust-model always\n";
        fs::write(home.join("gpg.conf"), settings).map_err(|error| error.to_string())?;
        let mut gpg = Command::new("gpg");
        gpg.env_clear().envs(git.variables.iter().cloned()).env("GNUPGHOME", home);
        let (_, status, _) = run(gpg.args(["--batch", "--status-fd=1", "--import"]).arg(keys), WORK_LIMIT)?;
        match status.contains("[GNUPG:] IMPORT_OK ") {
            true => Ok(()),
            false => Err(format!("{} holds no key from `gpg --export`", self.path.display())),
        }
    }
}

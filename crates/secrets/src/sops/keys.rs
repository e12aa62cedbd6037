//! The user's age keys, from the places where SOPS looks. They are read when a file first needs them.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use age::armor::ArmoredReader;
use zeroize::Zeroizing;

use super::shamir::Bytes;

const KEY_COMMAND: &str = "SOPS_AGE_KEY_CMD";

#[derive(Default)]
pub struct Keys {
    pub(super) environment: BTreeMap<String, String>,
    pub(super) folder: PathBuf,
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    has_read_files: bool,
    /// By recipient.
    identities: HashMap<String, Box<dyn age::Identity + Send>>,
    asked_for: Vec<String>,
    problems: Vec<String>,
    /// A key of a plugin, or a file of keys behind a passphrase.
    has_unusable: bool,
}

impl Keys {
    /// The variable that names the `sops` program.
    pub const PROGRAM: &'static str = "ANSIBLE_SOPS_BINARY";

    /// Relative paths in `environment` start at `folder`.
    pub fn new(environment: BTreeMap<String, String>, folder: PathBuf) -> Keys {
        Keys { environment, folder, found: Mutex::default() }
    }

    /// The same with more variables.
    pub fn with(&self, variables: impl IntoIterator<Item = (String, String)>) -> Keys {
        let environment = self.environment.clone().into_iter().chain(variables).collect();
        Keys::new(environment, self.folder.clone())
    }

    /// The same with the keys of one more key file.
    pub fn with_identities(&self, text: &str) -> Keys {
        let keys = self.with([]);
        keys.found().take_in("the key file", Ok(text.into()));
        keys
    }

    /// Without asking the key command.
    pub fn has_any(&self, recipients: &[String]) -> bool {
        recipients.iter().any(|recipient| self.found().identities.contains_key(recipient.trim()))
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment).current_dir(&self.folder);
        command
    }

    /// Opens one of the recipients' envelopes. The key command runs only if no other key fits.
    pub(super) fn unwrap_any(&self, wrapped: &[(&str, &str)]) -> Option<Bytes> {
        let mut found = self.found();
        found.unwrap_any(wrapped).or_else(|| {
            let line = self.variable(KEY_COMMAND)?;
            wrapped.iter().find_map(|(recipient, _)| {
                if !found.asked_for.iter().any(|asked| asked == recipient) {
                    found.asked_for.push((*recipient).to_owned());
                    found.take_in(KEY_COMMAND, self.ask(line, recipient));
                }
                found.unwrap_any(wrapped)
            })
        })
    }

    pub(super) fn has_unusable(&self) -> bool {
        self.found().has_unusable
    }

    /// Why no key fitted.
    pub(super) fn shortfall(&self) -> String {
        let found = self.found();
        let summary = if found.identities.is_empty() {
            "no age key was found"
        } else {
            "no age key that was found opens it"
        };
        [summary].into_iter().chain(found.problems.iter().map(String::as_str)).collect::<Vec<_>>().join("; ")
    }

    /// The files that keys are read from.
    pub fn files(&self) -> Vec<PathBuf> {
        let home = self.variable("HOME").map(|home| PathBuf::from(home).join(".config"));
        let usual = self.variable("XDG_CONFIG_HOME").map(PathBuf::from).or(home);
        let usual = usual.map(|folder| folder.join("sops/age/keys.txt")).filter(|file| file.exists());
        let named = self.variable("SOPS_AGE_KEY_FILE").map(PathBuf::from);
        named.into_iter().chain(usual).map(|file| self.folder.join(file)).collect()
    }

    fn found(&self) -> MutexGuard<'_, Found> {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        if !std::mem::replace(&mut found.has_read_files, true) {
            if let Some(text) = self.variable("SOPS_AGE_KEY") {
                found.take_in("SOPS_AGE_KEY", Ok(text.into()));
            }
            for file in self.files() {
                // The key itself is often put where its file's name belongs.
                let name = file.to_str().filter(|name| !name.contains("AGE-SECRET-KEY-"));
                found.take_in(name.unwrap_or("SOPS_AGE_KEY_FILE"), aplomb_pytext::bounded::read(&file));
            }
        }
        found
    }

    /// The program keeps the terminal, because a password manager may have to ask the user.
    fn ask(&self, line: &str, recipient: &str) -> io::Result<Vec<u8>> {
        let words = aplomb_pytext::shell::split(line).map_err(io::Error::other)?;
        let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("it is empty"))?;
        let mut command = self.command(program);
        let output = aplomb_pytext::bounded::output(
            command.args(arguments).env("SOPS_AGE_RECIPIENT", recipient).stdin(Stdio::null()),
        )?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(io::Error::other(output.status.to_string()))
        }
    }
}

impl Found {
    fn take_in(&mut self, source: &str, read: io::Result<Vec<u8>>) {
        let bytes = match read {
            Ok(bytes) => Zeroizing::new(bytes),
            Err(error) => return self.note(format!("{source}: {error}")),
        };
        let text = String::from_utf8_lossy(&bytes);
        let lines =
            text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with('#'));
        for word in lines.flat_map(str::split_whitespace) {
            if let Ok(identity) = word.parse::<age::x25519::Identity>() {
                self.identities.insert(identity.to_public().to_string(), Box::new(identity));
            } else if let Ok(identity) = word.parse::<age::pq::Identity>() {
                self.identities.insert(identity.to_public().to_string(), Box::new(identity));
            } else if ["AGE-PLUGIN-", "age-encryption.org/", "-----BEGIN"]
                .iter()
                .any(|start| word.starts_with(start))
            {
                self.has_unusable = true;
            } else {
                self.note(format!("{source} holds text that is no age key"));
            }
        }
    }

    fn note(&mut self, problem: String) {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn unwrap_any(&self, wrapped: &[(&str, &str)]) -> Option<Bytes> {
        wrapped.iter().find_map(|(recipient, envelope)| {
            let identity: &dyn age::Identity = &**self.identities.get(recipient.trim())?;
            let decryptor = age::Decryptor::new_buffered(ArmoredReader::new(envelope.as_bytes())).ok()?;
            let mut key = Zeroizing::new(Vec::with_capacity(64));
            decryptor.decrypt([identity].into_iter()).ok()?.read_to_end(&mut key).ok()?;
            Some(key)
        })
    }
}

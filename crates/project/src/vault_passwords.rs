//! Gathers vault passwords from files, scripts and the user.

use std::io;
use std::path::{Path, PathBuf};

use aplomb_secrets::{Password, Vault};
use aplomb_template::{Error, Result};

use crate::environment::is_program;
use crate::{Environment, Settings, files};

/// What the command line says about vault passwords. The settings add to it.
#[derive(Clone, Debug, Default)]
pub struct VaultPasswords {
    /// `--vault-id`: `label@source` or `source`, which is a file, a script or `prompt`.
    pub ids: Vec<String>,
    /// `--vault-password-file`.
    pub files: Vec<String>,
    /// `--ask-vault-pass`.
    pub ask: bool,
}

impl VaultPasswords {
    /// Reads every source. `prompt` shows its argument and returns what the user types.
    /// A source that fails is a warning if another one gives a password.
    pub fn load(
        &self,
        settings: &Settings,
        environment: &Environment,
        mut prompt: impl FnMut(&str) -> io::Result<String>,
    ) -> Result<(Vault, Vec<Error>)> {
        let (mut passwords, mut failures) = (Vec::new(), Vec::new());
        for (label, source) in self.sources(settings) {
            let bytes = match source {
                "prompt" => ask(label, &mut prompt),
                path => fetch(&environment.absolute(path), label, environment, &passwords),
            };
            match bytes {
                Ok(bytes) if bytes.is_empty() => {
                    failures.push(Error::invalid(format!("the vault password from {source} is empty")));
                }
                Ok(bytes) => passwords
                    .push(Password { id: Some(label.unwrap_or(&settings.vault_identity).into()), bytes }),
                Err(error) => failures.push(error.context("no vault password")),
            }
        }
        if passwords.is_empty() && !failures.is_empty() {
            return Err(failures.swap_remove(0));
        }
        Ok((Vault::new(passwords).matching_ids(settings.vault_id_match), failures))
    }

    /// The files that hold a password themselves.
    pub fn stored_in(&self, settings: &Settings, environment: &Environment) -> Vec<PathBuf> {
        let named = self.sources(settings).filter(|(_, source)| *source != "prompt");
        named.map(|(_, path)| environment.absolute(path)).filter(|path| !is_program(path)).collect()
    }

    fn sources<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = (Option<&'a str>, &'a str)> {
        let ids = settings.vault_identity_list.iter().chain(&self.ids).map(|id| match id.split_once('@') {
            Some((label, source)) => (Some(label).filter(|label| !label.is_empty()), source),
            None => (None, id.as_str()),
        });
        let configured = settings.vault_password_file.as_deref().and_then(Path::to_str);
        let asked = (self.ask || settings.ask_vault_pass).then_some("prompt");
        ids.chain(
            self.files.iter().map(String::as_str).chain(configured).chain(asked).map(|source| (None, source)),
        )
    }
}

fn ask(label: Option<&str>, prompt: &mut impl FnMut(&str) -> io::Result<String>) -> Result<Vec<u8>> {
    let question = label.map_or("Vault password: ".into(), |label| format!("Vault password ({label}): "));
    let answer = prompt(&question).map_err(|error| Error::invalid(format!("cannot ask for it: {error}")))?;
    Ok(answer.trim_ascii().into())
}

/// A password file may itself be sealed with an earlier password.
fn fetch(
    path: &Path,
    label: Option<&str>,
    environment: &Environment,
    earlier: &[Password],
) -> Result<Vec<u8>> {
    let is_client = path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"-client"));
    let arguments = label.filter(|_| is_client).map_or(Vec::new(), |label| vec!["--vault-id", label]);
    let password = read(path, &arguments, environment)?;
    if !Vault::is_sealed(&password) {
        return Ok(password);
    }
    let opened = Vault::new(earlier.to_vec()).open(&password);
    Ok(opened
        .map_err(|error| Error::invalid(format!("cannot decrypt {}: {error}", path.display())))?
        .trim_ascii()
        .into())
}

/// The password in a file, or the one that a program prints: for `become` and connection passwords.
pub fn read_password_file(path: &Path, environment: &Environment) -> Result<Vec<u8>> {
    read(path, &[], environment)
}

fn read(path: &Path, arguments: &[&str], environment: &Environment) -> Result<Vec<u8>> {
    if !is_program(path) {
        return Ok(files::read(path)?.trim_ascii().into());
    }
    // The program keeps the terminal, because a keyring may have to ask the user.
    let output = aplomb_pytext::bounded::output(environment.command(path).args(arguments));
    let output = output.map_err(|error| Error::invalid(format!("cannot run {}: {error}", path.display())))?;
    if !output.status.success() {
        return Err(Error::invalid(format!("{} failed with {}", path.display(), output.status)));
    }
    let is_text = |byte: &u8| !matches!(byte, b'\r' | b'\n');
    let end = output.stdout.iter().rposition(is_text).map_or(0, |last| last + 1);
    Ok(output.stdout[..end].iter().copied().skip_while(|byte| !is_text(byte)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, sealed};

    fn load(ids: &[&str]) -> (Fixture, Result<(Vault, Vec<Error>)>) {
        let fixture = Fixture::new(&[
            ("file", " from file \r\n"),
            ("empty", "\n"),
            ("nested", &sealed("from file", "inner\n")),
            ("script", "#!/bin/sh\necho \" script$* \""),
            ("keyring-client.sh", "#!/bin/sh\necho \"$*\""),
            ("broken", "#!/bin/sh\nexit 2"),
        ]);
        fixture.set_mode("file", 0o755);
        let asked = VaultPasswords {
            ids: ids.iter().map(|id| id.to_string()).collect(),
            ..VaultPasswords::default()
        };
        let loaded =
            asked.load(&Settings::default(), &fixture.environment, |question| Ok(question.to_owned()));
        (fixture, loaded)
    }

    #[test]
    fn reads_each_kind_of_source() {
        for (ids, password, warnings) in [
            (&["file"][..], "from file", 0),
            (&["prod@script"], " script ", 0),
            (&["prod@keyring-client.sh"], "--vault-id prod", 0),
            (&["prod@prompt"], "Vault password (prod):", 0),
            (&["file", "nested"], "inner", 0),
            (&["gone", "file"], "from file", 1),
        ] {
            let (vault, failures) = load(ids).1.unwrap();
            assert_eq!(vault.open(sealed(password, "clear").as_bytes()), Ok(b"clear".into()), "{ids:?}");
            assert_eq!(failures.len(), warnings);
        }
    }

    #[test]
    fn fails_when_no_source_gives_a_password() {
        for (id, expected) in [
            ("gone", "no vault password: ./gone does not exist"),
            ("empty", "the vault password from empty is empty"),
            ("broken", "no vault password: ./broken failed with exit status: 2"),
        ] {
            let (fixture, loaded) = load(&[id]);
            assert_eq!(fixture.describe(&loaded.err().unwrap()), expected);
        }
    }
}

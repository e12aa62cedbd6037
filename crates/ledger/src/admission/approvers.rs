//! The host's list of approvers, and the signatures that it accepts.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};

use aplomb_protocol::approval::{APPROVERS_FILE, NAMESPACE, Signed};

use crate::Result;

const MAX_BYTES: u64 = 16 << 20;
/// Not the task's, which the repository chooses.
const PATH: &str = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin";

#[derive(Debug, PartialEq)]
pub struct Approvers {
    /// What inventories may call this machine.
    pub names: Vec<String>,
    pub needed: usize,
    pub takes_signed_commits: bool,
    /// As `ssh-keygen` reads them.
    signers: String,
}

impl Approvers {
    pub fn read() -> Result<Approvers> {
        let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let text = trusted_text(Path::new(APPROVERS_FILE));
        text.and_then(|text| Approvers::parse(&text, &own)).map_err(|why| format!("{APPROVERS_FILE} {why}"))
    }

    fn parse(text: &str, own_name: &str) -> Result<Approvers> {
        let mut list =
            Approvers { names: Vec::new(), needed: 1, takes_signed_commits: false, signers: String::new() };
        let mut keys = HashSet::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            let setting = line.split_once('=').filter(|(name, _)| !name.trim().contains(char::is_whitespace));
            let read = match setting {
                _ if line.is_empty() || line.starts_with('#') => Ok(()),
                Some((name, value)) => list.set(name.trim(), value.trim()),
                None => match key_in(line).map(|key| keys.insert(key)) {
                    Some(true) => {
                        list.signers.extend([line, "\n"]);
                        Ok(())
                    }
                    Some(false) => {
                        Err("its key is listed twice; give all its names on one line, with commas")
                    }
                    None => Err("it is neither `NAME KEY-TYPE KEY` nor a setting"),
                },
            };
            read.map_err(|why| format!("is damaged at line {number}: {why}"))?;
        }
        if list.names.is_empty() {
            list.names.extend(
                [own_name].into_iter().chain(own_name.split_once('.').map(|it| it.0)).map(String::from),
            );
        }
        if keys.is_empty() { Err("lists no approver".to_owned()) } else { Ok(list) }
    }

    fn set(&mut self, name: &str, value: &str) -> std::result::Result<(), &'static str> {
        match (name, value) {
            ("host", names) => self.names.extend(names.split_whitespace().map(String::from)),
            ("approvals", count) => {
                self.needed =
                    count.parse().ok().filter(|count| *count > 0).ok_or("`approvals` is a number from 1")?;
            }
            ("pull", "signed" | "never") => self.takes_signed_commits = value == "signed",
            _ => {
                return Err("the settings are `host = NAME`, `approvals = N` and `pull = signed` or `never`");
            }
        }
        Ok(())
    }

    /// All the names of the listed key that made the signature. None if it is not good.
    pub fn signer_of(&self, signed: &Signed) -> Result<Vec<String>> {
        self.ask_ssh_keygen(signed).map_err(|error| format!("ssh-keygen cannot be run to verify it: {error}"))
    }

    fn ask_ssh_keygen(&self, signed: &Signed) -> io::Result<Vec<String>> {
        let folder = tempfile::tempdir()?;
        for (name, text) in
            [("signers", &self.signers), ("signature", &signed.signature), ("statement", &signed.statement)]
        {
            fs::write(folder.path().join(name), text)?;
        }
        let run = |words: &[&str]| {
            let mut command = Command::new("ssh-keygen");
            command.env_clear().env("PATH", PATH).current_dir(folder.path()).stderr(Stdio::null());
            command.stdin(File::open(folder.path().join("statement"))?);
            let output = command.args(words).args(["-f", "signers", "-s", "signature"]).output()?;
            io::Result::Ok(
                output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned()),
            )
        };
        let found = run(&["-Y", "find-principals"])?.unwrap_or_default();
        let names: Vec<String> =
            found.split([',', '\n']).filter(|name| !name.is_empty()).map(String::from).collect();
        let Some(first) = names.first() else { return Ok(names) };
        Ok(run(&["-Y", "verify", "-n", NAMESPACE, "-I", first])?.map(|_| names).unwrap_or_default())
    }
}

/// Of a line that has a name, perhaps options, a type and a key.
fn key_in(line: &str) -> Option<&str> {
    let is_type = |word: &str| ["ssh-", "ecdsa-", "sk-"].iter().any(|start| word.starts_with(start));
    let words: Vec<&str> = line.split_whitespace().skip(1).collect();
    words.windows(2).find(|pair| is_type(pair[0]) && pair[1].starts_with("AAAA")).map(|pair| pair[1])
}

fn trusted_text(path: &Path) -> Result<String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let found = fs::metadata(path).map_err(unreadable)?;
    let folder = fs::metadata(path.parent().unwrap_or(path)).map_err(unreadable)?;
    if !found.is_file() || found.len() > MAX_BYTES {
        return Err("must be a file of at most 16 MiB".to_owned());
    }
    if [found, folder].iter().any(|it| it.uid() != 0 || it.mode() & 0o022 != 0) {
        return Err("and its folder must belong to root, and be writable by nobody else".to_owned());
    }
    let mut text = String::new();
    File::open(path).and_then(|mut file| file.read_to_string(&mut text)).map_err(unreadable)?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "a@example.com ssh-ed25519 AAAAC3Nz=";

    #[test]
    fn a_list_is_read_as_people_save_it() {
        let text = format!("\u{feff}# é\r\nhost = web1 db1\r\n\tapprovals=2\r\npull = signed\r\n\r\n{KEY}");
        let (names, signers) = (vec!["web1".into(), "db1".into()], format!("{KEY}\n"));
        assert_eq!(
            Approvers::parse(&text, "x"),
            Ok(Approvers { names, needed: 2, takes_signed_commits: true, signers })
        );
        let plain =
            Approvers::parse("b namespaces=\"aplomb-approval\" ssh-rsa AAAAB3 note", "web1.example.com")
                .unwrap();
        assert_eq!(
            (plain.names.join(" "), plain.needed, plain.takes_signed_commits),
            ("web1.example.com web1".into(), 1, false)
        );
    }

    #[test]
    fn a_damaged_list_is_named_with_its_line() {
        for (text, message) in [
            (String::new(), "lists no approver"),
            ("host = web1\n".to_owned(), "lists no approver"),
            ("ssh-ed25519 AAAAC3Nz a@example.com".to_owned(), "is damaged at line 1: it is neither"),
            (format!("{KEY}\napprovals = 0"), "is damaged at line 2: `approvals`"),
            (format!("{KEY}\naprovals = 2"), "is damaged at line 2: the settings"),
            (format!("{KEY}\nb{KEY}"), "is damaged at line 2: its key is listed twice"),
        ] {
            let error = Approvers::parse(&text, "x").unwrap_err();
            assert!(error.starts_with(message), "{text}: {error}");
        }
    }
}

//! Running restic. The repository and its password travel in the environment, and nothing takes a lock.

use std::path::{Path, PathBuf};

use aplomb_protocol::guard::{Restic, Seen};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::snapshot::{Node, Snapshot};
use super::{Asked, expanded};
use crate::host::process::{Command, Output};
use crate::{Failure, Host};

/// For each call, to stay below the system's limit on arguments.
const MAX_PLACES: usize = 400;
const PASSWORD: &str = "RESTIC_PASSWORD";
const PASSWORD_FILE: &str = "RESTIC_PASSWORD_FILE";
/// It names the machine in new snapshots, and hides those of others.
const HOST: &str = "RESTIC_HOST";
/// Since restic 0.17.
const NO_REPOSITORY: i32 = 10;

pub struct Program {
    command: Command,
    repository: String,
}

/// Without the password that an address may hold.
pub fn shown(repository: &str) -> String {
    match repository.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1))) {
        Some((scheme, place)) => format!("{scheme}://********@{place}"),
        None => repository.to_owned(),
    }
}

/// The name that its snapshots bear.
pub fn machine(restic: &Restic, host: &Host) -> String {
    let given = restic.environment.iter().find(|(name, _)| name == HOST).map(|(_, value)| value.clone());
    let named = restic.machine.clone().or(given).or_else(|| host.variable(HOST));
    named.filter(|name| !name.is_empty()).unwrap_or_else(crate::facts::node_name)
}

impl Program {
    pub fn new(restic: &Restic, folder: Option<&str>, host: &Host) -> Asked<Program> {
        let missing = |_| Seen::Gone("needs restic, which is not installed".into());
        let mut command = host.tool("restic").map_err(missing)?.args(["--no-lock"]);
        command.folder = folder.map(Into::into);
        let file = restic.password_file.iter().map(|file| (PASSWORD_FILE.to_owned(), expanded(file, host)));
        let password = restic.password.iter().map(|password| (PASSWORD.to_owned(), password.clone()));
        let own: Vec<_> = file.chain(password).collect();
        // Each source of a password puts those before it out of force.
        for variables in [&restic.environment, &own] {
            if variables.iter().any(|(name, _)| name.starts_with(PASSWORD)) {
                command = command.env(PASSWORD, "").env(PASSWORD_FILE, "").env("RESTIC_PASSWORD_COMMAND", "");
            }
            command.environment.extend(variables.iter().cloned());
        }
        let repository = expanded(&restic.repository, host);
        command =
            command.env("RESTIC_REPOSITORY", &repository).env("RESTIC_REPOSITORY_FILE", "").env(HOST, "");
        // A cache would hide damage from a drill.
        Ok(Program { command: command.args(restic.drill.iter().map(|_| "--no-cache")), repository })
    }

    pub fn local_folder(&self) -> Option<PathBuf> {
        let name = self.repository.strip_prefix("local:").unwrap_or(&self.repository);
        let start = self.command.folder.as_deref().unwrap_or(Path::new(""));
        (name.starts_with('/') || !name.contains(':')).then(|| start.join(name))
    }

    /// The newest first.
    pub fn snapshots(&self, host: &mut Host) -> Asked<Vec<Snapshot>> {
        let listed: Vec<Option<Vec<Snapshot>>> = self.read(&["snapshots"], host)?;
        let mut all: Vec<Snapshot> = listed.into_iter().flatten().flatten().collect();
        // They come in order of time, which tells those of one second apart.
        all.reverse();
        Ok(all)
    }

    /// Those of `places` that the snapshot's tree has, and what is directly in them.
    pub fn list(&self, snapshot: &Snapshot, places: &[String], host: &mut Host) -> Asked<Vec<Node>> {
        let mut nodes = Vec::new();
        for places in places.chunks(MAX_PLACES) {
            let words =
                ["ls", "--", snapshot.id.as_str()].into_iter().chain(places.iter().map(String::as_str));
            nodes.extend(self.read::<Node>(&words.collect::<Vec<_>>(), host)?);
        }
        Ok(nodes)
    }

    /// How many bytes restoring these places would write.
    pub fn size(&self, snapshot: &Snapshot, places: &[&str], host: &mut Host) -> Asked<u64> {
        let words = [&["ls", "--recursive", "--", snapshot.id.as_str()][..], places].concat();
        Ok(self.read::<Node>(&words, host)?.iter().map(|node| node.size).sum())
    }

    /// Each file is read back and compared with the snapshot's hashes.
    pub fn restore(&self, snapshot: &Snapshot, places: &[&str], target: &Path, host: &mut Host) -> Asked<()> {
        let only = places.iter().filter(|_| !places.contains(&"/"));
        let command = (self.command.clone().args(["restore", "--verify"]))
            .args(only.map(|place| format!("--include={}", literally(place))))
            .args([format!("--target={}", target.display()), "--".to_owned(), snapshot.id.clone()]);
        match run(&command, host)? {
            Output { rc: 0, .. } => Ok(()),
            output => Err(Seen::Violates(format!("cannot be restored: {}", complaint(&output)))),
        }
    }

    fn read<T: DeserializeOwned>(&self, words: &[&str], host: &mut Host) -> Asked<Vec<T>> {
        let output = run(&self.command.clone().args(["--json"]).args(words.iter().copied()), host)?;
        let says = |text| output.stderr.contains(text);
        if output.rc == NO_REPOSITORY || output.rc != 0 && says("config file") && says("no such file") {
            return Err(Seen::Gone("does not exist".into()));
        } else if output.rc != 0 && says("an empty password") {
            let how = "give the guard `password_file`, `password` or `credentials`, or set RESTIC_PASSWORD";
            return Err(Seen::Unreadable(format!("needs a password: {how}")));
        } else if output.rc != 0 {
            return Err(Seen::Unreadable(format!("cannot be read: {}", complaint(&output))));
        }
        let values = serde_json::Deserializer::from_str(&output.stdout).into_iter::<T>();
        let values: serde_json::Result<Vec<T>> = values.collect();
        values.map_err(|_| Seen::Unreadable("cannot be read: restic's answer is not understood".into()))
    }
}

fn complaint(output: &Output) -> String {
    // Since restic 0.18, `--json` applies to errors too.
    let in_json = |line| Some(serde_json::from_str::<Value>(line).ok()?["message"].as_str()?.to_owned());
    let said = output.stderr.lines().find_map(in_json).unwrap_or_else(|| output.stderr.clone());
    let mut lines = said.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.clone().find(|line| line.starts_with("ignoring error") || line.contains("Fatal: "));
    match first.or_else(|| lines.next()) {
        Some(line) => line.trim_start_matches("Fatal: ").split(' ').map(shown).collect::<Vec<_>>().join(" "),
        None => format!("restic exited with {}", output.rc),
    }
}

/// Unlike a module's program, it ends with the run.
fn run(command: &Command, host: &mut Host) -> Asked<Output> {
    let running = host.start(command).map_err(Failure::cannot("run", command.program()));
    let output = running.and_then(|running| host.finish_users(running));
    output.map_err(|failure| Seen::Unreadable(format!("cannot be examined: {}", failure.message)))
}

/// As a pattern of restic's.
fn literally(path: &str) -> String {
    path.chars()
        .flat_map(|letter| "\\*?[]".contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_complaint_is_one_plain_line() {
        for stderr in [
            "a warning\nFatal: wrong password\nmore",
            r#"{"message_type":"exit_error","code":12,"message":"Fatal: wrong password\nmore"}"#,
        ] {
            let output = super::Output { rc: 1, stdout: String::new(), stderr: stderr.into() };
            assert_eq!(super::complaint(&output), "wrong password");
        }
    }

    #[test]
    fn an_address_is_shown_without_its_password() {
        for (repository, expected) in [
            ("/srv/backup", "/srv/backup"),
            ("sftp:me@nas:/backup", "sftp:me@nas:/backup"),
            ("rest:https://me:p@ss@nas/lab", "rest:https://********@nas/lab"),
        ] {
            assert_eq!(super::shown(repository), expected);
        }
    }
}

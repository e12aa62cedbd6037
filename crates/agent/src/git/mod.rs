//! The `git` program, on a repository that is kept apart from the checkout.

mod address;
mod tree;
mod trust;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

pub use address::Address;
use aplomb_template::Result;
pub(crate) use tree::{claim, fingerprint, purge};
pub(crate) use trust::Keys;
pub use trust::Trust;

use crate::store::{self, PRIVATE};

/// For a question to the remote.
const ANSWER_LIMIT: Duration = Duration::from_secs(60);
/// For anything else.
pub(crate) const WORK_LIMIT: Duration = Duration::from_secs(600);
const SHA256_DIGITS: usize = 64;
/// The variables that say how to reach a remote. Every other one of Git's is dropped.
const FOR_THE_REMOTE: [&str; 9] = [
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_PROXY_",
    "GIT_HTTP_",
    "GIT_ASKPASS",
    "GIT_ALLOW_PROTOCOL",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];
/// They outrank every file of settings.
const FIXED: [&str; 6] = [
    "core.autocrlf=false",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.commitGraph=false",
    "gc.autoDetach=false",
    "advice.detachedHead=false",
];

/// What Git printed, or why it failed.
pub(crate) type Said<T = String> = std::result::Result<T, String>;

pub(crate) struct Git {
    pub folder: PathBuf,
    pub address: Address,
    pub accepts_host_key: bool,
    /// The caller's environment.
    pub variables: Vec<(String, String)>,
}

pub fn short(revision: &str) -> &str {
    revision.get(..12).unwrap_or(revision)
}

pub fn is_id(word: &str) -> bool {
    matches!(word.len(), 40 | SHA256_DIGITS) && is_hex(word)
}

fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Gives both of its outputs. A program that outlasts `limit` is killed.
pub(crate) fn run(command: &mut Command, limit: Duration) -> Said<(bool, String, String)> {
    let program = command.get_program().display().to_string();
    let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| format!("cannot run `{program}`: {error}"))?;
    let read = |pipe: Option<Box<dyn Read + Send>>| {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
            let _ = sender.send(String::from_utf8_lossy(&bytes).into_owned());
        });
        receiver
    };
    let output = read(child.stdout.take().map(|pipe| Box::new(pipe) as _));
    let errors = read(child.stderr.take().map(|pipe| Box::new(pipe) as _));
    let Ok(output) = output.recv_timeout(limit) else {
        let _ = child.kill().and_then(|()| child.wait());
        return Err(format!("`{program}` gave no answer in {} s", limit.as_secs()));
    };
    let status = child.wait().map_err(|error| error.to_string())?;
    // A shared ssh connection keeps this pipe open.
    let errors = errors.recv_timeout(Duration::from_secs(1)).unwrap_or_default();
    Ok((status.success(), output, errors))
}

/// Gives what it printed, or its complaint on one line.
pub(crate) fn output_of(command: &mut Command, limit: Duration) -> Said {
    let (succeeded, output, errors) = run(command, limit)?;
    if succeeded { Ok(output) } else { Err(complaint(&errors)) }
}

fn complaint(errors: &str) -> String {
    let lines = errors.lines().map(str::trim).filter(|line| !line.starts_with("hint:"));
    let lines = lines.skip_while(|line| line.is_empty()).take_while(|line| !line.is_empty()).take(4);
    let lines: Vec<&str> = lines
        .map(|line| line.trim_start_matches("fatal: ").trim_start_matches("error: ").trim_end_matches('.'))
        .collect();
    if lines.is_empty() { "git failed".to_owned() } else { lines.join("; ") }
}

impl Git {
    /// Makes the repository, or puts its settings back. `like` is one of its ids.
    pub fn prepare(&self, like: &str) -> Result<()> {
        for folder in ["objects", "refs"] {
            store::make_private(&self.folder.join(folder))?;
        }
        let config = match like.len() {
            SHA256_DIGITS => "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n",
            _ => "[core]\nrepositoryformatversion = 0\n",
        };
        self.write("config", config)?;
        if self.folder.join("HEAD").exists() { Ok(()) } else { self.write("HEAD", "ref: refs/heads/none\n") }
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.join(name);
        let is_there = std::fs::read(&path).is_ok_and(|found| found == text.as_bytes());
        if is_there { Ok(()) } else { store::replace(&path, text.as_bytes(), PRIVATE, true) }
    }

    /// Keeps a revision from being collected as garbage.
    pub fn keep(&self, name: &str, revision: &str) -> Result<()> {
        self.write(&format!("refs/{name}"), &format!("{revision}\n"))
    }

    fn command(&self, passes: impl Fn(&str) -> bool) -> Command {
        let mut command = Command::new("git");
        let variables = self.variables.iter().filter(|(name, _)| !name.starts_with("GIT_") || passes(name));
        command.env_clear().envs(variables.cloned()).env("GIT_DIR", &self.folder).current_dir("/");
        command.envs([("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")]);
        command.env("GIT_GRAFT_FILE", self.folder.join("config/none"));
        command.args(FIXED.iter().flat_map(|setting| ["-c", setting]));
        command
    }

    /// With none of the user's or the system's settings.
    pub fn local(&self) -> Command {
        let mut command = self.command(|_| false);
        command.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_ATTR_NOSYSTEM", "1"),
        ]);
        command.args(["-c", "core.attributesFile=/dev/null"]);
        command
    }

    /// With the user's settings, for credentials and proxies. The address is `origin`, and on no command line.
    pub fn remote(&self) -> Command {
        let mut command = self.command(|name| FOR_THE_REMOTE.iter().any(|start| name.starts_with(start)));
        command.envs([("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "remote.origin.url")]);
        command.env("GIT_CONFIG_VALUE_0", self.address.whole());
        if self.accepts_host_key {
            let own = self.variables.iter().find(|(name, _)| name == "GIT_SSH_COMMAND");
            let ssh = own.map_or("ssh", |(_, ssh)| ssh);
            command.env("GIT_SSH_COMMAND", format!("{ssh} -o StrictHostKeyChecking=accept-new"));
        }
        command
    }

    pub fn ask_remote(&self, command: &mut Command, limit: Duration) -> Said {
        output_of(command, limit).map_err(|why| self.address.hide_in(&why))
    }

    /// The revision that `follows` names now, and what to fetch to get it. An abbreviated id stays as it is.
    pub fn tip(&self, follows: Option<&str>) -> Said<(String, Vec<String>)> {
        let names = match follows {
            None | Some("HEAD") => vec!["HEAD".to_owned()],
            Some(name) if name.starts_with("refs/") => vec![name.to_owned()],
            Some(name) => vec![format!("refs/heads/{name}"), format!("refs/tags/{name}")],
        };
        let mut command = self.remote();
        command.env("GIT_DIR", self.folder.join("none")).args(["ls-remote", "origin"]);
        command.args(names.iter().flat_map(|name| [name.clone(), format!("{name}^{{}}")]));
        let listed = self.ask_remote(&mut command, ANSWER_LIMIT)?;
        let id_of = |name: &str| {
            let mut lines = listed.lines().filter_map(|line| line.split_once('\t'));
            lines.find(|(id, found)| *found == name && is_id(id)).map(|(id, _)| id.to_owned())
        };
        let named =
            names.iter().find_map(|name| Some((id_of(&format!("{name}^{{}}")).or(id_of(name))?, name)));
        match (named, follows) {
            // Whoever can name a branch must not be able to pass it off as a commit.
            (Some((id, name)), _) if !follows.is_some_and(is_id) => {
                Ok((id, vec![format!("+{name}:refs/incoming")]))
            }
            (_, Some(id)) if id.len() >= 7 && is_hex(id) => Ok((
                id.to_lowercase(),
                ["+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*"].map(String::from).into(),
            )),
            _ => Err(format!("it has no branch or tag `{}`", follows.unwrap_or("HEAD"))),
        }
    }

    /// Gives the commit's whole id.
    pub fn fetch(&self, id: &str, refspecs: &[String]) -> Said {
        let mut fetch = self.remote();
        fetch.args([
            "-c",
            "transfer.bundleURI=false",
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
        ]);
        self.ask_remote(fetch.arg("origin").args(refspecs), WORK_LIMIT)?;
        let mut find = self.local();
        let found = output_of(find.args(["rev-parse", "--verify", &format!("{id}^{{commit}}")]), WORK_LIMIT);
        let found = found.ok().map(|found| found.trim().to_owned()).filter(|found| found.starts_with(id));
        found.ok_or_else(|| format!("it has no commit {id}"))
    }

    /// Whether it is here, and is no tag or other object.
    pub fn is_commit(&self, id: &str) -> bool {
        output_of(self.local().args(["cat-file", "-t", id]), WORK_LIMIT)
            .is_ok_and(|kind| kind.trim() == "commit")
    }

    pub fn descends(&self, revision: &str, from: &str) -> Said<bool> {
        match run(self.local().args(["merge-base", "--is-ancestor", from, revision]), WORK_LIMIT)? {
            (descends, _, errors) if descends || errors.trim().is_empty() => Ok(descends),
            (.., errors) => Err(complaint(&errors)),
        }
    }

    pub fn in_tree(&self, mut command: Command, tree: &Path) -> Command {
        command.env("GIT_WORK_TREE", tree).current_dir(tree);
        command
    }
}

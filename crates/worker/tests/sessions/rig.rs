use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, io};

use aplomb_protocol::{Blob, Digest, Fields, Outcome, Payload, Request, SourceFile, fields};
use aplomb_transport::{Client, Content, Error, Options, Session, SshTarget, Target, Transport, Workers};

pub static WORKER: LazyLock<Vec<u8>> =
    LazyLock::new(|| fs::read(env!("CARGO_BIN_EXE_aplomb-worker")).unwrap());

/// Runs the remote command as sshd would: out of reach of the signals that end `ssh`.
pub const LOG_IN: &str = r#"exec setsid --fork --wait sh -c "$command""#;

pub struct Rig {
    home: tempfile::TempDir,
    pub architecture: &'static str,
    pub silence_limit: Duration,
    pub retries: u32,
}

impl Rig {
    pub fn new() -> Rig {
        let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Rig {
            home,
            architecture: std::env::consts::ARCH,
            silence_limit: Duration::from_secs(120),
            retries: 0,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// How often `ssh` was started.
    pub fn connections(&self) -> usize {
        self.read("connections").len()
    }

    pub fn cached(&self) -> Vec<PathBuf> {
        self.path(".cache/aplomb").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// A session whose `ssh` is this shell script, run in the home folder with the remote command in `$command`.
    pub fn session(&self, ssh: &str) -> Session {
        let prelude = r#"HOME=${0%/*}; cd || exit; for command; do :; done; echo >>connections"#;
        let executable = self.path(&Digest::of(ssh.as_bytes()).to_string());
        if !executable.exists() {
            // Written by a child, or another test's fork could hold it open for writing when it is run.
            let mut write = std::process::Command::new("sh");
            write.args(["-c", r#"printf '#!/bin/sh\n%s\n%s\n' "$1" "$2" >"$0""#]).arg(&executable);
            assert!(write.args([prelude, ssh]).status().unwrap().success());
            fs::set_permissions(&executable, fs::Permissions::from_mode(0o700)).unwrap();
        }
        let transport = Transport::new(Options {
            workers: Workers::new("test", &[(self.architecture, &WORKER)]),
            askpass: "/bin/false".into(),
            prompter: None,
            local_folder: None,
            silence_limit: self.silence_limit,
        });
        let executable = executable.display().to_string();
        let target =
            SshTarget { executable, host: "h".into(), retries: self.retries, ..SshTarget::default() };
        transport.session(&Target::Ssh(target))
    }
}

#[derive(Default)]
pub struct Recorder {
    pub contents: HashMap<Digest, Vec<u8>>,
    /// For each blob that was served, how many outcomes had come before.
    pub served: Vec<usize>,
    pub outcomes: Vec<Outcome>,
    pub output: Vec<u8>,
    pub fetched: Vec<u8>,
    pub disk_is_full: bool,
}

impl Recorder {
    pub fn offer(&mut self, content: Vec<u8>) -> Payload {
        let blob = Blob { digest: Digest::of(&content), sha1: [0; 20], size: content.len() as u64 };
        self.contents.insert(blob.digest, content);
        Payload::File(SourceFile { name: None, blob, mode: None })
    }

    /// One return value of each outcome.
    pub fn values(&self, name: &str) -> Vec<&str> {
        self.outcomes
            .iter()
            .map(|outcome| outcome.fields.get(name).and_then(|value| value.as_str()).unwrap_or(""))
            .collect()
    }
}

impl Client for Recorder {
    fn content(&mut self, digest: &Digest) -> Option<Content> {
        self.served.push(self.outcomes.len());
        self.contents.get(digest).map(|bytes| Content::Bytes(bytes[..].into()))
    }

    fn outcome(&mut self, index: usize, outcome: Outcome) {
        assert_eq!(index, self.outcomes.len());
        self.outcomes.push(outcome);
    }

    fn output(&mut self, _: usize, text: &[u8]) {
        self.output.extend(text);
    }

    fn fetched(&mut self, _: usize, bytes: &[u8]) -> io::Result<()> {
        self.fetched.extend(bytes);
        if self.disk_is_full { Err(io::Error::other("the disk is full")) } else { Ok(()) }
    }
}

pub fn request(module: &str, args: Fields) -> Request {
    Request { module: module.into(), args, detailed: true, ..Request::default() }
}

pub fn ping(data: &str) -> Request {
    request("ping", fields! { "data" => data })
}

pub fn shell(line: &str) -> Request {
    request("shell", fields! { "_raw_params" => line })
}

/// Waits for what must happen, for far longer than it takes.
pub async fn eventually(mut is_so: impl FnMut() -> bool) {
    let wait = async {
        while !is_so() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

/// Whether the process with this id has ended.
pub fn is_over(pid: &str) -> bool {
    let pid: u32 = pid.trim().parse().unwrap();
    fs::read_to_string(format!("/proc/{pid}/status")).map_or(true, |status| status.contains("(zombie)"))
}

pub async fn run(session: &mut Session, requests: &[Request]) -> Result<Recorder, Error> {
    let mut recorder = Recorder::default();
    session.exchange(requests, &[], &mut recorder).await?;
    Ok(recorder)
}

/// Pings with more than a pipe holds.
pub async fn check_answers(session: &mut Session) {
    let data = "x".repeat(300_000);
    assert!(run(session, &[ping(&data)]).await.unwrap().values("ping") == [data]);
}

pub async fn failure(session: &mut Session) -> Error {
    run(session, &[ping("pong")]).await.err().unwrap()
}

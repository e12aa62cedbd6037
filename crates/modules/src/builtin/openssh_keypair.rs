use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Difference, Digest, Payload, Remark, fields};

use crate::change::file::{Content, FileAction, FileChange};
use crate::files::{FileArgs, Mode, Placed, Presence};
use crate::host::files::Kind;
use crate::host::process::Command;
use crate::host::snapshot::state_from;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

/// Of a new private and public key.
const MODES: [u32; 2] = [0o600, 0o644];

pub struct OpensshKeypair;

choices! {
    pub enum Algorithm { Dsa = "dsa", Ecdsa = "ecdsa", Ed25519 = "ed25519", Rsa = "rsa" }
}

choices! {
    pub enum Regenerate {
        Always = "always",
        Fail = "fail",
        Unfit = "full_idempotence",
        Never = "never",
        Differing = "partial_idempotence",
    }
}

params! {
    pub struct Args {
        /// The private key. The public one has `.pub` added. The host needs `ssh-keygen`.
        path: PathBuf,
        /// Whether the two files are there.
        state: Presence = "present",
        /// The kind of key.
        r#type: Algorithm = "rsa",
        /// In bits. By default 4096 for `rsa`, 1024 for `dsa` and 256 for the others.
        size: Option<u32>,
        /// The comment of both keys.
        comment: Option<String>,
        /// What to do with a key of another type or size. `partial_idempotence` replaces it, and
        /// `full_idempotence` also replaces one that cannot be read.
        regenerate: Regenerate = "partial_idempotence",
        /// The same as `regenerate: always`.
        force: bool = "false",
    }
    .. file: FileArgs
}

#[derive(Clone, Default)]
struct Key {
    /// Its type and its Base64 text.
    public: String,
    fingerprint: String,
    algorithm: String,
    bits: u32,
}

pub struct State {
    /// The private and the public key, each with any new content.
    files: [(Placed, Option<Content>); 2],
    key: Key,
    comment: String,
}

impl Module for OpensshKeypair {
    const NAME: &'static str = "openssh_keypair";
    const SUMMARY: &'static str = "Makes or removes an OpenSSH key pair without a passphrase.";
    const PART: Part = Part {
        drift: "It compares the key's type and size, the public key, and the attributes that are given.",
        ownership: "It owns both files.",
        undo: "The old keys come back, for as long as a secret is kept.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let private = Placed::observe(&args.path, &args.file, host)?;
        let public = Placed::observe(Path::new(&format!("{}.pub", args.path.display())), &args.file, host)?;
        let (secret, listed) = (content_of(&private.path, host)?, content_of(&public.path, host)?);
        let listed = String::from_utf8_lossy(listed.as_deref().unwrap_or_default()).into_owned();
        let key = match (&secret, args.state) {
            (None, _) => None,
            (Some(_), Presence::Absent) => describe_public(&listed, host)?,
            (Some(secret), Presence::Present) => describe(secret, host)?,
        };
        let comment = key.as_ref().and_then(|key| listed.trim().strip_prefix(&key.public)).map(str::trim);
        let mut state = State {
            files: [(private, None), (public, None)],
            key: key.clone().unwrap_or_default(),
            comment: comment.unwrap_or_default().to_owned(),
        };
        if args.state == Presence::Absent {
            return Ok(state);
        }
        state.files[0].0.require_folder(host)?;
        if args.needs_new_key(secret.is_some(), key.as_ref())? {
            state.make(args, None, host)?;
        } else if args.comment.as_ref().is_some_and(|wanted| Some(wanted.as_str()) != comment) {
            state.make(args, secret.as_deref(), host)?;
        } else if comment.is_none() {
            state.files[1].1 = Some(Content::Bytes(format!("{}\n", state.key.public).into()));
        }
        Ok(state)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let mut plan = Plan::returning(fields! {
            "filename" => &*args.path,
            "type" => args.r#type.to_string(),
            "size" => args.bits()?,
            "fingerprint" => &state.key.fingerprint,
            "public_key" => &state.key.public,
            "comment" => &state.comment,
        });
        for ((file, content), mode) in state.files.iter().zip(MODES) {
            if args.state == Presence::Absent {
                let removal = |node| FileChange::new(&file.path, Some(node), FileAction::Remove).into();
                plan.changes.extend(file.node.clone().map(removal));
                continue;
            }
            let mut file = file.clone();
            if file.attributes.mode.is_none() && file.node.is_none() {
                file.attributes.mode = Some(Mode::Bits(mode));
            }
            let part = file.plan(content.clone())?;
            plan.changes.extend(part.changes);
            plan.warnings = part.warnings;
        }
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        // Any key of this description will do, so that stands in for the content.
        let description = format!("{} {:?} {:?}", args.r#type, args.bits().ok(), args.comment);
        for (file, _) in &state.files {
            let wants = match args.state {
                Presence::Present => file.wants(Digest::of(description.as_bytes())),
                Presence::Absent => state_from([("type", "absent")]),
            };
            claims.file(&file.path, wants);
        }
    }

    fn excuse(args: &Args, state: &State, difference: &Difference) -> Option<Remark> {
        let is_replacement = difference.property == "content" && state.files[0].0.node.is_some();
        (args.always_replaces() && is_replacement).then(|| Remark::Action("make a new key".to_owned()))
    }
}

fn content_of(path: &Path, host: &mut Host) -> Result<Option<Vec<u8>>> {
    match host.stat(path)? {
        Some(stat) if stat.kind != Kind::File => Err(Failure::new(format!("{} is no file", path.display()))),
        found => Ok(found.map(|_| host.read(path)).transpose()?),
    }
}

fn ask(words: &[&str], input: &[u8], host: &mut Host) -> Result<String> {
    let command = host.tool("ssh-keygen")?.args(words.iter().copied());
    Ok(host.run(&Command { stdin: Some(input.into()), ..command })?.stdout)
}

/// `None` if it is broken or has a passphrase. A pipe spares it the check of the file's mode.
fn describe(secret: &[u8], host: &mut Host) -> Result<Option<Key>> {
    describe_public(&ask(&["-y", "-P", "", "-f", "/dev/stdin"], secret, host)?, host)
}

fn describe_public(line: &str, host: &mut Host) -> Result<Option<Key>> {
    let public = line.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    let summary = ask(&["-l", "-f", "-"], public.as_bytes(), host)?;
    let [bits, fingerprint, .., algorithm] = summary.split_whitespace().collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    let (fingerprint, algorithm) =
        (fingerprint.to_owned(), algorithm.trim_matches(['(', ')']).to_lowercase());
    Ok(bits.parse().ok().map(|bits| Key { public, fingerprint, algorithm, bits }))
}

impl Args {
    fn bits(&self) -> Result<u32> {
        match (self.r#type, self.size) {
            (Algorithm::Ed25519, _) | (Algorithm::Ecdsa, None) => Ok(256),
            (Algorithm::Rsa, None) => Ok(4096),
            (Algorithm::Dsa, None | Some(1024)) => Ok(1024),
            (Algorithm::Rsa, Some(bits @ 1024..)) | (Algorithm::Ecdsa, Some(bits @ (256 | 384 | 521))) => {
                Ok(bits)
            }
            (algorithm, Some(bits)) => {
                Err(Failure::new(format!("{bits} is no size for a key of type {algorithm}")))
            }
        }
    }

    fn always_replaces(&self) -> bool {
        self.force || self.regenerate == Regenerate::Always
    }

    fn needs_new_key(&self, exists: bool, key: Option<&Key>) -> Result<bool> {
        let bits = self.bits()?;
        let refuse = |why| Err(Failure::new(format!("The key {why}. `force: true` would replace it.")));
        match (key.map(|key| key.algorithm == self.r#type.to_string() && key.bits == bits), self.regenerate) {
            _ if !exists || self.always_replaces() => Ok(true),
            (Some(true), _) | (Some(false), Regenerate::Never) => Ok(false),
            (Some(false), Regenerate::Fail) => refuse("has another type or size"),
            (Some(false), _) | (None, Regenerate::Unfit) => Ok(true),
            (None, _) => refuse("is broken or has a passphrase"),
        }
    }
}

impl State {
    /// Has `ssh-keygen` make both contents in a private folder: of a new key, or of `old` with a new comment.
    fn make(&mut self, args: &Args, old: Option<&[u8]>, host: &mut Host) -> Result<()> {
        if host.checking {
            self.files.iter_mut().for_each(|(_, content)| *content = Some(Content::Unknown));
            return Ok(());
        }
        let scratch = host.scratch(None)?;
        let (path, comment) = (scratch.path().join("key"), args.comment.clone().unwrap_or_default());
        let command = host.tool("ssh-keygen")?.args(["-q", "-C", &comment, "-f", &path.to_string_lossy()]);
        let command = match old {
            None => command.args(["-N", "", "-t", &args.r#type.to_string(), "-b", &args.bits()?.to_string()]),
            Some(old) => {
                let mut options = fs::File::options();
                let copy = options.write(true).create_new(true).mode(MODES[0]).open(&path);
                copy.and_then(|mut copy| copy.write_all(old)).map_err(Failure::cannot("write", &path))?;
                command.args(["-c", "-P", ""])
            }
        };
        host.run_checked(&command)?;
        let secret = fs::read(&path).map_err(Failure::cannot("read", &path))?;
        self.key = describe(&secret, host)?.ok_or_else(|| Failure::new("ssh-keygen made no key"))?;
        self.files[0].1 = Some(Content::Bytes(secret));
        self.files[1].1 = Some(Content::Bytes(format!("{} {comment}\n", self.key.public).into()));
        self.comment = comment;
        Ok(())
    }
}

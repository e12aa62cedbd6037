mod keys;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use aplomb_protocol::{Outcome, Payload, fields};

use self::keys::{Key, parse_options};
use crate::change::Effect;
use crate::change::account_home::owned_by;
use crate::change::file::{FileAction, FileChange};
use crate::files::{
    Attributes, FileArgs, Node, Passage, Presence, TextFile, describe_path, join_lines, missing_folders,
    one_line, text_from,
};
use crate::host::accounts::User;
use crate::host::files::{Kind, folder_of};
use crate::http::{Request, masked};
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct AuthorizedKey;

params! {
    pub struct Args {
        /// The user who logs in with the keys.
        user: String,
        /// Public keys, one on each line, or a URL that the host gets them from, in `drift` too.
        key: String,
        /// Whether the keys are there.
        state: Presence = "present",
        /// Options such as `no-pty`, in place of any that the keys come with.
        key_options: Option<String>,
        /// A comment in place of the keys' own.
        comment: Option<String>,
        /// Remove every other line. In a loop, each item removes the keys of the one before.
        exclusive: bool = "false",
        /// The file, if it is not `.ssh/authorized_keys` in the user's home.
        path: Option<PathBuf>,
        /// When the file is written, give its folder to the user, with mode `0700`.
        manage_dir: bool = "true",
        /// If the file is a link, write the file behind it, and do not replace the link.
        follow: bool = "false",
        /// Check the certificate of the server that `key` names.
        validate_certs: bool = "true",
    }
}

pub struct State {
    keys: Vec<Key>,
    /// As the task names it.
    named: PathBuf,
    /// No link is on the way to it.
    file: TextFile,
    attributes: Attributes,
    /// With `manage_dir`.
    folder: Option<Folder>,
}

struct Folder {
    path: PathBuf,
    node: Option<Node>,
    attributes: Attributes,
}

impl Module for AuthorizedKey {
    const NAME: &'static str = "authorized_key";
    const SUMMARY: &'static str =
        "Keeps SSH keys in a user's `authorized_keys`. It follows a user's link only to what that user owns.";
    const PART: Part = Part {
        drift: "It compares its keys with their options and comments, and with `exclusive` the whole file. It does not compare modes or owners.",
        ownership: "It owns its keys, not the rest of the file.",
        undo: "The file's old content comes back.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let user = host.user(&args.user);
        let named = match (&args.path, &user) {
            (None, Some(user)) => user.home.join(".ssh/authorized_keys"),
            // Nothing is written in check mode, and an earlier task may add the user.
            (Some(path), _) if user.is_some() || host.checking && !host.pretending => path.clone(),
            _ => return Err(Failure::lacking(format!("Failed to lookup user {}", args.user))),
        };
        let folder = host.guarded_path(folder_of(&named))?;
        let file = open(&named, &folder, args.follow, user.as_ref(), host)?;
        let attributes = owned(user.as_ref(), 0o600, &file.path, host)?;
        let mut state = State { keys: args.keys(host)?, named, file, attributes, folder: None };
        if args.manage_dir {
            let attributes = owned(user.as_ref(), 0o700, &folder, host)?;
            state.folder =
                Some(Folder { node: attributes.observe(&folder, host)?, path: folder, attributes });
        }
        Ok(state)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let changes = edit(args, &state.keys, &state.file.text).map(|text| write(state, &text));
        let fields = fields! {
            "user" => &args.user,
            "key" => &args.key,
            "state" => args.state.to_string(),
            "key_options" => args.key_options.as_ref(),
            "comment" => args.comment.as_ref(),
            "exclusive" => args.exclusive,
            "path" => args.path.as_deref(),
            "manage_dir" => args.manage_dir,
            "follow" => args.follow,
            "validate_certs" => args.validate_certs,
            "keyfile" => if args.follow { &*state.file.path } else { &*state.named },
        };
        Ok(Plan { changes: changes.unwrap_or_default(), ..Plan::returning(fields) })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let tag = match state.keys.first() {
            _ if args.exclusive && args.state == Presence::Present => "all keys".to_owned(),
            _ if args.address().is_some() => masked(args.key.trim()),
            // Keys of one type start alike.
            Some(Key { kind, body, .. }) => {
                format!("{kind} ..{}", &body[body.floor_char_boundary(body.len().saturating_sub(16))..])
            }
            None => "no keys".to_owned(),
        };
        let text = join_lines(state.keys.iter().map(Key::to_string));
        let passage = if state.keys.len() == 1 { Passage::Lines(&text) } else { Passage::Pattern(&text) };
        state.file.claim(&tag, passage.or_absent(args.state), claims);
    }

    fn report(_: &Args, _: &State, _: &[Effect], host: &mut Host, outcome: &mut Outcome) -> Result<()> {
        describe_path(&mut outcome.fields, host);
        Ok(())
    }
}

impl Args {
    fn address(&self) -> Option<&str> {
        Some(self.key.trim())
            .filter(|key| ["file://", "http://", "https://"].iter().any(|start| key.starts_with(start)))
    }

    fn keys(&self, host: &mut Host) -> Result<Vec<Key>> {
        one_line("key_options", self.key_options.as_deref().unwrap_or_default().trim())?;
        one_line("comment", self.comment.as_deref().unwrap_or_default().trim_end())?;
        let text = match self.address().map(|address| address.strip_prefix("file://").ok_or(address)) {
            Some(Ok(path)) => text_from(host.read(path.as_ref())?),
            Some(Err(url)) => text_from(host.fetch(Request::checking(url, self.validate_certs))?.body),
            None => self.key.clone(),
        };
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let keys =
            lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
                // It may be a private key, so it is not shown.
                let invalid =
                    || Failure::new(format!("invalid key specified: line {number} is not a public key"));
                let key = Key::parse(line).ok_or_else(invalid)?;
                Ok(Key {
                    options: self.key_options.as_deref().map_or(key.options, parse_options),
                    comment: self
                        .comment
                        .as_deref()
                        .filter(|text| !text.is_empty())
                        .map_or(key.comment, |text| text.trim_end().to_owned()),
                    ..key
                })
            });
        keys.collect()
    }
}

/// `folder` is the guarded path of the one that holds `named`.
fn open(named: &Path, folder: &Path, follow: bool, user: Option<&User>, host: &mut Host) -> Result<TextFile> {
    let source = host.guarded_path(named)?;
    let text = match host.lstat(&source)? {
        None => String::new(),
        Some(stat) if stat.kind != Kind::File => {
            return Err(Failure::cannot("edit", named)("it is not a file"));
        }
        // Its content would end up in a file of the user's.
        Some(stat) if stat.links > 1 && user.is_some_and(|user| ![0, stat.uid].contains(&user.uid)) => {
            return Err(Failure::cannot("use", named)("it is a hard link to another user's file"));
        }
        Some(_) => text_from(host.read_pinned(&source)?),
    };
    let path = if follow { source } else { folder.join(named.file_name().unwrap_or_default()) };
    let (node, missing_folders) =
        (host.lstat(&path)?.map(Node::from), missing_folders(folder_of(&path), host)?);
    Ok(TextFile { path, node, text, missing_folders, ..TextFile::default() })
}

/// With the SELinux type that lets sshd read it.
fn owned(user: Option<&User>, mode: u32, path: &Path, host: &mut Host) -> Result<Attributes> {
    let label =
        FileArgs { setype: Some("_default".to_owned()), ..FileArgs::default() }.resolve(path, host)?.label;
    Ok(Attributes { label, ..user.map(|user| owned_by(user, mode)).unwrap_or_default() })
}

fn write(State { file, folder, attributes, .. }: &State, text: &str) -> Vec<Change> {
    let make = |path: &PathBuf| {
        let managed = folder.as_ref().filter(|folder| folder.path == *path);
        FileChange::new(path, None, FileAction::MakeFolder)
            .with(managed.map(|folder| folder.attributes.clone()).unwrap_or_default())
    };
    let adjust =
        |folder: &Folder| FileChange::adjust(&folder.path, folder.node.as_ref()?, &folder.attributes);
    let folders = file.missing_folders.iter().map(make).chain(folder.iter().filter_map(adjust));
    let changes = folders.chain([file.write(text).with(attributes.clone())]);
    changes.map(|change| FileChange { pinned: true, ..change }.into()).collect()
}

/// A key that changes moves to the end, as in Ansible.
fn edit(args: &Args, keys: &[Key], text: &str) -> Option<String> {
    let is_present = args.state == Presence::Present;
    let wanted: HashMap<&str, &Key> = keys.iter().map(|key| (key.body.as_str(), key)).collect();
    let (mut lines, mut seen, mut is_changed) = (Vec::new(), HashSet::new(), false);
    for line in text.lines() {
        let key = Key::parse(line);
        let stays = match key.as_ref().and_then(|key| Some((key, *wanted.get(key.body.as_str())?))) {
            Some((key, wanted)) if is_present && key.is_same(wanted) => {
                seen.insert(&wanted.body);
                true
            }
            Some(_) => false,
            None => !(is_present && args.exclusive),
        };
        is_changed |= !stays;
        lines.extend(stays.then(|| key.map_or_else(|| line.to_owned(), |key| key.to_string())));
    }
    for key in keys.iter().filter(|key| is_present && seen.insert(&key.body)) {
        is_changed = true;
        lines.push(wanted[key.body.as_str()].to_string());
    }
    is_changed.then(|| join_lines(lines))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::testing::Scratch;
    use crate::host::testing::{arguments, with_host};

    #[test]
    fn edits() {
        let cases = [
            ("", "ssh-rsa A\n", None),
            // sshd takes the first line that has the key.
            ("key_options=no-pty", "ssh-rsa A\nno-pty ssh-rsa A\n", Some("no-pty ssh-rsa A \n")),
            ("state=absent", "ssh-rsa A x\nssh-rsa B y\nno-pty ssh-rsa A\n", Some("ssh-rsa B y\n")),
            ("", "# x", Some("# x\nssh-rsa A \n")),
        ];
        for (words, text, expected) in cases {
            let args: Args = arguments(&format!("user=u key=\u{feff}ssh-rsa·A\r\n {words}"));
            let keys = with_host(&Default::default(), |host| args.keys(host)).0.unwrap();
            assert_eq!(edit(&args, &keys, text).as_deref(), expected, "{words} {text:?}");
        }
    }

    #[test]
    fn a_link_that_appears_after_planning_is_not_followed() {
        let scratch = Scratch::after("mkdir -p home elsewhere/below; ln -s ../elsewhere home/.ssh");
        let attributes = Attributes::default().with_mode(Some(crate::files::Mode::Bits(0o700)));
        let cases = [
            ("home/.ssh/keys", TextFile::default().write("key").action),
            ("home/.ssh/below/keys", TextFile::default().write("key").action),
            ("home/.ssh/new", FileAction::MakeFolder),
            ("home/.ssh", FileAction::SetAttributes),
        ];
        for (path, action) in cases {
            let change = FileChange::new(scratch.path(path), None, action).with(attributes.clone());
            let change = Change::from(FileChange { pinned: true, ..change });
            let failure = with_host(&Default::default(), |host| change.apply(host)).0.unwrap_err();
            assert!(failure.message.ends_with("it was replaced while the task ran"), "{path}: {failure:?}");
        }
        assert_eq!(scratch.listing(), "elsewhere elsewhere/below home home/.ssh");
    }
}

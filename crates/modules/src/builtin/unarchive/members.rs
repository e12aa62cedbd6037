//! How an unpacked archive compares with `dest`.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use aplomb_protocol::{Digest, State};
use rustix::process::geteuid;

use super::Args;
use super::unpacking::{Format, KEEP_FILES, KEEP_FOLDERS, Unpacked};
use crate::change::file::{Content, FileAction, FileChange};
use crate::files::{Account, Attributes, Mode, Node};
use crate::host::files::{Kind, Stat};
use crate::{Change, Failure, Host, Result};

const OWNER_MAY_ALL: u32 = 0o700;

pub struct Member {
    /// In `dest`.
    path: PathBuf,
    node: Option<Node>,
    body: Body,
    attributes: Attributes,
    /// Of the right kind, and with the right content or target.
    is_in_place: bool,
}

enum Body {
    File {
        source: PathBuf,
        digest: Digest,
    },
    /// Another name of an earlier member.
    Twin {
        first: PathBuf,
        digest: Digest,
    },
    Folder,
    /// A folder that the archive only passes through.
    Passage,
    Link(PathBuf),
    /// The host's own, which stays.
    Kept,
}

struct Walk<'w> {
    args: &'w Args,
    format: Format,
    given: Attributes,
    /// The real path of `dest`.
    dest: PathBuf,
    listed: HashSet<PathBuf>,
    first_names: HashMap<u64, (PathBuf, Digest)>,
    members: Vec<Member>,
}

/// Each folder comes before what it holds.
pub fn observe(args: &Args, format: Format, unpacked: &Unpacked, host: &mut Host) -> Result<Vec<Member>> {
    let plain =
        |name: &String| Path::new(name).components().filter(|part| *part != Component::CurDir).collect();
    let mut walk = Walk {
        args,
        format,
        given: args.file.resolve(&args.dest, host)?,
        dest: host.real_path(&args.dest)?,
        listed: unpacked.names.iter().map(plain).collect(),
        first_names: HashMap::new(),
        members: Vec::new(),
    };
    // Only a member that is called `./` describes `dest` itself. A name that was stripped away does not.
    let is_described = unpacked.names.iter().any(|name| matches!(&**name, "." | "./"));
    if walk.listed.remove(Path::new("")) {
        let stat = host.lstat(&unpacked.root)?.unwrap_or_default();
        let (path, own) = (walk.dest.clone(), walk.attributes(&stat, host));
        walk.add_folder(
            path,
            if is_described { walk.of_existing_folder(own) } else { walk.given.clone() },
            Body::Folder,
            host,
        )?;
    }
    walk.add_children(&unpacked.root, Path::new(""), &walk.dest.clone(), host)?;
    Ok(walk.members)
}

impl Walk<'_> {
    fn add_children(&mut self, source: &Path, name: &Path, dest: &Path, host: &mut Host) -> Result<()> {
        let mut children = host.list(source)?;
        children.sort();
        for child in children {
            let (source, name, path) = (source.join(&child), name.join(&child), dest.join(&child));
            let stat = host.lstat(&source)?.unwrap_or_default();
            if !stat.is_folder() {
                self.add_leaf(source, &stat, path, host)?;
                continue;
            }
            let path = self.within_dest(path, host)?;
            let (own, exists) =
                (self.attributes(&stat, host), host.lstat(&path)?.is_some_and(|stat| stat.is_folder()));
            let (attributes, body) = match self.listed.contains(&name) {
                true => (if exists { self.of_existing_folder(own) } else { own }, Body::Folder),
                // As in Ansible, what is given applies to the top folders even so.
                false if name.parent() == Some(Path::new("")) => (self.given.clone(), Body::Passage),
                false => (Attributes::default(), Body::Passage),
            };
            self.add_folder(path.clone(), attributes, body, host)?;
            self.add_children(&source, &name, &path, host)?;
        }
        Ok(())
    }

    /// A link in the place of a folder is followed only to another folder in `dest`.
    fn within_dest(&self, path: PathBuf, host: &mut Host) -> Result<PathBuf> {
        if host.lstat(&path)?.is_none_or(|stat| stat.kind != Kind::Link) {
            return Ok(path);
        }
        let real = host.real_path(&path)?;
        if real.starts_with(&self.dest) && host.lstat(&real)?.is_some_and(|stat| stat.is_folder()) {
            return Ok(real);
        }
        Err(Failure::cannot("unpack into", path)("it is a link that leads to no folder in dest"))
    }

    fn has_option(&self, option: &str) -> bool {
        self.args.extra_opts.iter().any(|word| word == option)
    }

    /// What is given, and for the rest what the archive says. Only root's `tar` restores owners.
    fn attributes(&self, stat: &Stat, host: &mut Host) -> Attributes {
        let mut wanted = self.given.clone();
        let mode = wanted.mode.map_or(stat.mode, |mode| mode.applied_to(stat.mode, stat.is_folder()));
        wanted.mode = Some(Mode::Bits(mode));
        if self.format != Format::Zip && geteuid().is_root() {
            let account = |id: u32, name: Option<String>| Account {
                name: name.unwrap_or(id.to_string()),
                id: Some(id),
            };
            wanted
                .owner
                .get_or_insert_with(|| account(stat.uid, host.user_by_id(stat.uid).map(|user| user.name)));
            wanted
                .group
                .get_or_insert_with(|| account(stat.gid, host.group_by_id(stat.gid).map(|group| group.name)));
        }
        wanted
    }

    fn of_existing_folder(&self, own: Attributes) -> Attributes {
        let is_kept =
            self.format == Format::Zip || self.has_option(KEEP_FOLDERS) || self.has_option(KEEP_FILES);
        if is_kept { self.given.clone() } else { own }
    }

    fn add_folder(
        &mut self,
        path: PathBuf,
        attributes: Attributes,
        body: Body,
        host: &mut Host,
    ) -> Result<()> {
        let node = attributes.observe(&path, host)?;
        let is_in_place = node.as_ref().is_some_and(|node| node.stat.is_folder());
        self.members.push(Member { path, node, body, attributes, is_in_place });
        Ok(())
    }

    fn add_leaf(&mut self, source: PathBuf, stat: &Stat, path: PathBuf, host: &mut Host) -> Result<()> {
        let attributes = self.attributes(stat, host);
        let node = attributes.observe(&path, host)?;
        let old = node.as_ref().map(|node| node.stat);
        let is_newer = |old: Stat| self.args.keep_newer && old.modified.seconds > stat.modified.seconds;
        let body = match stat.kind {
            _ if old.is_some_and(|old| is_newer(old) || self.has_option(KEEP_FILES)) => Body::Kept,
            _ if old.is_some_and(|old| old.is_folder()) => {
                return Err(Failure::cannot("replace", path)("it is a directory"));
            }
            Kind::Link => Body::Link(host.read_link(&source)?),
            Kind::File => match self.first_names.get(&stat.inode).cloned() {
                Some((first, digest)) => Body::Twin { first, digest },
                None => Body::File { digest: host.digest(&source)?, source },
            },
            kind => return Err(Failure::cannot("unpack", path)(format!("it is a {}", kind.as_str()))),
        };
        let is_in_place = match &body {
            Body::File { digest, .. } | Body::Twin { digest, .. } => {
                if stat.links > 1 {
                    self.first_names.entry(stat.inode).or_insert_with(|| (path.clone(), *digest));
                }
                old.is_some_and(|old| (old.kind, old.size) == (Kind::File, stat.size))
                    && host.digest(&path)? == *digest
            }
            Body::Link(target) => node.as_ref().is_some_and(|node| node.target.as_ref() == Some(target)),
            _ => true,
        };
        self.members.push(Member { path, node, body, attributes, is_in_place });
        Ok(())
    }
}

impl Member {
    pub fn claim(&self) -> Option<(&Path, State)> {
        let (kind, detail) = match &self.body {
            Body::File { digest, .. } | Body::Twin { digest, .. } => {
                (Kind::File, Some(("content", digest.to_string())))
            }
            Body::Link(target) => (Kind::Link, Some(("target", target.to_string_lossy().into_owned()))),
            Body::Passage if self.attributes == Attributes::default() => return None,
            Body::Folder | Body::Passage => (Kind::Folder, None),
            Body::Kept => return Some((&self.path, State::new())),
        };
        let mut wants = self.attributes.wants_typed(kind);
        wants.extend(detail.map(|(name, value)| (name.to_owned(), value)));
        Some((&self.path, wants))
    }

    fn change(&self, before: Option<&Node>, action: impl Into<FileAction>) -> FileChange {
        FileChange::new(&self.path, before.cloned(), action).with(self.attributes.clone())
    }
}

/// Links come after all content, so that nothing is written through one. A folder that shuts its owner out gets its
/// mode last.
pub fn plan(members: &[Member]) -> Vec<Change> {
    let (mut changes, mut links, mut closing) = (Vec::new(), Vec::new(), Vec::new());
    let mut written = HashSet::new();
    for member in members {
        let node = member.node.as_ref();
        match &member.body {
            Body::Kept => {}
            Body::Twin { first, .. } if !member.is_in_place || written.contains(first) => {
                changes.push(member.change(node, FileAction::HardLink { source: first.clone() }));
            }
            Body::File { source, .. } if !member.is_in_place => {
                written.insert(&member.path);
                changes.push(member.change(node, Content::File(source.clone())));
            }
            Body::Link(target) if !member.is_in_place => {
                links.push(member.change(node, FileAction::Link { target: target.clone() }));
            }
            Body::Folder | Body::Passage if !member.is_in_place => {
                changes.extend(
                    node.map(|node| FileChange::new(&member.path, Some(node.clone()), FileAction::Remove)),
                );
                let mut making = member.change(None, FileAction::MakeFolder);
                if let Some(Mode::Bits(bits)) = &mut making.attributes.mode
                    && *bits & OWNER_MAY_ALL != OWNER_MAY_ALL
                {
                    *bits |= OWNER_MAY_ALL;
                    closing.push(member.change(None, FileAction::SetAttributes));
                }
                changes.push(making);
            }
            _ => changes
                .extend(node.and_then(|node| FileChange::adjust(&member.path, node, &member.attributes))),
        }
    }
    changes.into_iter().chain(links).chain(closing.into_iter().rev()).map(Into::into).collect()
}

//! Every change to the file system.

use std::path::{Path, PathBuf};

use aplomb_protocol::{Blob, Diff, DiffSide, Difference, Resource, ResourceKind};

use super::{Change, Effect, file_attributes, file_entries, file_pinned, file_write};
use crate::files::{Attributes, Node};
use crate::host::files::{Kind, Stat, Time};
use crate::{Failure, Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    /// The thing itself: a link that should be followed has been resolved.
    pub path: PathBuf,
    /// What was observed there.
    pub before: Option<Node>,
    pub action: FileAction,
    /// What it has afterwards.
    pub attributes: Attributes,
    /// Another user controls folders on the way, so it fails if a link has appeared among them.
    pub pinned: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FileAction {
    Write(Write),
    /// Its parent exists by then.
    MakeFolder,
    Link {
        target: PathBuf,
    },
    HardLink {
        source: PathBuf,
    },
    /// A folder goes with all that it holds.
    Remove,
    SetAttributes,
    SetTimes {
        access: When,
        modification: When,
    },
    /// Makes a private file or folder with an unused name inside `path`.
    MakeTemporary {
        kind: Kind,
        prefix: String,
        suffix: String,
    },
    /// Sends the content to the controller.
    Send,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub content: Content,
    pub validator: Option<Validator>,
    /// Keep the old content beside this name for the file. [`Effect::path`] is then that copy.
    pub backup: Option<PathBuf>,
    /// Rewrite it in place if it cannot be replaced.
    pub unsafe_writes: bool,
}

/// A command that must accept the new content first.
#[derive(Clone, Debug, PartialEq)]
pub struct Validator {
    /// `%s` stands for a file that holds the content, and `%%` for `%`.
    pub argv: Vec<String>,
    /// A refusal is told in `msg`, not in return values of its own.
    pub output_in_message: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// Of the request's payload.
    Blob(Blob),
    Bytes(Vec<u8>),
    /// Of another file on the host, whose modification time it gets too.
    File(PathBuf),
    /// Only a download would tell. It is planned only in check mode.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Keep,
    Now,
    At(Time),
}

impl From<Write> for FileAction {
    fn from(write: Write) -> FileAction {
        FileAction::Write(write)
    }
}

impl From<Content> for FileAction {
    fn from(content: Content) -> FileAction {
        FileAction::Write(Write { content, validator: None, backup: None, unsafe_writes: false })
    }
}

impl From<FileChange> for Change {
    fn from(change: FileChange) -> Change {
        Change::File(Box::new(change))
    }
}

impl FileChange {
    pub fn new(path: impl Into<PathBuf>, before: Option<Node>, action: impl Into<FileAction>) -> FileChange {
        FileChange {
            path: path.into(),
            before,
            action: action.into(),
            attributes: Attributes::default(),
            pinned: false,
        }
    }

    pub fn with(self, attributes: Attributes) -> FileChange {
        FileChange { attributes, ..self }
    }

    /// The change that gives `node` these attributes, unless it has them.
    pub fn adjust(path: &Path, node: &Node, attributes: &Attributes) -> Option<FileChange> {
        (!attributes.are_met_by(node)).then(|| {
            FileChange::new(path, Some(node.clone()), FileAction::SetAttributes).with(attributes.clone())
        })
    }

    pub(super) fn apply(&self, host: &mut Host) -> Result<Effect> {
        if self.pinned {
            return file_pinned::apply(self, host);
        }
        let path = &self.path;
        host.progress().map_err(Failure::cannot("change", path))?;
        // Before anything is made, so that an unknown owner leaves nothing behind.
        let settings = file_attributes::Settings::resolve(&self.attributes, path, host)?;
        let before = self.before.as_ref().map(|node| &node.stat);
        let mut made = None;
        match &self.action {
            FileAction::Write(write) => made = file_write::write(path, write, &settings, host)?,
            FileAction::MakeFolder => file_entries::make_folder(path, &settings, host)?,
            FileAction::Link { target } => {
                file_entries::link(path, before, |at| std::os::unix::fs::symlink(target, at))?;
                settings.apply_at(path, None, host)?;
            }
            FileAction::HardLink { source } => {
                file_entries::link(path, before, |at| std::fs::hard_link(source, at))?;
                settings.apply_at(path, None, host)?;
            }
            FileAction::Remove => file_entries::remove(path, host)?,
            FileAction::SetAttributes => settings.apply_at(path, before, host)?,
            FileAction::SetTimes { access, modification } => {
                file_attributes::set_times(path, *access, *modification)?;
            }
            FileAction::MakeTemporary { kind, prefix, suffix } => {
                made = Some(file_entries::make_temporary(path, *kind, prefix, suffix)?);
            }
            FileAction::Send => {
                file_write::send(path, host)?;
                return Ok(Effect::default());
            }
        }
        // Accounts, units and packages are all described by files.
        if self.may_redirect() {
            host.forget()
        } else {
            host.forget_file(path)
        }
        Ok(Effect { path: made, ..Effect::default() })
    }

    /// Whether paths that go through this one may lead elsewhere afterwards.
    fn may_redirect(&self) -> bool {
        let before = self.before.as_ref().map(|node| node.stat.kind);
        match self.action {
            FileAction::Link { .. } | FileAction::HardLink { .. } => true,
            FileAction::Remove => before != Some(Kind::File),
            _ => before == Some(Kind::Link),
        }
    }

    /// What is at `path` afterwards, for the actions that decide it.
    fn kind_after(&self) -> Option<&'static str> {
        match self.action {
            FileAction::Write(_) | FileAction::HardLink { .. } => Some(Kind::File.as_str()),
            FileAction::MakeFolder => Some(Kind::Folder.as_str()),
            FileAction::Link { .. } => Some(Kind::Link.as_str()),
            FileAction::Remove => Some("absent"),
            _ => None,
        }
    }

    pub(super) fn differences(&self) -> Vec<Difference> {
        let kind_before = self.before.as_ref().map_or("absent", |node| node.stat.kind.as_str());
        let new_kind = self.kind_after().filter(|kind| *kind != kind_before);
        let mut found =
            Vec::from_iter(new_kind.map(|kind| ("type", Some(kind_before.into()), Some(kind.into()))));
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        match &self.action {
            FileAction::Write(_) => found.push(("content", None, None)),
            FileAction::Link { target } | FileAction::HardLink { source: target } => {
                let old = self.before.as_ref().and_then(|node| node.target.as_ref());
                found.push(("target", old.map(text), Some(text(target))));
            }
            FileAction::SetTimes { access, modification } => {
                let old = |time: fn(&Stat) -> Time| self.before.as_ref().map(|node| time(&node.stat));
                found.extend(time_difference("access_time", old(|stat| stat.accessed), *access));
                found.extend(time_difference("modification_time", old(|stat| stat.modified), *modification));
            }
            _ => {}
        }
        let mismatches = match &self.before {
            Some(node) if new_kind.is_none() => self.attributes.mismatches(node),
            _ => self.attributes.all(),
        };
        found.extend(mismatches.into_iter().map(|(property, old, wanted)| (property, old, Some(wanted))));
        let resource = Resource { kind: ResourceKind::File, name: text(&self.path) };
        let difference = |(property, old, wanted): (&str, _, _)| Difference {
            resource: resource.clone(),
            property: property.to_owned(),
            old,
            wanted,
        };
        found.into_iter().map(difference).collect()
    }

    pub(super) fn diff(&self, host: &mut Host, secret: bool) -> Option<Diff> {
        let FileAction::Write(write) = &self.action else { return None };
        let path = self.path.to_string_lossy().into_owned();
        if secret {
            return Some(Diff { path, before: DiffSide::Secret, after: DiffSide::Secret });
        }
        let before = match &self.before {
            Some(node) if node.stat.kind == Kind::File => side_of_file(&self.path, host)?,
            _ => DiffSide::Text(String::new()),
        };
        let after = match &write.content {
            Content::Blob(blob) => DiffSide::Payload(blob.digest),
            Content::Bytes(bytes) => DiffSide::of(bytes),
            Content::File(source) => side_of_file(source, host)?,
            Content::Unknown => return None,
        };
        Some(Diff { path, before, after })
    }
}

fn side_of_file(path: &Path, host: &mut Host) -> Option<DiffSide> {
    if host.stat(path).ok()??.size > DiffSide::MAX_BYTES {
        return Some(DiffSide::TooLarge);
    }
    Some(DiffSide::of(&host.read(path).ok()?))
}

fn time_difference(
    property: &'static str,
    old: Option<Time>,
    wanted: When,
) -> Option<(&'static str, Option<String>, Option<String>)> {
    let shown = |time: Time| jiff::Timestamp::from_second(time.seconds).ok().map(|time| time.to_string());
    let wanted = match wanted {
        When::Keep => return None,
        When::Now => Some("now".to_owned()),
        When::At(time) => shown(time),
    };
    Some((property, old.and_then(shown), wanted))
}

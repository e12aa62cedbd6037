//! The folders, links and files of one copy, each compared with what the host has.

use std::path::{Path, PathBuf};

use aplomb_protocol::{Blob, Digest, State};

use super::Placement;
use crate::change::file::{Content, FileAction, FileChange};
use crate::files::{Attributes, Mode, Node, missing_folders};
use crate::host::files::{Kind, Stat, umask};
use crate::{Failure, Host, Plan, Result};

pub(super) enum Source {
    Blob(Blob),
    /// On the host.
    File(PathBuf, Stat),
}

/// The mode of a file if it is new, and if it exists.
pub(super) struct FileMode {
    pub new: Option<Mode>,
    pub existing: Option<Mode>,
}

pub(super) struct Entries {
    /// Its mode is that of files.
    pub attributes: Attributes,
    pub folder_mode: Option<Mode>,
    preserves_mode: bool,
    /// Each after its folder.
    entries: Vec<Entry>,
    /// What is claimed, which the folders above `dest` are not.
    pub wanted: Vec<(PathBuf, State)>,
}

struct Entry {
    path: PathBuf,
    node: Option<Node>,
    need: Need,
    attributes: Attributes,
}

enum Need {
    AttributesOnly,
    Folder,
    Link(PathBuf),
    Content(Content),
}

impl Entries {
    pub fn new(args: &Placement, host: &mut Host) -> Result<Entries> {
        let (file, dest) = (&args.write.file, &args.dest);
        let preserves_mode = file.preserves_mode();
        let attributes =
            if preserves_mode { file.resolve_without_mode(dest, host)? } else { file.resolve(dest, host)? };
        let folder_mode = args.directory_mode.as_ref().map(|mode| Mode::parse(mode, umask())).transpose()?;
        Ok(Entries { attributes, folder_mode, preserves_mode, entries: Vec::new(), wanted: Vec::new() })
    }

    pub fn file_mode(&self, of_source: u32) -> FileMode {
        let mode =
            if self.preserves_mode { Some(Mode::Bits(of_source)) } else { self.attributes.mode.clone() };
        FileMode { new: mode.clone(), existing: mode }
    }

    /// Without inode flags, which could forbid filling the folder.
    pub fn folder_attributes(&self) -> Attributes {
        Attributes { flags: None, ..self.attributes.with_mode(self.folder_mode.clone()) }
    }

    pub fn writes(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.need, Need::Content(_)))
    }

    /// `folder` and those above it, as far as they are missing.
    pub fn add_parents(&mut self, folder: &Path, host: &mut Host) -> Result<()> {
        for path in missing_folders(folder, host)? {
            self.entries.push(Entry {
                path,
                node: None,
                need: Need::Folder,
                attributes: self.folder_attributes(),
            });
        }
        Ok(())
    }

    /// A link to a folder will do.
    pub fn add_folder(
        &mut self,
        path: PathBuf,
        new: Attributes,
        existing: Attributes,
        host: &mut Host,
    ) -> Result<()> {
        self.wanted.push((path.clone(), existing.wants_typed(Kind::Folder)));
        let entry = match host.stat(&path)? {
            None => Entry { path, node: None, need: Need::Folder, attributes: new },
            Some(stat) if stat.is_folder() => Entry {
                node: existing.observe(&path, host)?,
                path,
                need: Need::AttributesOnly,
                attributes: existing,
            },
            Some(stat) => return Err(in_the_way(&path, stat.kind)),
        };
        self.entries.push(entry);
        Ok(())
    }

    pub fn add_link(
        &mut self,
        args: &Placement,
        path: PathBuf,
        target: PathBuf,
        host: &mut Host,
    ) -> Result<()> {
        let attributes = self.attributes.with_mode(None);
        let node = attributes.observe(&path, host)?;
        self.want(args, &path, Kind::Link, &attributes, ("target", target.to_string_lossy().into_owned()));
        let need = match &node {
            Some(_) if !args.force => return Ok(()),
            Some(node) if node.target.as_ref() == Some(&target) => Need::AttributesOnly,
            _ => Need::Link(target),
        };
        self.entries.push(Entry { path, node, need, attributes });
        Ok(())
    }

    /// Returns the file's own path, or `None` if one is there and must be left alone.
    pub fn add_file(
        &mut self,
        args: &Placement,
        mut path: PathBuf,
        source: Source,
        mode: FileMode,
        host: &mut Host,
    ) -> Result<Option<PathBuf>> {
        let mut node = self.attributes.observe(&path, host)?;
        if node.is_some() && !args.force {
            self.want_existence(&path, Kind::File);
            return Ok(None);
        }
        if args.follow
            && node.as_ref().is_some_and(|node| node.target.is_some())
            && host.stat(&path)?.is_some()
        {
            path = host.real_path(&path)?;
            node = self.attributes.observe(&path, host)?;
        }
        let digest = source.digest(host)?;
        let lasting = self.attributes.with_mode(mode.existing.clone());
        self.want(args, &path, Kind::File, &lasting, ("content", digest.to_string()));
        let (mode, is_equal) = match node.as_ref().map(|node| &node.stat) {
            None | Some(Stat { kind: Kind::Link, .. }) => (mode.new, false),
            Some(stat) if stat.kind == Kind::File => {
                (mode.existing, source.equals(digest, &path, stat, host)?)
            }
            Some(stat) => return Err(in_the_way(&path, stat.kind)),
        };
        let need = match source {
            _ if is_equal => Need::AttributesOnly,
            Source::Blob(blob) => Need::Content(Content::Blob(blob)),
            Source::File(source, _) => Need::Content(Content::File(source)),
        };
        self.entries.push(Entry {
            path: path.clone(),
            node,
            need,
            attributes: self.attributes.with_mode(mode),
        });
        Ok(Some(path))
    }

    fn want(
        &mut self,
        args: &Placement,
        path: &Path,
        kind: Kind,
        attributes: &Attributes,
        (name, value): (&str, String),
    ) {
        if !args.force {
            return self.want_existence(path, kind);
        }
        let mut wants = attributes.wants_typed(kind);
        wants.insert(name.to_owned(), value);
        self.wanted.push((path.to_owned(), wants));
    }

    /// Without `force`, whatever is there will do.
    pub fn want_existence(&mut self, path: &Path, kind: Kind) {
        self.wanted.push((path.to_owned(), Attributes::default().wants_typed(kind)));
    }

    pub fn plan(&self, args: &Placement) -> Result<Plan> {
        let (mut changes, mut closing) = (Vec::new(), Vec::new());
        for Entry { path, node, need, attributes } in &self.entries {
            let change = |action| FileChange::new(path, node.clone(), action).with(attributes.clone());
            match (need, &attributes.mode) {
                (Need::AttributesOnly, _) => {
                    changes.extend(node.as_ref().and_then(|node| FileChange::adjust(path, node, attributes)));
                }
                // A read-only folder has to be filled first.
                (Need::Folder, Some(Mode::Bits(bits))) if bits & 0o700 != 0o700 => {
                    changes.push(
                        change(FileAction::MakeFolder)
                            .with(attributes.with_mode(Some(Mode::Bits(bits | 0o700)))),
                    );
                    closing.push(change(FileAction::SetAttributes));
                }
                (Need::Folder, _) => changes.push(change(FileAction::MakeFolder)),
                (Need::Link(target), _) => changes.push(change(FileAction::Link { target: target.clone() })),
                (Need::Content(content), _) => {
                    changes.push(change(args.write.write(content.clone(), path, false)?.into()))
                }
            }
        }
        let changes = changes.into_iter().chain(closing.into_iter().rev()).map(Into::into).collect();
        Ok(Plan { changes, warnings: self.attributes.warnings(), ..Plan::default() })
    }
}

impl Source {
    fn digest(&self, host: &mut Host) -> Result<Digest> {
        Ok(match self {
            Source::Blob(blob) => blob.digest,
            Source::File(source, _) => host.digest(source)?,
        })
    }

    fn equals(&self, digest: Digest, path: &Path, stat: &Stat, host: &mut Host) -> Result<bool> {
        // The files of /proc and /sys take no blocks, and their sizes mean nothing.
        let size_of = |stat: &Stat| (stat.blocks > 0).then_some(stat.size);
        let size = match self {
            Source::Blob(blob) => Some(blob.size),
            Source::File(_, source) => size_of(source),
        };
        if size.zip(size_of(stat)).is_some_and(|(one, other)| one != other) {
            return Ok(false);
        }
        Ok(host.digest(path)? == digest)
    }
}

fn in_the_way(path: &Path, kind: Kind) -> Failure {
    Failure::cannot("copy to", path)(format!("a {} is in the way", kind.as_str()))
}

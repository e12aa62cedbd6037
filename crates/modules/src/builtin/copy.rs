mod entries;
mod remote;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Data, Fields, Outcome, Payload, SourceFile, TreeEntry, TreeItem, fields};

use self::entries::{Entries, Source};
use crate::change::Effect;
use crate::files::{Algorithm, WriteArgs, backup_of, describe_path};
use crate::host::files::ends_with_slash;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Copy;

params! {
    pub struct Args {
        /// A file or folder on the controller, looked for in `files/` too. A folder is copied into `dest`,
        /// or only what it holds if it ends with a slash.
        src: Option<PathBuf>,
        /// The file's content, in place of `src`.
        content: Option<String>,
        /// `src` is on the host. The files of a folder then keep their own modes.
        remote_src: bool = "false",
    }
    .. placement: Placement
}

params! {
    /// What `template` takes as well.
    pub struct Placement {
        /// Where it goes on the host. Missing folders are created only if it ends with a slash or the source
        /// is a folder.
        dest: PathBuf,
        /// Replace a file whose content differs. Otherwise an existing file is left alone.
        force: bool = "true",
        /// If `dest` is a link, write the file behind it instead of replacing the link.
        follow: bool = "false",
        /// The permissions of the folders that are created.
        directory_mode: Option<Data>,
        /// The SHA-1 that the content must have.
        checksum: Option<String>,
        /// Decrypt a source that is sealed with Vault.
        decrypt: bool = "true",
        /// Copy what the links in a source folder lead to, not the links. The default is true on the
        /// controller and false with `remote_src`.
        local_follow: Option<bool>,
    }
    .. write: WriteArgs
}

pub struct State {
    entries: Entries,
    /// The SHA-1 of a single file.
    checksum: Option<String>,
    shape: Shape,
}

/// Which return values a copy has.
enum Shape {
    /// One file from the controller, whose values depend on whether it is written.
    Sent {
        dest: PathBuf,
        is_written: bool,
    },
    Fixed(Fields),
    /// As `Fixed`, and the result does not describe `dest`.
    Bare(Fields),
}

impl Module for Copy {
    const NAME: &'static str = "copy";
    const SUMMARY: &'static str = "Puts a file, a folder or given content on the host.";
    const PART: Part = Part::WHOLE_FILES;

    type Args = Args;
    type State = State;

    fn observe(args: &Args, payload: &Payload, host: &mut Host) -> Result<State> {
        match (payload, &args.src) {
            (Payload::None, Some(source)) if args.remote_src => {
                remote::observe(&args.placement, source, host)
            }
            (_, source) => State::observe(&args.placement, source.as_deref(), payload, host),
        }
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        state.plan(&args.placement)
    }

    fn claim(_: &Args, state: &State, claims: &mut Claims) {
        state.claim(claims);
    }

    fn report(
        _: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        state.report(effects, host, &mut outcome.fields);
        Ok(())
    }
}

impl State {
    /// Compares what the controller sent with the host. `source` is what the task calls it.
    pub(super) fn observe(
        args: &Placement,
        source: Option<&Path>,
        payload: &Payload,
        host: &mut Host,
    ) -> Result<State> {
        match payload {
            Payload::File(file) => observe_file(args, source, file, host),
            Payload::Tree(tree) => observe_tree(args, source.unwrap_or(Path::new("")), tree, host),
            Payload::None => Err(Failure::new("src (or content) is required")),
        }
    }

    pub(super) fn plan(&self, args: &Placement) -> Result<Plan> {
        let expected = args.checksum.as_ref().filter(|expected| !expected.is_empty());
        let plan = match expected.zip(self.checksum.as_ref()) {
            Some((expected, actual)) if expected != actual && self.entries.writes() => {
                Err(Failure::new("Copied file does not match the expected checksum. Transfer failed.")
                    .with("expected_checksum", expected))
            }
            _ => self.entries.plan(args),
        };
        if !matches!(self.shape, Shape::Sent { .. }) {
            return plan;
        }
        // Failures have it too.
        let checksum = self.checksum.as_ref();
        Ok(Plan {
            fields: fields! { "checksum" => checksum },
            ..plan.map_err(|failure| failure.with("checksum", checksum))?
        })
    }

    pub(super) fn claim(&self, claims: &mut Claims) {
        for (path, wants) in &self.entries.wanted {
            claims.file(path, wants.clone());
        }
    }

    pub(super) fn report(&self, effects: &[Effect], host: &mut Host, result: &mut Fields) {
        match &self.shape {
            Shape::Bare(fields) => return result.extend(fields.clone()),
            Shape::Fixed(fields) => result.extend(fields.clone()),
            Shape::Sent { dest, is_written: false } => {
                result.extend(fields! { "path" => &**dest, "dest" => &**dest })
            }
            Shape::Sent { .. } if effects.is_empty() => result.clear(),
            Shape::Sent { dest, .. } => {
                let md5 = host.detailed.then(|| Algorithm::Md5.of_file(dest, host).ok()).flatten();
                result.extend(fields! { "dest" => &**dest, "md5sum" => md5 });
            }
        }
        result.extend(backup_of(effects).map(|backup| ("backup_file".to_owned(), backup.into())));
        describe_path(result, host);
    }
}

/// Where one file goes, which is inside `dest` if that is a folder.
fn place_file(
    args: &Placement,
    name: Option<&Path>,
    entries: &mut Entries,
    host: &mut Host,
) -> Result<PathBuf> {
    let dest = &args.dest;
    if dest.as_os_str().is_empty() {
        return Err(Failure::new("dest is required"));
    }
    if !ends_with_slash(dest) && !host.stat(dest)?.is_some_and(|stat| stat.is_folder()) {
        return Ok(dest.clone());
    }
    let name = name.ok_or_else(|| Failure::new("can not use content with a dir as dest"))?;
    entries.add_parents(dest, host)?;
    Ok(dest.join(name))
}

fn observe_file(
    args: &Placement,
    source: Option<&Path>,
    file: &SourceFile,
    host: &mut Host,
) -> Result<State> {
    let checksum = Some(hex::encode(file.blob.sha1));
    let mut entries =
        Entries::new(args, host).map_err(|failure| failure.with("checksum", checksum.as_ref()))?;
    let dest = place_file(args, file.name.as_deref().map(Path::new), &mut entries, host)?;
    // Ansible passes inline content through a private file, whose mode is then the one to preserve.
    let mode = entries.file_mode(file.mode.unwrap_or(0o600));
    Ok(match entries.add_file(args, dest, Source::Blob(file.blob), mode, host)? {
        Some(dest) => State { checksum, shape: Shape::Sent { dest, is_written: entries.writes() }, entries },
        None => {
            let shape = Shape::Bare(fields! { "dest" => &*args.dest, "src" => source });
            State { entries, checksum: None, shape }
        }
    })
}

fn observe_tree(args: &Placement, source: &Path, tree: &[TreeEntry], host: &mut Host) -> Result<State> {
    let mut entries = Entries::new(args, host)?;
    // As in Ansible, an empty source folder makes nothing.
    let tree = match tree {
        [TreeEntry { item: TreeItem::Folder { .. }, .. }] if !ends_with_slash(source) => &[],
        _ => tree,
    };
    if !tree.is_empty() {
        entries.add_parents(&args.dest, host)?;
    }
    let files = || tree.iter().filter(|entry| matches!(entry.item, TreeItem::File { .. }));
    let holding_files: HashSet<&Path> = files().flat_map(|file| Path::new(&file.path).ancestors()).collect();
    let mut last_file = None;
    for entry in tree {
        let path = args.dest.join(&entry.path);
        match &entry.item {
            TreeItem::Folder { .. } => {
                // Of the folders that exist, Ansible sets the attributes of those that get no file.
                let new = entries.folder_attributes();
                let existing = (!holding_files.contains(Path::new(&entry.path))).then(|| new.clone());
                entries.add_folder(path, new, existing.unwrap_or_default(), host)?;
            }
            TreeItem::Link { target } => entries.add_link(args, path, target.into(), host)?,
            TreeItem::File { blob, mode } => {
                let mode = entries.file_mode(*mode);
                last_file = entries.add_file(args, path, Source::Blob(*blob), mode, host)?.zip(Some(blob));
            }
        }
    }
    Ok(match last_file.filter(|_| files().count() == 1) {
        Some((dest, blob)) => {
            let shape = Shape::Sent { dest, is_written: entries.writes() };
            State { entries, checksum: Some(hex::encode(blob.sha1)), shape }
        }
        None => {
            let shape = Shape::Bare(fields! { "dest" => &*args.dest.join(""), "src" => source });
            State { entries, checksum: None, shape }
        }
    })
}

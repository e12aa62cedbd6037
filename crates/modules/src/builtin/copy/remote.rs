//! `remote_src`: the source is on the host too.

use std::path::{Path, PathBuf};

use aplomb_protocol::fields;

use super::entries::{Entries, FileMode, Source};
use super::{Placement, Shape, State, ends_with_slash, place_file};
use crate::files::{Algorithm, Attributes, Mode};
use crate::host::files::{Kind, Stat, folder_of};
use crate::{Failure, Host, Result};

pub(super) fn observe(args: &Placement, source: &Path, host: &mut Host) -> Result<State> {
    let stat = host
        .stat(source)?
        .ok_or_else(|| Failure::lacking(format!("Source {} not found", source.display())))?;
    let mut entries = Entries::new(args, host)?;
    let (dest, is_copied) = match stat.kind {
        Kind::Folder => observe_folder(args, source, &stat, &mut entries, host)?,
        Kind::File => {
            let dest = place_file(args, source.file_name().map(Path::new), &mut entries, host)?;
            let mode = entries.file_mode(stat.mode);
            let own =
                entries.add_file(args, dest.clone(), Source::File(source.to_owned(), stat), mode, host)?;
            own.map_or((dest, false), |own| (own, true))
        }
        kind => return Err(not_copyable(source, kind)),
    };
    let mut result = fields! { "dest" => &*dest, "src" => source };
    let mut checksum = None;
    if !is_copied {
        result.insert("msg".to_owned(), "file already exists".into());
    } else if host.detailed || args.checksum.is_some() {
        let mut hash =
            |algorithm: Algorithm| (!stat.is_folder()).then(|| algorithm.of_file(source, host)).transpose();
        checksum = hash(Algorithm::Sha1)?;
        result.extend(fields! { "md5sum" => hash(Algorithm::Md5)?, "checksum" => checksum.as_ref() });
    }
    Ok(State { entries, checksum, shape: Shape::Fixed(result) })
}

/// Returns `dest` as the result gives it, and whether the folder is copied at all.
fn observe_folder(
    args: &Placement,
    source: &Path,
    stat: &Stat,
    entries: &mut Entries,
    host: &mut Host,
) -> Result<(PathBuf, bool)> {
    let name = source.file_name().filter(|_| !ends_with_slash(source));
    let root = args.dest.join(name.unwrap_or_default());
    if !args.force && host.stat(&root)?.is_some() {
        entries.want_existence(&root, Kind::Folder);
        return Ok((root, false));
    }
    let shown =
        if host.stat(&args.dest)?.is_some() || ends_with_slash(&args.dest) { &root } else { &args.dest };
    let own = root.components().as_path();
    entries.add_parents(folder_of(own), host)?;
    // `mode` is for the folder itself here, unless `directory_mode` is given.
    let mode = entries.folder_mode.clone().or(entries.file_mode(stat.mode).new);
    let modes = FileMode { new: mode.clone().or(Some(Mode::Bits(stat.mode))), existing: mode };
    Walk { args, entries, above: Vec::new() }.folder(source, stat, own, modes, host)?;
    if !args.force {
        // The next run looks no further than the folder.
        entries.wanted.clear();
        entries.want_existence(&root, Kind::Folder);
    }
    Ok((shown.clone(), true))
}

struct Walk<'a> {
    args: &'a Placement,
    entries: &'a mut Entries,
    /// The identities of the folders being copied, against loops of links.
    above: Vec<(u64, u64)>,
}

impl Walk<'_> {
    fn folder(
        &mut self,
        source: &Path,
        stat: &Stat,
        dest: &Path,
        mode: FileMode,
        host: &mut Host,
    ) -> Result<()> {
        if self.above.contains(&stat.identity()) {
            return Err(Failure::cannot("copy", source)("it leads back to a directory that holds it"));
        }
        let attributes = |mode| Attributes { mode, ..self.entries.folder_attributes() };
        let (new, existing) = (attributes(mode.new), attributes(mode.existing));
        self.entries.add_folder(dest.to_owned(), new, existing, host)?;
        self.above.push(stat.identity());
        let mut names = host.list(source)?;
        names.sort();
        for name in names {
            self.entry(source.join(&name), dest.join(&name), host)?;
        }
        self.above.pop();
        Ok(())
    }

    fn entry(&mut self, source: PathBuf, dest: PathBuf, host: &mut Host) -> Result<()> {
        host.progress().map_err(Failure::cannot("copy", &source))?;
        let behind = if self.args.local_follow == Some(true) { host.stat(&source)? } else { None };
        let Some(stat) = behind.or(host.lstat(&source)?) else { return Ok(()) };
        let mode = FileMode { new: Some(Mode::Bits(stat.mode)), existing: None };
        match stat.kind {
            Kind::Folder => self.folder(&source, &stat, &dest, mode, host),
            Kind::Link => self.entries.add_link(self.args, dest, host.read_link(&source)?, host),
            Kind::File => {
                self.entries.add_file(self.args, dest, Source::File(source, stat), mode, host).map(drop)
            }
            kind => Err(not_copyable(&source, kind)),
        }
    }
}

fn not_copyable(source: &Path, kind: Kind) -> Failure {
    Failure::cannot("copy", source)(format!("it is a {}", kind.as_str()))
}

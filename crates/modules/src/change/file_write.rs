//! Writing a file so that it is whole at every moment, old or new.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{OFlags, XattrFlags};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use super::file::{Content, Validator, When, Write};
use super::file_attributes::{Settings, set_times};
use super::file_entries::{STAGING_PREFIX, without_path};
use super::file_inherit::{copy_xattrs, mode_of_new_file};
use crate::files::{Attributes, Label};
use crate::host::files::{Kind, LABEL_XATTR, Stat, folder_of, selinux_is_on};
use crate::host::process::Command;
use crate::{Failure, Host, Result};

/// Returns the backup's path, if it made one.
pub(super) fn write(
    path: &Path,
    write: &Write,
    settings: &Settings,
    host: &mut Host,
) -> Result<Option<PathBuf>> {
    let old = host.lstat(path)?.filter(|stat| stat.kind != Kind::Link);
    let may_rewrite = |error: &io::Error| write.unsafe_writes && old.is_some() && forbids_replacing(error);
    let (staged, is_beside) = match stage(folder_of(path), path, write) {
        Err(error) if may_rewrite(&error) => (stage(&std::env::temp_dir(), path, write), false),
        staged => (staged, true),
    };
    let staged = staged.map_err(|error| cannot_stage(folder_of(path), error))?;
    fill(staged.as_file(), &write.content, path, host)?;
    if let Content::File(source) = &write.content
        && let Some(source) = host.stat(source)?
    {
        set_times(staged.path(), When::Keep, When::At(source.modified))?;
    }
    if is_beside {
        dress(&staged, path, old.as_ref(), settings, host)
            .map_err(Failure::cannot("set the attributes of", path))?;
    }
    let replaces_file = old.is_some_and(|old| old.kind == Kind::File);
    if replaces_file {
        // Or a crash could leave the name on content that never reached the disk.
        staged.as_file().sync_all().map_err(Failure::cannot("write", path))?;
    }
    // Closed, so that a validator can execute it.
    let staged = staged.into_temp_path();
    if let Some(validator) = &write.validator {
        validate(validator, &staged, host)?;
    }
    let backup = write.backup.as_ref().map(|name| back_up(name, host)).transpose()?.flatten();
    if replaces_file {
        settings.clear_flags(path)?;
    }
    if !is_beside {
        return rewrite(path, &staged, settings, host).map(|()| backup);
    }
    match staged.persist(path) {
        Ok(_) => settings.set_flags(path)?,
        Err(refused) if may_rewrite(&refused.error) => rewrite(path, &refused.path, settings, host)?,
        Err(refused) => return Err(Failure::cannot("replace", path)(explained(refused.error))),
    }
    Ok(backup)
}

/// A private file in `folder` for the next content of `path`.
fn stage(folder: &Path, path: &Path, write: &Write) -> io::Result<NamedTempFile> {
    // Some validators go by the extension.
    let mut suffix = OsString::new();
    if let Some(extension) = path.extension().filter(|name| write.validator.is_some() && name.len() < 64) {
        suffix.extend([".".as_ref(), extension]);
    }
    tempfile::Builder::new().prefix(STAGING_PREFIX).suffix(&suffix).tempfile_in(folder).map_err(without_path)
}

pub(crate) fn cannot_stage(folder: &Path, error: io::Error) -> Failure {
    let problem = match error.kind() {
        ErrorKind::NotFound => format!("directory {} does not exist", folder.display()),
        ErrorKind::PermissionDenied => format!("{} not writable", folder.display()),
        _ => return Failure::cannot("write in", folder)(error),
    };
    Failure { lacks: error.kind() == ErrorKind::NotFound, ..Failure::new(format!("Destination {problem}")) }
}

/// Such is the case with mounted files, and in /proc and /sys.
fn forbids_replacing(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), PermissionDenied | NotFound | ResourceBusy | CrossesDevices | ReadOnlyFilesystem)
}

fn explained(error: io::Error) -> String {
    match Errno::from_io_error(&error) {
        Some(Errno::BUSY) => format!("{error}. A mounted file can be written only with unsafe_writes"),
        _ => error.to_string(),
    }
}

fn fill(mut file: &File, content: &Content, path: &Path, host: &mut Host) -> Result<()> {
    match content {
        Content::Blob(blob) if blob.size == 0 => Ok(()),
        Content::Blob(blob) => host.controller.receive(blob, &mut file),
        Content::Bytes(bytes) => file.write_all(bytes),
        Content::Unknown => Err(io::Error::other("its content was not downloaded")),
        Content::File(source) => pour(source, host, |piece, _| file.write_all(piece))?,
    }
    .map_err(Failure::cannot("write", path))
}

/// Hands a file to `sink` piece by piece. The inner error is the sink's.
fn pour(
    source: &Path,
    host: &mut Host,
    mut sink: impl FnMut(&[u8], &mut Host) -> io::Result<()>,
) -> Result<io::Result<()>> {
    use io::Read;
    let mut buffer = vec![0; 1 << 16];
    Ok(host.scan(source, |reader| {
        loop {
            let length = reader.read(&mut buffer)?;
            if length == 0 {
                return Ok(Ok(()));
            }
            if let Err(error) = sink(&buffer[..length], reader.get_mut().host) {
                return Ok(Err(error));
            }
        }
    })?)
}

pub(super) fn send(path: &Path, host: &mut Host) -> Result<()> {
    pour(path, host, |piece, host| host.controller.send(piece))?.map_err(Failure::cannot("send", path))
}

/// Gives the staged file its final attributes. The mode comes last, so that it is private until then.
fn dress(
    staged: &NamedTempFile,
    path: &Path,
    old: Option<&Stat>,
    settings: &Settings,
    host: &mut Host,
) -> io::Result<()> {
    let file = staged.as_file();
    if let Some(old) = old {
        copy_xattrs(path, file)?;
        // Only root can give a file away, and others may still replace it.
        for (uid, gid) in [(None, Some(old.gid)), (Some(old.uid), None)] {
            match fchown(file, uid, gid) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidInput) => {}
                kept => kept?,
            }
        }
    }
    if settings.uid.is_some() || settings.gid.is_some() {
        fchown(file, settings.uid, settings.gid)?;
    }
    if selinux_is_on() {
        label(staged, old.is_none().then_some(path), settings.wanted, host)?;
    }
    let changes_hands = |old: &Stat| {
        settings.uid.is_some_and(|uid| uid != old.uid) || settings.gid.is_some_and(|gid| gid != old.gid)
    };
    let start = match old {
        Some(old) if changes_hands(old) => old.mode & !0o6000,
        Some(old) => old.mode,
        None => mode_of_new_file(folder_of(path)),
    };
    let mode = settings.wanted.mode.as_ref().map_or(start, |mode| mode.applied_to(start, false));
    match file.set_permissions(Permissions::from_mode(mode)) {
        // FAT and some network file systems have no modes to set.
        Err(error) if settings.wanted.mode.is_none() && error.kind() == ErrorKind::PermissionDenied => Ok(()),
        set => set,
    }
}

/// A file that is `new_at` a path starts from the policy's label for it, which a rename would not give it.
fn label(
    staged: &NamedTempFile,
    new_at: Option<&Path>,
    wanted: &Attributes,
    host: &mut Host,
) -> io::Result<()> {
    let Some(current) = host.label(staged.path()) else { return Ok(()) };
    let policy = new_at.map(|path| Label::of_policy(path, host));
    let layers = policy.iter().chain(wanted.label.as_deref());
    let label = layers.fold(current.clone(), |label, layer| layer.applied_to(&label));
    if label == current {
        return Ok(());
    }
    match rustix::fs::fsetxattr(staged, LABEL_XATTR, label.as_bytes(), XattrFlags::empty()) {
        // The whole mount has one label.
        Err(Errno::NOTSUP) => Ok(()),
        set => Ok(set?),
    }
}

fn validate(validator: &Validator, staged: &Path, host: &mut Host) -> Result<()> {
    let staged = staged.to_string_lossy();
    let fill_in =
        |word: &String| word.split("%%").map(|part| part.replace("%s", &staged)).collect::<Vec<_>>();
    let output = host.run(&Command::new(validator.argv.iter().map(|word| fill_in(word).join("%"))))?;
    if output.rc == 0 {
        return Ok(());
    }
    if validator.output_in_message {
        return Err(Failure::new(format!("failed to validate: rc:{} error:{}", output.rc, output.stderr)));
    }
    Err(Failure::new("failed to validate")
        .with("exit_status", output.rc)
        .with("stdout", output.stdout)
        .with("stderr", output.stderr))
}

/// Copies the file to `NAME.NUMBER.DATE@TIME~`, with its attributes and times.
fn back_up(path: &Path, host: &mut Host) -> Result<Option<PathBuf>> {
    let Some(old) = host.stat(path)?.filter(|stat| stat.kind == Kind::File) else { return Ok(None) };
    let failed = || Failure::cannot::<io::Error>("back up", path);
    let source = host.real_path(path)?;
    let staged = tempfile::Builder::new().prefix(STAGING_PREFIX).tempfile_in(folder_of(path));
    let mut staged = staged.map_err(without_path).map_err(failed())?;
    fill(staged.as_file(), &Content::File(source.clone()), path, host)?;
    let as_it_was = Settings { wanted: &Attributes::default(), uid: None, gid: None };
    // An old program must not stay around with its privileges.
    let old = Stat { mode: old.mode & !0o6000, ..old };
    dress(&staged, &source, Some(&old), &as_it_was, host).map_err(failed())?;
    set_times(staged.path(), When::At(old.accessed), When::At(old.modified))?;
    let now = jiff::ZonedDateTime::now().strftime("%Y-%m-%d@%H:%M:%S").to_string();
    // One worker can back up one file twice in a second.
    let mut number = std::process::id();
    loop {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{number}.{now}~"));
        match staged.persist_noclobber(&name) {
            Ok(_) => return Ok(Some(name.into())),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => staged = taken.file,
            Err(refused) => return Err(failed()(refused.error)),
        }
        number += 1;
    }
}

fn rewrite(path: &Path, staged: &Path, settings: &Settings, host: &mut Host) -> Result<()> {
    let file =
        File::options().write(true).truncate(true).custom_flags(OFlags::NOFOLLOW.bits() as i32).open(path);
    fill(&file.map_err(Failure::cannot("write", path))?, &Content::File(staged.into()), path, host)?;
    settings.apply_at(path, None, host)
}

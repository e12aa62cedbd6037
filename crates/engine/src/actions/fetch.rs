//! The controller's side of `fetch`. Only the task's own arguments decide where the file goes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use aplomb_project::boolean;
use aplomb_template::{Dict, Error, Result, Value, dict};
use sha1::{Digest as _, Sha1};
use tempfile::NamedTempFile;

use crate::Status;
use crate::execution::{Execution, Reply};
use crate::run::Run;
use crate::sources::each_chunk;

/// Other hosts write too, so the free space is read again after one such part of the room.
const ROOM_PARTS: u64 = 256;

/// What one host's files have added to each of the controller's file systems in this run, by device.
pub type Haul = Rc<RefCell<HashMap<u64, u64>>>;

pub struct Download {
    dest: PathBuf,
    /// The SHA-1 of what is at `dest` now.
    have: Option<String>,
    validate: bool,
    incoming: Option<io::Result<NamedTempFile>>,
    received: Sha1,
    share: Share,
}

/// One file's part of a [`Haul`]. Dropping it gives that part back.
struct Share {
    haul: Haul,
    /// The nearest folder above the file that exists.
    folder: PathBuf,
    device: u64,
    size: u64,
    /// What may still be written before the free space is read again.
    credit: u64,
}

impl Share {
    fn new(haul: Haul, dest: &Path) -> Share {
        let mut above = dest.ancestors().skip(1).chain([Path::new(".")]);
        let found = above.find_map(|folder| Some((folder.to_owned(), folder.metadata().ok()?.dev())));
        let (folder, device) = found.unwrap_or_default();
        Share { haul, folder, device, size: 0, credit: 0 }
    }

    /// `None` on a file system that does not tell its size.
    fn room(&self) -> Option<u64> {
        let system = rustix::fs::statvfs(&self.folder).ok().filter(|system| system.f_blocks > 0)?;
        let [free, all] =
            [system.f_bavail, system.f_blocks].map(|count| count.saturating_mul(system.f_frsize));
        Some(room(self.haul.borrow().get(&self.device).copied().unwrap_or(0), free, all))
    }

    fn grow(&mut self, bytes: u64) -> io::Result<()> {
        if bytes > self.credit {
            let room = self.room().unwrap_or(u64::MAX);
            if bytes > room {
                let (size, folder) = (self.size >> 20, self.folder.display());
                return Err(io::Error::other(format!(
                    "after {size} MiB of it, this host has used up its share of the free space in {folder}"
                )));
            }
            self.credit = bytes.max(room / ROOM_PARTS);
        }
        (self.credit, self.size) = (self.credit - bytes, self.size + bytes);
        *self.haul.borrow_mut().entry(self.device).or_default() += bytes;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.haul.borrow_mut().entry(self.device).and_modify(|taken| *taken -= self.size);
    }
}

/// How much more a host may write. It must leave as much free as it has taken, or else a tenth of the file system.
/// So the host that sends the most is the first to be stopped, and the others still find room.
fn room(taken: u64, free: u64, all: u64) -> u64 {
    (free.saturating_sub(taken) / 2).max(free.saturating_sub(all / 10))
}

fn checksum(file: File) -> io::Result<String> {
    let mut hasher = Sha1::new();
    each_chunk(BufReader::with_capacity(1 << 16, file), |chunk| hasher.update(chunk))?;
    Ok(hex::encode(hasher.finalize()))
}

impl Download {
    pub fn plan(execution: &Execution, args: &mut Dict) -> Result<Download> {
        execution.vars.before_reading()?;
        let text = |name: &str| args.get(name).filter(|value| !value.is_none()).map(Value::to_string);
        let flag = |name: &str, default: bool| args.get(name).map_or(Ok(default), boolean);
        let (Some(source), Some(written)) = (text("src"), text("dest")) else {
            return Err(Error::invalid("src and dest are required"));
        };
        let run = execution.flow.run;
        let base = execution.task.context.playbook_dir().join(run.options.environment.expand(&written));
        let dest = match flag("flat", false)? {
            true if written.ends_with('/') => base.join(Path::new(&source).file_name().unwrap_or_default()),
            true if base.is_dir() => {
                return Err(Error::invalid(format!("dest {written} is a folder"))
                    .with_hint("end it with a slash to fetch into it"));
            }
            true => base,
            false => base.join(inside(&run.name(execution.host))?).join(inside(&source)?),
        };
        let have = File::open(&dest).and_then(checksum).ok();
        let validate = flag("validate_checksum", true)?;
        args.extend(have.as_deref().map(|have| ("_have".into(), have.into())));
        let share = Share::new(run.host_mut(execution.host).haul.clone(), &dest);
        Ok(Download { dest, have, validate, incoming: None, received: Sha1::new(), share })
    }

    /// Fails only if the host sends too much. A fault of the controller's own is kept for the end, so that it
    /// fails the task and never the connection.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Err(error) = self.share.grow(bytes.len() as u64) {
            // The space is needed back at once.
            self.incoming = Some(Err(io::ErrorKind::StorageFull.into()));
            return Err(error);
        }
        self.received.update(bytes);
        let incoming = self.incoming.get_or_insert_with(|| start(&self.dest));
        if let Ok(Err(error)) = incoming.as_mut().map(|file| file.write_all(bytes)) {
            *incoming = Err(error);
        }
        Ok(())
    }

    pub fn finish(mut self, run: &Run, mut reply: Reply) -> Result<Reply> {
        let Some(remote) =
            reply.fields.get("checksum").filter(|_| reply.status == Status::Ok).map(Value::to_string)
        else {
            return Ok(reply);
        };
        reply.fields.insert("dest".into(), self.dest.display().to_string().into());
        if self.have.as_ref() == Some(&remote) {
            return Ok(reply);
        }
        let cannot =
            |error: io::Error| Error::invalid(format!("cannot write {}: {error}", self.dest.display()));
        let file = self.incoming.unwrap_or_else(|| start(&self.dest)).map_err(cannot)?;
        let received = hex::encode(self.received.finalize());
        if self.validate && received != remote {
            return Err(Error::invalid("checksum mismatch: the file changed while it was fetched"));
        }
        let replaced = self.dest.symlink_metadata().map_or(0, |old| old.len());
        file.persist(&self.dest).map_err(|error| cannot(error.error))?;
        // The rest stays in the haul.
        self.share.size = self.share.size.min(replaced);
        run.note_write();

        reply.fields.extend(
            dict! { "checksum" => received, "remote_checksum" => remote, "remote_md5sum" => Value::None },
        );
        Ok(Reply { changed: true, ..reply })
    }
}

fn start(dest: &Path) -> io::Result<NamedTempFile> {
    let folder = dest.parent().unwrap_or(dest);
    fs::create_dir_all(folder)?;
    let permissions = dest.metadata().map_or(fs::Permissions::from_mode(0o666), |old| old.permissions());
    tempfile::Builder::new().prefix(".aplomb-").permissions(permissions).tempfile_in(folder)
}

/// The path made relative. It may come from a host, so it must not climb out of the folder it is put under.
fn inside(path: &str) -> Result<PathBuf> {
    let normal = aplomb_pytext::path::normalize(path);
    let parts = Path::new(&normal).components().filter(|part| *part != Component::RootDir);
    if parts.clone().any(|part| part == Component::ParentDir) {
        return Err(Error::invalid(format!(
            "Detected directory traversal: `{path}` would be stored outside dest"
        )));
    }
    Ok(parts.collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn room() {
        for (taken, free, expected) in [(0, 900, 800), (800, 100, 0), (0, 100, 50), (30, 70, 20), (60, 40, 0)]
        {
            assert_eq!(super::room(taken, free, 1000), expected, "{taken} taken, {free} free");
        }
    }
}

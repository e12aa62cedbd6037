//! The controller's side of `fetch`. Only the task's own arguments decide where the file goes.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use aplomb_project::boolean;
use aplomb_template::{Dict, Error, Result, Value, dict};
use sha1::{Digest as _, Sha1};
use tempfile::NamedTempFile;

use crate::Status;
use crate::execution::{Execution, Reply};
use crate::run::Run;
use crate::sources::each_chunk;

pub struct Download {
    dest: PathBuf,
    /// The SHA-1 of what is at `dest` now.
    have: Option<String>,
    validate: bool,
    incoming: Option<io::Result<NamedTempFile>>,
    received: Sha1,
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
        Ok(Download { dest, have, validate, incoming: None, received: Sha1::new() })
    }

    /// A fault is kept for the end, so that it fails the task and not the connection.
    pub fn write(&mut self, bytes: &[u8]) {
        self.received.update(bytes);
        let incoming = self.incoming.get_or_insert_with(|| start(&self.dest));
        if let Ok(Err(error)) = incoming.as_mut().map(|file| file.write_all(bytes)) {
            *incoming = Err(error);
        }
    }

    pub fn finish(self, run: &Run, mut reply: Reply) -> Result<Reply> {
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
        file.persist(&self.dest).map_err(|error| cannot(error.error))?;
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

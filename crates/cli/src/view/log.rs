//! The file that `log_path` names.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

struct Log {
    file: BufWriter<File>,
    /// The process and the user, in Ansible's words.
    writer: String,
}

static LOG: Mutex<Option<Log>> = Mutex::new(None);

/// The log is given up at its first fault, which is returned.
fn with_log(write: impl FnOnce(&mut Log) -> io::Result<()>) -> io::Result<()> {
    let mut log = LOG.lock().unwrap_or_else(PoisonError::into_inner);
    log.as_mut().map_or(Ok(()), write).inspect_err(|_| *log = None)
}

/// A new log is private, since results may tell much about a host.
pub fn open(path: &Path, user: &str) -> io::Result<()> {
    let file = BufWriter::new(File::options().append(true).create(true).mode(0o600).open(path)?);
    let writer = format!("p={} u={user} n=aplomb", std::process::id());
    *LOG.lock().unwrap_or_else(PoisonError::into_inner) = Some(Log { file, writer });
    Ok(())
}

pub fn write(level: &str, lines: &str) -> io::Result<()> {
    with_log(|log| {
        let now = jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S%.3f").to_string().replace('.', ",");
        // One write for each line, so that the lines of two runs in one file stay whole.
        let mut lines = lines.lines().filter(|line| !line.is_empty());
        lines.try_for_each(|line| {
            log.file.write_all(format!("{now} {} {level}| {line}\n", log.writer).as_bytes())
        })
    })
}

pub fn flush() -> io::Result<()> {
    with_log(|log| log.file.flush())
}

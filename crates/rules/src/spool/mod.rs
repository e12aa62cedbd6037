//! What must outlive the process: the actions that are due, the events that wait, and every outcome.
//!
//! A spool is a folder of numbered files with one JSON object on each line. The newest file alone has all that is
//! live, since each begins with a copy of it. The others are kept for their outcomes.

mod outcome;
#[cfg(test)]
mod tests;

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aplomb_pytext::{numbered, whole};
use aplomb_template::{Dict, Error, Origin, Result, Value, dict, json};
use foldhash::HashMap;

pub use self::outcome::outcomes;
use crate::Outcome;

const FORMAT: u32 = 1;
/// How much a file takes, beyond what it began with, before the next is begun.
const FILE_BYTES: usize = 8 << 20;
const KEPT_FILES: usize = 4;
/// A listing holds the lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub struct Spool {
    folder: PathBuf,
    _lock: File,
    file: Arc<File>,
    /// What the file can still take.
    room: usize,
    buffer: String,
    live: HashMap<String, Dict>,
    /// Counts the changes to what is live, so that a caller can tell whether its own are safe.
    pub changes: u64,
}

/// What a file holds.
#[derive(Default)]
struct Contents {
    live: HashMap<String, Dict>,
    /// Up to the end of its last whole line.
    length: usize,
    damage: Vec<Error>,
}

impl Spool {
    /// Also gives the lines that could not be read.
    pub fn open(folder: &Path) -> Result<(Spool, Vec<Error>)> {
        let failed = |error| fault(folder, error);
        whole::make_private_folder(folder).map_err(failed)?;
        let lock = lock(folder)?;
        let newest = files(folder).map_err(failed)?.pop();
        let path = newest.map_or_else(|| begin_file(folder, &HashMap::default()).map(|(path, _)| path), Ok);
        let path = path.map_err(failed)?;
        let Contents { live, length, damage } = read(&path, &mut |_| ())?;
        let file = OpenOptions::new().append(true).open(&path).map_err(failed)?;
        file.set_len(length as u64).map_err(failed)?;
        let (folder, room) = (folder.to_owned(), FILE_BYTES.saturating_sub(length));
        Ok((
            Spool { folder, _lock: lock, file: file.into(), room, buffer: String::new(), live, changes: 0 },
            damage,
        ))
    }

    /// Oldest first.
    pub fn live(&self) -> Vec<(String, Dict)> {
        in_order(&self.live)
    }

    pub fn get(&self, key: &str) -> Option<&Dict> {
        self.live.get(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.live.contains_key(key)
    }

    /// Adds fields to an entry, which it makes if need be.
    pub fn set(&mut self, key: &str, fields: Dict) {
        self.changes += 1;
        self.buffer.push_str(&line(dict! { "key" => key, "set" => fields.clone() }));
        self.live.entry(key.to_owned()).or_default().extend(fields);
    }

    pub fn remove(&mut self, key: &str) {
        if self.live.remove(key).is_some() {
            self.changes += 1;
            self.buffer.push_str(&line(dict! { "key" => key, "drop" => true }));
        }
    }

    pub fn note(&mut self, outcome: &Outcome) {
        self.buffer.push_str(&line(dict! { "outcome" => outcome.to_dict() }));
    }

    /// From here on, what was added survives the process. Syncing the file that it gives makes it survive the machine.
    pub fn write(&mut self) -> Result<Arc<File>> {
        self.try_write().map(|()| self.file.clone()).map_err(|error| self.fault(error))
    }

    fn try_write(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.buffer);
        self.file.write_all(lines.as_bytes())?;
        self.room = self.room.saturating_sub(lines.len());
        if self.room == 0 {
            let (path, length) = begin_file(&self.folder, &self.live)?;
            self.file = OpenOptions::new().append(true).open(path)?.into();
            // Copying what is live never costs more than what was written since.
            self.room = FILE_BYTES.max(length);
        }
        Ok(())
    }

    pub fn fault(&self, error: io::Error) -> Error {
        fault(&self.folder, error)
    }
}

fn fault(folder: &Path, error: io::Error) -> Error {
    Error::invalid(format!("cannot use the spool {}: {error}", folder.display()))
        .with_hint("--spool names another folder")
}

fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

fn lock(folder: &Path) -> Result<File> {
    let lock = whole::lock(&folder.join("lock"), LOCK_PATIENCE).map_err(|error| fault(folder, error))?;
    lock.ok_or_else(|| {
        Error::invalid(format!("this rulebook is already running, with the spool {}", folder.display()))
            .with_hint("a second one needs a --spool of its own")
    })
}

fn number_of(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_suffix(".jsonl")?.parse().ok()
}

/// Oldest first.
fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| number_of(path).is_some());
    paths.sort_by_key(|path| number_of(path));
    Ok(paths)
}

fn begin_file(folder: &Path, live: &HashMap<String, Dict>) -> io::Result<(PathBuf, usize)> {
    let older = files(folder)?;
    let path =
        folder.join(format!("{:08}.jsonl", older.last().and_then(|last| number_of(last)).unwrap_or(0) + 1));
    let entries = in_order(live).into_iter().map(|(key, fields)| dict! { "key" => key, "set" => fields });
    let text: String = [dict! { "format" => FORMAT }].into_iter().chain(entries).map(line).collect();
    let draft = folder.join("draft");
    let mut file = private_file(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_data()?;
    fs::rename(&draft, &path)?;
    File::open(folder)?.sync_all()?;
    older.iter().rev().skip(KEPT_FILES - 1).try_for_each(fs::remove_file)?;
    Ok((path, text.len()))
}

fn in_order(live: &HashMap<String, Dict>) -> Vec<(String, Dict)> {
    let mut entries: Vec<_> = live.iter().map(|(key, fields)| (key.clone(), fields.clone())).collect();
    entries.sort_by_key(|(_, fields)| fields.get("serial").and_then(Value::as_int));
    entries
}

/// What JSON has no form for comes only from the rulebook's own values, and is then left out.
fn line(record: Dict) -> String {
    json::dump(&record.into(), &json::Options::default()).map(|text| text + "\n").unwrap_or_default()
}

fn read(path: &Path, each_outcome: &mut dyn FnMut(&Dict)) -> Result<Contents> {
    let failed = |error| fault(path, error);
    let mut reader = BufReader::new(File::open(path).map_err(failed)?);
    let (mut contents, mut bytes) = (Contents::default(), Vec::new());
    for number in 1.. {
        bytes.clear();
        contents.length += reader.read_until(b'\n', &mut bytes).map(|_| bytes.len()).map_err(failed)?;
        let record = str::from_utf8(&bytes).ok().and_then(|text| json::parse(text.strip_suffix('\n')?).ok());
        let field = |name: &str| record.as_ref()?.as_dict()?.get(name);
        let origin = || Origin { file: path.into(), line: number, column: 1 };
        match (field("key").and_then(Value::as_str), field("set").and_then(Value::as_dict), field("outcome"))
        {
            _ if number == 1 => check_format(field("format")).map_err(|error| error.at(&origin()))?,
            // A line without an end was never acknowledged.
            _ if !bytes.ends_with(b"\n") => break,
            (Some(key), Some(fields), _) => {
                contents.live.entry(key.to_owned()).or_default().extend(fields.clone())
            }
            (Some(key), None, _) => _ = contents.live.remove(key),
            (_, _, Some(Value::Dict(outcome))) => each_outcome(outcome),
            _ => contents.damage.push(Error::invalid(format!("{} is damaged, and is passed over", origin()))),
        }
    }
    contents.length -= bytes.len();
    Ok(contents)
}

fn check_format(format: Option<&Value>) -> Result<()> {
    match format.and_then(Value::as_int).and_then(|found| found.try_into().ok()) {
        Some(found) => numbered::require_format(found, FORMAT).map_err(|why| {
            Error::invalid(format!("this spool {why}")).with_hint("upgrade Aplomb, or name another --spool")
        }),
        None => Err(Error::invalid("this is not a file of a spool").with_hint("name another --spool")),
    }
}

pub fn text_of(fields: &Dict, key: &str) -> Option<String> {
    fields.get(key)?.as_str().map(String::from)
}

pub fn is_set(fields: &Dict, key: &str) -> bool {
    matches!(fields.get(key), Some(Value::Bool(true)))
}

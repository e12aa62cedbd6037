//! A file of checksummed frames that grows at its end, and is now and then replaced whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use aplomb_modules::host::files::folder_of;
use aplomb_protocol::Digest;

use crate::format::{Stored, bytes_of, value_of};
use crate::{Result, cannot};

const MAGIC: &str = "aplomb ledger ";
const FORMAT: u32 = 1;
/// A frame starts with its length, a check of that, and a check of its body.
const FRAME_HEAD: usize = 16;
const SECTOR: usize = 512;

pub struct Journal {
    path: PathBuf,
    writable: bool,
    file: Option<File>,
    /// The end of the last whole frame.
    end: u64,
    /// So much was on the disk before the file got its name, so none of it can be torn.
    sealed: u64,
}

/// What a journal has gained since it was last read.
pub struct News<T> {
    /// It was replaced, and these are all of its frames.
    pub afresh: bool,
    pub frames: Vec<T>,
}

impl Journal {
    pub fn at(path: PathBuf, writable: bool) -> Journal {
        Journal { path, writable, file: None, end: 0, sealed: 0 }
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// Whether replacing it by its sum would save enough.
    pub fn is_bloated(&self) -> bool {
        self.end - self.sealed > self.sealed / 4
    }

    /// One that is writable also loses its torn end, so only one process may do this at a time.
    pub fn read<T: Stored>(&mut self) -> Result<News<T>> {
        let on_disk = match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.file.is_none() => {
                return Ok(News { afresh: false, frames: Vec::new() });
            }
            found => found.map_err(cannot("read", &self.path))?,
        };
        let is_same = |file: &File| file.metadata().is_ok_and(|open| open.ino() == on_disk.ino());
        let afresh = !self.file.as_ref().is_some_and(is_same);
        if !afresh && on_disk.len() == self.end {
            return Ok(News { afresh, frames: Vec::new() });
        }
        let (file, start) = match self.file.take().filter(|_| !afresh) {
            Some(file) => (Ok(file), self.end),
            None => (File::options().read(true).write(self.writable).open(&self.path), 0),
        };
        let mut file = file.map_err(cannot("open", &self.path))?;
        let mut bytes = Vec::new();
        (file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut bytes)))
            .map_err(cannot("read", &self.path))?;
        let frames = self.parse(&bytes, start)?;
        if self.writable && self.end < start + bytes.len() as u64 {
            file.set_len(self.end).map_err(cannot("repair", &self.path))?;
        }
        self.file = Some(file);
        Ok(News { afresh, frames })
    }

    fn parse<T: Stored>(&mut self, bytes: &[u8], start: u64) -> Result<Vec<T>> {
        let mut at = if start == 0 { self.parse_header(bytes)? } else { 0 };
        let mut frames = Vec::new();
        loop {
            self.end = start + at as u64;
            match body_of(&bytes[at..]) {
                Ok(body) => {
                    frames.push(value_of(body).ok_or_else(|| self.damage())?);
                    at += FRAME_HEAD + body.len();
                }
                Err(length) if self.end >= self.sealed && is_torn(&bytes[at..], length, self.end) => {
                    return Ok(frames);
                }
                Err(_) => return Err(self.damage()),
            }
        }
    }

    /// Gives its length.
    fn parse_header(&mut self, bytes: &[u8]) -> Result<usize> {
        self.end = 0;
        let line = bytes.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        let number = str::from_utf8(line).ok().and_then(|line| line.strip_prefix(MAGIC)?.strip_suffix('\n'));
        match number.and_then(|number| number.parse::<u32>().ok()) {
            Some(FORMAT) => {}
            Some(newer) if newer > FORMAT => {
                return Err(format!(
                    "The ledger {} has format {newer}, and this version of Aplomb reads up to {FORMAT}. \
                     Use a newer version.",
                    self.path.display()
                ));
            }
            _ => return Err(self.damage()),
        }
        let sealed = body_of(&bytes[line.len()..]).ok().and_then(|body| body.try_into().ok());
        self.sealed = sealed.map(u64::from_le_bytes).ok_or_else(|| self.damage())?;
        Ok(line.len() + FRAME_HEAD + size_of::<u64>())
    }

    fn damage(&self) -> String {
        damaged(&self.path, &format!("is damaged at byte {}", self.end))
    }

    /// It survives this process, and a power cut only after [`Journal::sync`].
    pub fn append(&mut self, value: &impl Stored) -> Result<()> {
        let Some(file) = &self.file else { return self.replace(value) };
        let frame = frame(&bytes_of(value)).map_err(cannot("write", &self.path))?;
        if let Err(error) = file.write_all_at(&frame, self.end) {
            // Failing that, the next read finds a torn end.
            let _ = file.set_len(self.end);
            return Err(cannot("write", &self.path)(error));
        }
        self.end += frame.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.iter().try_for_each(File::sync_data).map_err(cannot("write", &self.path))
    }

    /// Makes `value` its only frame.
    pub fn replace(&mut self, value: &impl Stored) -> Result<()> {
        let staged = self.path.with_extension("new");
        self.replace_through(&staged, &bytes_of(value)).map_err(|error| {
            let _ = fs::remove_file(&staged);
            cannot("write", &self.path)(error)
        })
    }

    fn replace_through(&mut self, staged: &Path, body: &[u8]) -> io::Result<()> {
        let line = format!("{MAGIC}{FORMAT}\n");
        let length = (line.len() + 2 * FRAME_HEAD + size_of::<u64>() + body.len()) as u64;
        let mut options = File::options();
        let mut file = options.read(true).write(true).create(true).truncate(true).mode(0o600).open(staged)?;
        file.write_all(&[line.into_bytes(), frame(&length.to_le_bytes())?, frame(body)?].concat())?;
        file.sync_all()?;
        fs::rename(staged, &self.path)?;
        (self.file, self.end, self.sealed) = (Some(file), length, length);
        File::open(folder_of(&self.path))?.sync_all()
    }
}

/// `problem` follows the file's name.
pub fn damaged(path: &Path, problem: &str) -> String {
    format!(
        "The ledger {} {problem}. Restore {} from a backup, or move that folder away to start with no records.",
        path.display(),
        folder_of(path).display()
    )
}

fn check(bytes: &[u8]) -> [u8; 32] {
    Digest::of(bytes).0
}

pub fn frame(body: &[u8]) -> io::Result<Vec<u8>> {
    let length = u32::try_from(body.len()).map_err(|_| ErrorKind::FileTooLarge)?.to_le_bytes();
    Ok([&length, &check(&length)[..4], &check(body)[..8], body].concat())
}

/// The body of the frame that `bytes` start with, or else how far the faulty frame is known to reach.
fn body_of(bytes: &[u8]) -> std::result::Result<&[u8], usize> {
    let head = bytes.first_chunk::<FRAME_HEAD>().ok_or(FRAME_HEAD)?;
    let length =
        head.first_chunk::<4>().filter(|length| check(*length)[..4] == head[4..8]).ok_or(FRAME_HEAD)?;
    let end = FRAME_HEAD.saturating_add(u32::from_le_bytes(*length) as usize);
    bytes.get(FRAME_HEAD..end).filter(|body| check(body)[..8] == head[8..]).ok_or(end)
}

/// A killed writer leaves a frame that the file ends in. A power cut may also leave sectors of zeros.
fn is_torn(bytes: &[u8], length: usize, offset: u64) -> bool {
    let Some(frame) = bytes.get(..length) else { return true };
    let first = SECTOR - (offset % SECTOR as u64) as usize;
    let mut starts = [0].into_iter().chain((first..frame.len()).step_by(SECTOR));
    starts.any(|start| {
        let end = if start == 0 { first } else { start + SECTOR };
        bytes[start..end.min(bytes.len())].iter().all(|byte| *byte == 0)
    })
}

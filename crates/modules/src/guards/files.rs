//! `files`, with `identical`, `never`, `contains` and `fresh`.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use aplomb_protocol::Digest;
use aplomb_protocol::guard::{Files, Observation, Seen};
use aplomb_pytext::wildcard::has_wildcard;
use aplomb_pytext::{Flags, Regex};

use super::glob::{self, Found};
use super::{cause, freshness};
use crate::{Failure, Host, Result};

const MAX_LINE_BYTES: u64 = 16 << 20;
const BUFFER_BYTES: usize = 64 << 10;

struct Examiner<'a> {
    files: &'a Files,
    never: Vec<Regex>,
    contains: Vec<Regex>,
}

pub fn observe(files: &Files, folder: Option<&str>, host: &mut Host) -> Result<Vec<Observation>> {
    let compile = |texts: &[String]| -> Result<Vec<Regex>> {
        texts.iter().map(|text| Ok(Regex::cached(text, Flags::NONE)?)).collect()
    };
    let examiner = Examiner { files, never: compile(&files.never)?, contains: compile(&files.contains)? };
    let mut observations = Vec::new();
    for (index, pattern) in files.patterns.iter().enumerate() {
        let start = if pattern.starts_with('/') { Some("/") } else { folder };
        let start = start.ok_or_else(|| Failure::new(format!("{pattern} is not an absolute path")))?;
        let found = glob::find(Path::new(start), pattern, host)?;
        if found.files.is_empty() && found.closed.is_empty() {
            let how = if has_wildcard(pattern) { "matches no file" } else { "does not exist" };
            observations.push(Seen::Gone(how.into()).at(pattern));
        }
        observations
            .extend(found.closed.iter().map(|(path, error)| unreadable(error).at(path.to_string_lossy())));
        observations.extend(examiner.of_pattern(index, &found, host));
    }
    Ok(observations)
}

fn unreadable(error: &io::Error) -> Seen {
    Seen::Unreadable(format!("cannot be read: {}", cause(error)))
}

impl Examiner<'_> {
    fn of_pattern(&self, index: usize, found: &Found, host: &mut Host) -> Vec<Observation> {
        let mut observations = Vec::new();
        // A newer one may be in a folder that is closed.
        let newest = found.files.iter().max_by_key(|(_, metadata)| metadata.mtime());
        if let (Some((path, metadata)), Some(limit), []) = (newest, self.files.fresh, &found.closed[..]) {
            let happened =
                if *path == found.stem { "last changed" } else { "is the newest, and last changed" };
            observations.push(freshness(happened, metadata.mtime(), limit).at(path.to_string_lossy()));
        }
        for (path, metadata) in &found.files {
            // The same on each host, whatever its variables made of the pattern's start.
            let key = format!("{index}/{}", path.strip_prefix(&found.stem).unwrap_or(path).display());
            let seen =
                self.of_file(path, metadata, key, host).unwrap_or_else(|error| vec![unreadable(&error)]);
            observations.extend(seen.into_iter().map(|seen| seen.at(path.to_string_lossy())));
        }
        observations
    }

    fn of_file(
        &self,
        path: &Path,
        metadata: &Metadata,
        key: String,
        host: &mut Host,
    ) -> io::Result<Vec<Seen>> {
        let has_lines = !self.never.is_empty() || !self.contains.is_empty();
        if !metadata.is_file() && (has_lines || self.files.identical) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut seen = vec![if has_lines { self.of_lines(Timed::open(path, host)?)? } else { Seen::Holds }];
        if self.files.identical {
            seen.push(Seen::Content { key, digest: Digest::of_reader(Timed::open(path, host)?)? });
        }
        Ok(seen)
    }

    fn of_lines(&self, file: impl Read) -> io::Result<Seen> {
        let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
        let (mut missing, mut bytes): (Vec<&Regex>, _) = (self.contains.iter().collect(), Vec::new());
        for number in 1_u64.. {
            bytes.clear();
            let is_settled = missing.is_empty() && self.never.is_empty();
            if is_settled || file.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            if bytes.len() as u64 > MAX_LINE_BYTES {
                return Err(io::Error::other(format!(
                    "line {number} is longer than {} MiB",
                    MAX_LINE_BYTES >> 20
                )));
            }
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\n', '\r']);
            let is_in_line = |expression: &Regex| expression.is_match(line).map_err(io::Error::other);
            for expression in &self.never {
                if is_in_line(expression)? {
                    return Ok(Seen::Violates(format!("matches `never` on line {number}")));
                }
            }
            for index in (0..missing.len()).rev() {
                if is_in_line(missing[index])? {
                    missing.remove(index);
                }
            }
        }
        let lacks = |expression: &&Regex| {
            Seen::Violates(format!("has no line that matches `{}`", expression.as_str()))
        };
        Ok(missing.first().map_or(Seen::Holds, lacks))
    }
}

/// A file that can be read until the probe's time is up.
struct Timed<'a, 'h>(File, &'a mut Host<'h>);

impl<'a, 'h> Timed<'a, 'h> {
    fn open(path: &Path, host: &'a mut Host<'h>) -> io::Result<Self> {
        host.progress()?;
        Ok(Timed(File::open(path)?, host))
    }
}

impl Read for Timed<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.progress()?;
        self.0.read(buffer)
    }
}

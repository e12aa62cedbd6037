//! What has happened, as a line of the event file and as an entry of the journal.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde_json::{Map, Value};

use crate::finding::Finding;
use crate::store::{FORMAT, PRIVATE};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_MESSAGE_CHARS: usize = 2000;

pub struct Event {
    pub name: &'static str,
    pub message: String,
    pub is_bad: bool,
    fields: Vec<(&'static str, String)>,
}

impl Event {
    pub fn new(name: &'static str, is_bad: bool, message: impl AsRef<str>) -> Event {
        Event {
            name,
            is_bad,
            message: message.as_ref().chars().take(MAX_MESSAGE_CHARS).collect(),
            fields: Vec::new(),
        }
    }

    pub fn with<'a>(mut self, name: &'static str, value: impl Into<Option<&'a str>>) -> Event {
        self.fields.extend(value.into().map(|value| (name, value.to_owned())));
        self
    }

    pub fn about(self, finding: &Finding) -> Event {
        self.with("kind", &*finding.kind)
            .with("reason", &*finding.reason)
            .with("resource", finding.resource.as_deref())
            .with("source", finding.source.as_deref())
            .with("guard", finding.guard.as_deref())
    }

    pub fn to_json(&self, host: &str) -> Map<String, Value> {
        let time = format!("{:.6}", jiff::Timestamp::now());
        let first = [("time", &*time), ("host", host), ("event", self.name), ("message", &self.message)];
        let texts = first.into_iter().chain(self.fields.iter().map(|(name, value)| (*name, &**value)));
        let fields = texts.map(|(name, value)| (name.to_owned(), value.into()));
        [("format".to_owned(), FORMAT.into())].into_iter().chain(fields).collect()
    }

    /// In journald's native protocol. Every value comes with its length, so no text can pass for a field.
    pub fn to_journal(&self) -> Vec<u8> {
        let priority = if self.is_bad { "4" } else { "6" };
        let standard =
            [("MESSAGE", &*self.message), ("PRIORITY", priority), ("SYSLOG_IDENTIFIER", "aplomb-agent")];
        let own = [("event", self.name)]
            .into_iter()
            .chain(self.fields.iter().map(|(name, value)| (*name, &**value)));
        let own = own.map(|(name, value)| (format!("APLOMB_{}", name.to_uppercase()), value));
        let mut entry = Vec::new();
        for (name, value) in standard.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(own) {
            entry.extend(
                [name.as_bytes(), b"\n", &(value.len() as u64).to_le_bytes(), value.as_bytes(), b"\n"]
                    .concat(),
            );
        }
        entry
    }

    /// The file is opened for each, so that it can be removed or rotated from outside.
    pub fn append_to(&self, path: &Path, host: &str) -> io::Result<()> {
        if path.metadata().is_ok_and(|found| found.len() >= MAX_FILE_BYTES) {
            std::fs::rename(path, path.with_added_extension("1"))?;
        }
        let mut line = serde_json::to_vec(&self.to_json(host))?;
        line.push(b'\n');
        File::options().append(true).create(true).mode(PRIVATE).open(path)?.write_all(&line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_capped() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("events.jsonl");
        File::create(&path).unwrap().set_len(MAX_FILE_BYTES).unwrap();
        Event::new("agent", false, "a\nb")
            .with("result", "started")
            .with("none", None)
            .append_to(&path, "h")
            .unwrap();
        let line: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let keys: Vec<&String> = line.as_object().unwrap().keys().collect();
        assert_eq!(keys, ["format", "time", "host", "event", "message", "result"]);
        assert_eq!(scratch.path().join("events.jsonl.1").metadata().unwrap().len(), MAX_FILE_BYTES);
    }
}

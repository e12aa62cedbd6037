//! Runs the file modules in a scratch folder, or plans an edit without one.

use std::fs;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Blob, Data, Digest, Fields, Outcome, Payload, Request, SourceFile};

use super::Document;
use crate::change::file::{Content, FileAction};
use crate::host::testing::{Listener, with_host};
use crate::params::Params;
use crate::{Change, Controller, Host, Module};

/// `name=value` words, in which `·` is a space.
pub fn arguments(words: &str) -> Fields {
    let pairs = words.split(' ').filter_map(|word| word.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.replace('·', " ").into())).collect()
}

/// The text that the module would leave in a file with `text`, and its `msg`.
pub fn edit<M: Module<State = Document>>(text: &str, words: &str) -> (String, String) {
    let fields = arguments(&format!("path=/file {words}"));
    let args = with_host(&Request::default(), |host| M::Args::parse(&fields, host)).0.unwrap();
    let plan = match M::plan(&args, &Document::holding(text)) {
        Ok(plan) => plan,
        Err(failure) => return (text.to_owned(), failure.message),
    };
    let written = plan.changes.iter().find_map(|change| match change {
        Change::File(change) => match &change.action {
            FileAction::Write(write) => Some(&write.content),
            _ => None,
        },
        _ => None,
    });
    let text = match written {
        Some(Content::Bytes(bytes)) => String::from_utf8(bytes.clone()).unwrap(),
        _ => text.to_owned(),
    };
    (text, plan.fields["msg"].as_str().unwrap().to_owned())
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// A folder in which the shell has run `script`.
    pub fn after(script: &str) -> Scratch {
        let folder = tempfile::tempdir().unwrap();
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", script]).current_dir(&folder).status().unwrap().success(), "{script}");
        Scratch(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `@` in `words` is the folder.
    pub fn request(&self, module: &str, words: &str) -> Request {
        let args = arguments(&words.replace('@', self.0.path().to_str().unwrap()));
        Request { module: module.to_owned(), args, detailed: true, ..Request::default() }
    }

    pub fn run(&self, module: &str, words: &str) -> Outcome {
        execute(&self.request(module, words), &mut Listener::default())
    }

    pub fn copy_request(&self, content: &str, words: &str) -> Request {
        let blob = Blob { digest: Digest::of(content.as_bytes()), sha1: [0; 20], size: content.len() as u64 };
        Request {
            payload: Payload::File(SourceFile { name: None, blob, mode: None }),
            ..self.request("copy", words)
        }
    }

    pub fn copy(&self, content: &str, words: &str) -> Outcome {
        execute(
            &self.copy_request(content, words),
            &mut Listener { content: content.into(), ..Listener::default() },
        )
    }

    /// Every path below it, sorted, with `=` and its content for a file.
    pub fn listing(&self) -> String {
        let mut lines = Vec::new();
        let mut paths = vec![self.0.path().to_owned()];
        while let Some(folder) = paths.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let (path, kind) = (entry.path(), entry.file_type().unwrap());
                let name = path.strip_prefix(self.0.path()).map(Path::display).unwrap().to_string();
                let content = kind.is_file().then(|| format!("={}", fs::read(&path).unwrap().escape_ascii()));
                lines.push(name + &content.unwrap_or_default());
                paths.extend(kind.is_dir().then_some(path));
            }
        }
        lines.sort();
        lines.join(" ")
    }
}

pub fn execute(request: &Request, controller: &mut dyn Controller) -> Outcome {
    crate::find(&request.module).unwrap().execute(request, &mut Host::new(controller))
}

pub fn message(outcome: &Outcome) -> &str {
    outcome.fields.get("msg").and_then(Data::as_str).unwrap_or_default()
}

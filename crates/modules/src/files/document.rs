//! A text file under edit: all that `lineinfile`, `blockinfile` and `replace` have in common.

use std::borrow::Cow;
use std::path::PathBuf;

use aplomb_protocol::{Data, Digest, Fields, State, fields};
use aplomb_pytext::Encoding;
use rustix::process::{getegid, geteuid};

use super::{Attributes, Node, WriteArgs, make_folders, missing_folders, passage};
use crate::change::Effect;
use crate::change::file::{Content, FileChange};
use crate::host::files::{Kind, Stat, folder_of, umask};
use crate::host::snapshot::state_from;
use crate::params::{FromData, text_of};
use crate::{Claims, Failure, Host, Plan, Result, choices, params};

const ATTRIBUTES_CHANGED: &str = "ownership, perms or SE linux context changed";

params! {
    pub struct EditArgs {
        /// The file to edit. If it is a link, the file behind it is edited.
        path ["dest", "destfile", "name"]: PathBuf,
        /// The file's character encoding. With `utf-8`, bytes that are not UTF-8 stay as they are.
        encoding: Encoding = "utf-8",
    }
    .. write: WriteArgs
}

choices! {
    pub enum Presence { Absent = "absent", Present = "present" }
}

impl FromData for Encoding {
    const KIND: &'static str = "string";

    fn from_data(data: &Data, _: &mut Host) -> std::result::Result<Encoding, String> {
        Encoding::named(&text_of(data)).map_err(|error| format!("is wrong: {error}"))
    }
}

/// What a task wants of its part of a file.
pub enum Passage<'a> {
    Absent,
    Lines(&'a str),
    /// A replacement, which need not stand in the file as it is written.
    Pattern(&'a str),
}

impl Passage<'_> {
    pub fn or_absent(self, wanted: Presence) -> Self {
        if wanted == Presence::Present { self } else { Passage::Absent }
    }

    pub fn wants(self) -> State {
        let mut wants = match self {
            Passage::Absent => state_from([("state", "absent")]),
            Passage::Lines(text) => state_from(passage::properties(text)),
            Passage::Pattern(text) => state_from([("text", Digest::of(text.as_bytes()).to_string())]),
        };
        wants.entry("state".to_owned()).or_insert_with(|| "present".to_owned());
        wants
    }
}

#[derive(Debug, Default)]
pub struct Document {
    /// Empty if there is no such file.
    pub text: String,
    /// Of the file itself.
    path: PathBuf,
    node: Option<Node>,
    /// The link that leads to it. As in Ansible, it and not the file gets the attributes.
    link: Option<Node>,
    missing_folders: Vec<PathBuf>,
    attributes: Attributes,
}

impl Document {
    pub fn observe(args: &EditArgs, host: &mut Host) -> Result<Document> {
        let attributes = args.write.file.resolve(&args.path, host)?;
        let mut document = Document { path: args.path.clone(), attributes, ..Document::default() };
        document.node = document.attributes.observe(&args.path, host)?;
        if document.node.as_ref().is_some_and(|node| node.stat.kind == Kind::Link) {
            document.path = host.real_path(&args.path)?;
            document.link = std::mem::replace(&mut document.node, host.stat(&document.path)?.map(Node::from));
        }
        match document.node.as_ref().map(|node| node.stat.kind) {
            None => document.missing_folders = missing_folders(folder_of(&document.path), host)?,
            Some(Kind::File) => {
                let text = args.encoding.decode(host.read(&document.path)?);
                document.text = text.map_err(Failure::cannot("decode", &args.path))?;
            }
            Some(_) if document.is_null() => {}
            Some(kind) => {
                let message = format!("Path {} is a {} !", args.path.display(), kind.as_str());
                return Err(Failure::new(message).with("rc", 256));
            }
        }
        Ok(document)
    }

    /// It reads as empty, and logs and masked units are often links to it.
    fn is_null(&self) -> bool {
        self.path.as_os_str() == "/dev/null"
    }

    pub fn exists(&self) -> bool {
        self.node.is_some()
    }

    /// `noun` starts the message.
    pub fn require(&self, noun: &str, args: &EditArgs) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        Err(Failure::lacking(format!("{noun} {} does not exist !", args.path.display())).with("rc", 257))
    }

    /// Runs `edit`, which gives the new text if there is one. A file whose lines all end in CRLF is edited
    /// as if they ended in LF and keeps its endings, unless the task's own `texts` speak of CR.
    pub fn edit_lines<'a, T>(
        &self,
        texts: impl IntoIterator<Item = Option<&'a String>>,
        edit: impl FnOnce(&str) -> Result<Option<(String, T)>>,
    ) -> Result<Option<(String, T)>> {
        let names_cr =
            |text: &String| ["\r", r"\r", r"\x0d", r"\x0D", r"\015"].iter().any(|cr| text.contains(cr));
        let mut endings =
            self.text.match_indices('\n').map(|(at, _)| self.text[..at].ends_with('\r')).peekable();
        let is_crlf = endings.peek().is_some() && endings.all(|is_crlf| is_crlf);
        if !is_crlf || texts.into_iter().flatten().any(names_cr) {
            return edit(&self.text);
        }
        Ok(edit(&self.text.replace("\r\n", "\n"))?.map(|(text, note)| (text.replace('\n', "\r\n"), note)))
    }

    /// `edit` is the new text and what `msg` says of it. Without one, only the attributes are seen to.
    pub fn plan(&self, args: &EditArgs, edit: Option<(String, impl Into<String>)>) -> Result<Plan> {
        let adjustment = self.link.as_ref().or(self.node.as_ref());
        let adjustment = adjustment.and_then(|node| FileChange::adjust(&args.path, node, &self.attributes));
        let mut said = Vec::from_iter(adjustment.is_some().then(|| ATTRIBUTES_CHANGED.to_owned()));
        let mut changes = Vec::new();
        let mut adjusts = true;
        if let Some((text, message)) = edit {
            if self.is_null() {
                return Err(Failure::new(format!("Cannot write {}: it is /dev/null", args.path.display())));
            }
            said.insert(0, message.into());
            let bytes = args.encoding.encode(&text).map(Cow::into_owned);
            let content = Content::Bytes(bytes.map_err(Failure::cannot("encode", &args.path))?);
            let mut write =
                FileChange::new(&self.path, self.node.clone(), args.write.write(content, &args.path, true)?);
            if self.link.is_none() {
                (write.attributes, adjusts) = (self.attributes.clone(), false);
            }
            changes = make_folders(&self.missing_folders, &Attributes::default());
            changes.push(write.into());
        }
        changes.extend(adjustment.filter(|_| adjusts).map(Into::into));
        Ok(Plan {
            changes,
            fields: fields! { "msg" => said.join(" and ") },
            warnings: self.attributes.warnings(),
        })
    }

    /// Claims the task's own text, and the file for the attributes that are given.
    pub fn claim(&self, args: &EditArgs, tag: &str, passage: Passage, claims: &mut Claims) {
        claims.line(&self.path, tag, passage.wants());
        let attributes = self.attributes.wants(if self.link.is_some() { Kind::Link } else { Kind::File });
        if !attributes.is_empty() {
            claims.file(&args.path, attributes);
        }
    }

    /// Of a file that it has created, Ansible's `msg` tells whether the attributes are other than a new file's.
    pub fn complete_message(&self, effects: &[Effect], result: &mut Fields) {
        if self.exists() || self.link.is_some() || effects.is_empty() {
            return;
        }
        let fresh = Stat {
            mode: 0o666 & !umask(),
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            ..Stat::default()
        };
        if let Some(Data::Str(message)) = result.get_mut("msg")
            && !self.attributes.are_met_by(&fresh.into())
        {
            *message = format!("{message} and {ATTRIBUTES_CHANGED}");
        }
    }
}

#[cfg(test)]
impl Document {
    pub fn holding(text: &str) -> Document {
        Document { text: text.to_owned(), node: Some(Node::default()), ..Document::default() }
    }
}

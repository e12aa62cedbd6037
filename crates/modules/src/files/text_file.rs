//! A file of entries that a module keeps some of: a crontab, `fstab`, `authorized_keys`.

use std::path::{Path, PathBuf};

use aplomb_pytext::Encoding;

use super::{Attributes, Node, Passage, make_folders, missing_folders};
use crate::change::file::{Content, FileChange, Write};
use crate::host::files::{Kind, folder_of};
use crate::{Change, Claims, Failure, Host, Result};

const UTF_8: Encoding = Encoding::Utf8 { marked: false };

#[derive(Clone, Debug, Default)]
pub struct TextFile {
    /// Where it is written.
    pub path: PathBuf,
    pub node: Option<Node>,
    /// With LF for CRLF. Empty if there is no such file.
    pub text: String,
    pub missing_folders: Vec<PathBuf>,
    /// Keep the old content beside it when it is replaced.
    pub backup: bool,
    pub unsafe_writes: bool,
}

impl TextFile {
    /// If `path` is a link, the file behind it.
    pub fn open(path: &Path, host: &mut Host) -> Result<TextFile> {
        TextFile::open_with(path, true, &Attributes::default(), host)
    }

    /// Without `follow`, a link is read through and then replaced. It is observed closely enough for `attributes`.
    pub fn open_with(
        path: &Path,
        follow: bool,
        attributes: &Attributes,
        host: &mut Host,
    ) -> Result<TextFile> {
        let mut file = TextFile { path: path.to_owned(), ..TextFile::default() };
        file.node = attributes.observe(path, host)?;
        let mut kind = file.node.as_ref().map(|node| node.stat.kind);
        if kind == Some(Kind::Link) {
            kind = host.stat(path)?.map(|stat| stat.kind);
            if follow {
                file.path = host.real_path(path)?;
                file.node = attributes.observe(&file.path, host)?;
            }
        }
        match kind {
            None => file.missing_folders = missing_folders(folder_of(&file.path), host)?,
            Some(Kind::File) => file.text = text_from(host.read(path)?),
            Some(kind) => return Err(Failure::cannot("edit", path)(format!("it is a {}", kind.as_str()))),
        }
        Ok(file)
    }

    /// Fails to apply if the folder is missing.
    pub fn write(&self, text: &str) -> FileChange {
        let write = Write {
            content: Content::Bytes(bytes_from(text)),
            validator: None,
            backup: self.backup.then(|| self.path.clone()),
            unsafe_writes: self.unsafe_writes,
        };
        FileChange::new(&self.path, self.node.clone(), write)
    }

    pub fn write_with_folders(&self, text: &str, attributes: &Attributes) -> Vec<Change> {
        let mut changes = make_folders(&self.missing_folders, &Attributes::default());
        changes.push(self.write(text).with(attributes.clone()).into());
        changes
    }

    pub fn claim(&self, tag: &str, passage: Passage, claims: &mut Claims) {
        claims.line(&self.path, tag, passage.wants());
    }
}

/// Bytes that are not UTF-8 come back from [`bytes_from`] as they were.
pub fn text_from(bytes: Vec<u8>) -> String {
    let text = UTF_8.decode(bytes).expect("UTF-8 takes any bytes");
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text }
}

pub fn bytes_from(text: &str) -> Vec<u8> {
    UTF_8.encode(text).expect("UTF-8 takes any text").into_owned()
}

/// Each with a line end.
pub fn join_lines<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> String {
    lines.into_iter().fold(String::new(), |text, line| text + line.as_ref() + "\n")
}

/// For a parameter that becomes part of one line.
pub fn one_line(name: &str, value: &str) -> Result<()> {
    if value.contains(['\n', '\r']) {
        return Err(Failure::new(format!("value of {name} must not have a line break")));
    }
    Ok(())
}

#[cfg(test)]
impl TextFile {
    pub fn holding(path: &str, text: &str) -> TextFile {
        TextFile { path: path.into(), node: Some(Node::default()), text: text.into(), ..TextFile::default() }
    }
}

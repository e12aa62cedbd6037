//! The formats of SOPS files, and clear content in each.

mod dotenv;
mod json;
mod read_yaml;
mod scalar;
mod write_yaml;

use std::path::Path;

use super::tree::{Item, Kind, Node};
use crate::KeyPath;
use crate::fault::{Fault, Result};

pub(crate) use write_yaml::key as yaml_key;

const METADATA: &str = "sops";
const DATA: &str = "data";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    /// Only the `sops` program reads it. Here its clear text is bytes without structure.
    Ini,
    Binary,
}

impl Format {
    const ALL: [Format; 5] = [Format::Yaml, Format::Json, Format::Dotenv, Format::Ini, Format::Binary];

    pub fn name(self) -> &'static str {
        match self {
            Format::Yaml => "yaml",
            Format::Json => "json",
            Format::Dotenv => "dotenv",
            Format::Ini => "ini",
            Format::Binary => "binary",
        }
    }

    pub fn named(name: &str) -> Option<Format> {
        Format::ALL.into_iter().find(|format| format.name() == name)
    }

    /// By the end of its name.
    pub fn of_path(path: &Path) -> Format {
        match path.to_string_lossy().rsplit_once('.').map(|(_, extension)| extension) {
            Some("yaml" | "yml") => Format::Yaml,
            Some("json") => Format::Json,
            Some("env") => Format::Dotenv,
            Some("ini") => Format::Ini,
            _ => Format::Binary,
        }
    }

    /// The format of a file that looks sealed by SOPS, whatever its name. It may still be damaged.
    pub fn of_sealed(path: &Path, bytes: &[u8]) -> Option<Format> {
        let text = decode(bytes).ok().filter(|text| text.contains(super::cipher::PREFIX))?;
        let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
        if text.trim_start().starts_with('{') && text.contains("\"sops\"") {
            let named = Format::of_path(path);
            let is_data = text.trim_start()[1..].trim_start().starts_with("\"data\"");
            return Some(if named == Format::Binary && is_data { named } else { Format::Json });
        }
        let signs = [("sops:", Format::Yaml), ("sops_mac=", Format::Dotenv), ("[sops]", Format::Ini)];
        signs.into_iter().find(|(start, _)| has_line(start)).map(|(_, format)| format)
    }
}

/// The documents of a file, each a mapping. Only YAML has several.
#[derive(Clone)]
pub struct Content {
    pub format: Format,
    pub(super) documents: Vec<Node>,
}

impl Content {
    pub fn empty(format: Format) -> Content {
        Content { format, documents: vec![Node::Map(Vec::new())] }
    }

    /// Reads clear text.
    pub fn parse(format: Format, bytes: &[u8]) -> Result<Content> {
        let documents = match format {
            Format::Binary | Format::Ini => vec![Node::map([(DATA, Node::text(bytes))])],
            Format::Yaml => read_yaml::documents(decode(bytes)?, false)?,
            Format::Json => json::read(decode(bytes)?)?,
            Format::Dotenv => vec![dotenv::read(decode(bytes)?)?],
        };
        Ok(if documents.is_empty() { Content::empty(format) } else { Content { format, documents } })
    }

    /// Reads a sealed file: its values as they stand, and its metadata.
    pub(super) fn parse_sealed(format: Format, bytes: &[u8]) -> Result<(Content, Node)> {
        let written_as = if format == Format::Binary { Format::Json } else { format };
        let mut content = Content { format, ..Content::parse(written_as, bytes)? };
        let metadata: Vec<_> =
            content.documents.iter_mut().map(|document| take_metadata(document, format)).collect();
        let metadata = metadata.into_iter().next().flatten().filter(|metadata| metadata.get("mac").is_some());
        Ok((content, metadata.ok_or_else(|| Fault::new("it has no SOPS metadata"))?))
    }

    /// The clear text, as `sops decrypt` gives it.
    pub fn render(&self) -> Result<Vec<u8>> {
        self.render_as(self.format)
    }

    pub fn render_as(&self, format: Format) -> Result<Vec<u8>> {
        let first = &self.documents[0];
        Ok(match format {
            Format::Yaml => write_yaml::documents(&self.documents, true).into(),
            _ if self.documents.len() > 1 => {
                return Err(Fault::new(format!("several documents cannot be written as {}", format.name())));
            }
            Format::Json => json::write(first)?.into(),
            Format::Dotenv => dotenv::write(first)?.into(),
            Format::Ini if self.format != format => return Err(Fault::new("only INI can be written as INI")),
            Format::Binary | Format::Ini => match first.get(DATA) {
                Some(Node::Scalar(_, bytes)) => bytes.clone(),
                _ => return Err(Fault::new("it has no `data` to give as binary")),
            },
        })
    }

    /// YAML with each value on one line, so that lines have the numbers that they have in a sealed YAML file.
    pub fn render_for_loading(&self) -> String {
        write_yaml::documents(&self.documents, false)
    }

    pub(super) fn render_sealed(mut self, metadata: &Node) -> Result<Vec<u8>> {
        for document in &mut self.documents {
            let Node::Map(items) = document else { continue };
            match self.format {
                Format::Dotenv => dotenv::flatten(metadata, items),
                _ => items.push(Item::Entry(METADATA.to_owned(), metadata.clone())),
            }
        }
        self.render_as(if self.format == Format::Binary { Format::Json } else { self.format })
    }

    /// One part: a scalar as it is, and anything else in `format`.
    pub fn extract(&self, path: &KeyPath, format: Format) -> Result<Vec<u8>> {
        match self.documents[0].find(path).ok_or_else(|| Fault::new(format!("it has no `{path}`")))? {
            Node::Scalar(Kind::Str, bytes) => Ok(bytes.clone()),
            part => Content { format, documents: vec![part.clone()] }.render(),
        }
    }

    pub fn set(&mut self, path: &KeyPath, value: &str) -> Result<()> {
        let document = match (self.format, &mut self.documents[..]) {
            (Format::Binary | Format::Ini, _) => {
                return Err(Fault::new(format!(
                    "single keys cannot be set in the {} format",
                    self.format.name()
                ))
                .with_hint("`aplomb secret edit` and `aplomb secret seal` write a whole file"));
            }
            (_, [document]) => document,
            _ => return Err(Fault::new("it holds several documents").with_hint("use `aplomb secret edit`")),
        };
        document.set(path, Node::text(value))?;
        self.render().map(drop)
    }

    /// Takes over clear text that was made from this content's.
    pub fn revised(&self, bytes: &[u8]) -> Result<Content> {
        let mut new = Content::parse(self.format, bytes)?;
        if self.format == Format::Dotenv {
            dotenv::restore_unchanged(&self.documents[0], &mut new.documents[0]);
        }
        Ok(new)
    }

    /// As Ansible's collection reads it, with no blanks at the end of the text. A final block loses its line end.
    pub fn trimmed(&self) -> Content {
        let text = self.render().ok().filter(|_| self.format == Format::Yaml);
        text.and_then(|text| Content::parse(self.format, text.trim_ascii_end()).ok())
            .unwrap_or_else(|| self.clone())
    }

    /// The names and values of a flat file.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.documents[0].entries().filter_map(|(name, node)| Some((name, node.as_str()?)))
    }

    /// Every value that is text.
    pub fn texts(&self) -> Vec<&str> {
        let (mut texts, mut waiting) = (Vec::new(), Vec::from_iter(&self.documents));
        while let Some(node) = waiting.pop() {
            texts.extend(node.as_str().filter(|_| matches!(node, Node::Scalar(Kind::Str, _))));
            waiting.extend(node.entries().map(|(_, child)| child));
        }
        texts
    }

    pub fn is_empty(&self) -> bool {
        !self.documents.iter().any(|document| document.any_scalar(&|bytes| !bytes.trim_ascii().is_empty()))
    }

    /// The same values in the same order, and the same comments. Layout does not count.
    pub fn agrees_with(&self, other: &Content) -> bool {
        self.essence() == other.essence()
    }

    fn essence(&self) -> (Vec<Node>, Vec<&str>) {
        let mut comments = Vec::new();
        let values = self.documents.iter().map(|document| document.essence(&mut comments)).collect();
        comments.sort_unstable();
        (values, comments)
    }

    pub(super) fn has_reserved_key(&self) -> bool {
        let mut keys = self.documents.iter().flat_map(Node::entries).map(|(key, _)| key);
        keys.any(|key| is_reserved(key, self.format))
    }
}

fn is_reserved(key: &str, format: Format) -> bool {
    if format == Format::Dotenv { key.starts_with(dotenv::METADATA_PREFIX) } else { key == METADATA }
}

fn take_metadata(document: &mut Node, format: Format) -> Option<Node> {
    let Node::Map(items) = document else { return None };
    let is_metadata = |item: &mut Item| matches!(item, Item::Entry(key, _) if is_reserved(key, format));
    let taken = Node::Map(items.extract_if(.., is_metadata).collect());
    if format == Format::Dotenv { dotenv::unflatten(&taken) } else { taken.get(METADATA).cloned() }
}

fn decode(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}')).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        Fault::new("the text is not UTF-8").at(line).with_hint("save it as UTF-8")
    })
}

//! Inventories in Ansible's INI format.

use std::path::Path;
use std::sync::Arc;

use aplomb_pytext::shell;
use aplomb_template::{Dict, Error, ErrorKind, Origin, Result, Text, Value};
use indexmap::IndexMap;

use super::{GroupId, Inventory, literal};
use crate::{Loader, files};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Children,
    Vars,
}

/// A group that was named before any section of hosts or children declared it.
struct Undeclared {
    origin: Origin,
    parents: Vec<GroupId>,
}

struct Parser<'a> {
    inventory: &'a mut Inventory,
    source: &'a Arc<Dict>,
    /// Present if the file came out of a vault.
    concealer: Option<&'a Loader>,
    group: GroupId,
    section: Section,
    undeclared: IndexMap<Text, Option<Undeclared>>,
}

pub(super) fn read(
    bytes: &[u8],
    file: &Arc<Path>,
    source: &Arc<Dict>,
    concealer: Option<&Loader>,
    inventory: &mut Inventory,
) -> Result<()> {
    let (group, section) = (GroupId::UNGROUPED, Section::Hosts);
    let mut parser = Parser { inventory, source, concealer, group, section, undeclared: IndexMap::new() };
    for line in files::ini_lines(bytes, file) {
        let (line, origin) = line?;
        parser.line(line.trim_start(), &origin).map_err(|error| error.at(&origin))?;
    }
    match parser.undeclared.iter().find_map(|(name, group)| Some((name, group.as_ref()?))) {
        Some((name, group)) => Err(malformed(format!("there is no group `{name}`"))
            .at(&group.origin)
            .with_hint(format!("declare it with a line `[{name}]`, which needs no hosts"))
            .suggesting(name, parser.inventory.groups.keys().filter(|known| *known != name))),
        None => Ok(()),
    }
}

fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Syntax, message)
}

fn is_group_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == ':' || c == ']' || c.is_whitespace())
}

fn is_comment(rest: &str) -> bool {
    rest.is_empty() || rest.trim_start().starts_with('#')
}

/// The name and the kind in `[name]` or `[name:kind]`.
fn split_header(line: &str) -> Option<(&str, &str)> {
    let (header, rest) = line.strip_prefix('[')?.split_once(']')?;
    let (name, kind) = header.split_once(':').unwrap_or((header, "hosts"));
    (is_group_name(name) && is_comment(rest)).then_some((name, kind))
}

impl Parser<'_> {
    fn line(&mut self, line: &str, origin: &Origin) -> Result<()> {
        if let Some((name, kind)) = split_header(line) {
            return self.start_section(name, kind, origin);
        }
        if line.starts_with('[') && line.ends_with(']') {
            return Err(malformed(
                "a section is written `[group]`, `[group:vars]` or `[group:children]`, with no blanks",
            ));
        }
        match self.section {
            Section::Hosts => self.host(line, origin),
            Section::Children => self.child(line, origin),
            Section::Vars => {
                let (name, value) = line.split_once('=').ok_or_else(|| malformed("expected `name=value`"))?;
                let vars = Dict::from_iter([self.variable(name.trim(), value.trim(), origin)]);
                self.inventory.set_group_vars(self.group, Arc::new(vars))
            }
        }
    }

    fn start_section(&mut self, name: &str, kind: &str, origin: &Origin) -> Result<()> {
        self.section = match kind {
            "hosts" => Section::Hosts,
            "children" => Section::Children,
            "vars" => Section::Vars,
            _ => {
                let error = malformed(format!("a section holds `vars` or `children`, not `{kind}`"));
                return Err(error.suggesting(kind, ["vars", "children"]));
            }
        };
        let name = self.group_name(name, origin);
        if self.section == Section::Vars && self.inventory.find_group(&name).is_none() {
            self.await_declaration(&name, origin);
        }
        self.group = self.inventory.ensure_group(&name)?;
        let declared =
            self.undeclared.get_mut(&name).filter(|_| self.section != Section::Vars).and_then(Option::take);
        for parent in declared.into_iter().flat_map(|group| group.parents) {
            self.inventory.add_child(parent, self.group)?;
        }
        Ok(())
    }

    fn group_name(&self, name: &str, origin: &Origin) -> Text {
        self.inventory.valid_group_name(&Text::untrusted(name, Some(origin.clone())))
    }

    fn await_declaration(&mut self, name: &Text, origin: &Origin) -> &mut Undeclared {
        let entry = self.undeclared.entry(name.clone()).or_default();
        entry.get_or_insert_with(|| Undeclared { origin: origin.clone(), parents: Vec::new() })
    }

    fn child(&mut self, line: &str, origin: &Origin) -> Result<()> {
        let (name, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
        if !is_group_name(name) || !is_comment(rest) {
            return Err(malformed("expected the name of one group"));
        }
        let (name, parent) = (self.group_name(name, origin), self.group);
        match self.inventory.find_group(&name) {
            Some(child) => drop(self.inventory.add_child(parent, child)?),
            None => self.await_declaration(&name, origin).parents.push(parent),
        }
        Ok(())
    }

    fn host(&mut self, line: &str, origin: &Origin) -> Result<()> {
        let words = shell::split_without_comments(line).map_err(|error| malformed(error.to_string()))?;
        let Some((entry, assignments)) = words.split_first() else { return Ok(()) };
        if entry.ends_with(':') || entry == "---" {
            return Err(malformed("this line looks like YAML, in a file that is read as INI").with_hint(
                "a YAML inventory's name ends in `.yml`, `.yaml` or `.json`, or has no extension",
            ));
        }
        let mut vars = Dict::default();
        for assignment in assignments {
            let (name, value) = assignment.split_once('=').ok_or_else(|| {
                malformed("expected `name=value` after the host")
                    .with_hint("put a value with blanks in quotes, and no blanks around `=`")
            })?;
            vars.extend([self.variable(name, value, origin)]);
        }
        let entry = Text::untrusted(entry.as_str(), Some(origin.clone()));
        self.inventory.add_entry(&entry, self.group, &Arc::new(vars), self.source)
    }

    fn variable(&self, name: &str, value: &str, origin: &Origin) -> (Value, Value) {
        let mut value = literal::evaluate(Text::trusted(value, Some(origin.clone())));
        if let Some(loader) = self.concealer {
            loader.conceal(&mut value);
        }
        (Text::untrusted(name, Some(origin.clone())).into(), value)
    }
}

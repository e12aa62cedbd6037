//! Builds values from the parser's events.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};
use indexmap::map::{Entry, MutableKeys};

use super::{scalar, syntax};
use crate::{Dict, Error, ErrorKind, Origin, Result, Text, Value};

/// How deeply collections may nest, aliases included.
const MAX_DEPTH: usize = 200;
/// How many values the aliases of one text may stand for. Long strings count as several.
const MAX_ALIASED: usize = 5_000_000;
const BYTES_PER_VALUE: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Document {
    pub value: Value,
    /// Keys that one mapping gives twice. Only a document that has a file lists them.
    pub duplicates: Vec<Duplicate>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Duplicate {
    pub key: String,
    pub first: Origin,
    pub again: Origin,
}

/// Reads YAML or JSON that holds at most one document. Strings of a `trusted` text are templates.
pub fn load(text: &str, file: Option<&Arc<Path>>, trusted: bool) -> Result<Document> {
    let text = without_byte_order_mark(text);
    let json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    Ok(read(text, Reading { file, trusted, json, many: false })?.pop().unwrap_or_default())
}

/// Reads one document by YAML's rules alone, under which `1e3` is text even where it is valid JSON.
pub fn load_data(text: &str) -> Result<Document> {
    let reading = Reading { file: None, trusted: false, json: false, many: false };
    Ok(read(without_byte_order_mark(text), reading)?.pop().unwrap_or_default())
}

/// Reads every document of a YAML stream.
pub fn load_all(text: &str, file: Option<&Arc<Path>>, trusted: bool) -> Result<Vec<Document>> {
    read(without_byte_order_mark(text), Reading { file, trusted, json: false, many: true })
}

fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

#[derive(Clone, Copy)]
struct Reading<'a> {
    file: Option<&'a Arc<Path>>,
    trusted: bool,
    json: bool,
    many: bool,
}

impl Reading<'_> {
    fn origin(&self, at: Marker) -> Option<Origin> {
        Some(Origin { file: self.file?.clone(), line: at.line() as u32, column: at.col() as u32 + 1 })
    }

    fn locate(&self, error: Error, at: Marker) -> Error {
        match self.origin(at) {
            Some(origin) => error.at(&origin),
            None => error.context(format_args!("line {}, column {}", at.line(), at.col() + 1)),
        }
    }
}

enum Fault {
    Scan(ScanError),
    Content(Error, Marker),
}

type Built<T> = std::result::Result<T, Fault>;

fn fault(message: impl Into<String>, at: Marker) -> Fault {
    Fault::Content(Error::new(ErrorKind::Syntax, message), at)
}

fn read(text: &str, reading: Reading) -> Result<Vec<Document>> {
    let mut text = Cow::Borrowed(text);
    let mut respellings = 0;
    loop {
        let built = Builder::new(&text, reading).documents();
        match built {
            Ok(documents) => return Ok(documents),
            Err(Fault::Content(error, at)) => return Err(reading.locate(error, at)),
            Err(Fault::Scan(error)) => match syntax::respell(&text, &error) {
                Some(respelled) if respellings < syntax::MAX_RESPELLINGS => text = Cow::Owned(respelled),
                _ => return Err(reading.locate(syntax::explain(&text, &error), *error.marker())),
            },
        }
        respellings += 1;
    }
}

/// An anchored value, with the weight and height that it adds wherever an alias repeats it.
#[derive(Clone)]
struct Anchored {
    value: Value,
    weight: usize,
    height: usize,
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    reading: Reading<'a>,
    anchors: HashMap<usize, Anchored>,
    duplicates: Vec<Duplicate>,
    /// Where the keys of the open mappings are, innermost mapping last.
    key_places: Vec<Marker>,
    depth: usize,
    deepest: usize,
    weight: usize,
    aliased: usize,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, reading: Reading<'a>) -> Builder<'a> {
        let options = granit_parser::options! {
            emit_comments: false,
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            bom_inside_document_as_content: true,
        };
        Builder {
            parser: Parser::new_from_str_with_options(text, options),
            reading,
            anchors: HashMap::new(),
            duplicates: Vec::new(),
            key_places: Vec::new(),
            depth: 0,
            deepest: 0,
            weight: 0,
            aliased: 0,
        }
    }

    fn next(&mut self) -> Built<(Event<'a>, Marker)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start)),
            Some(Err(error)) => Err(Fault::Scan(error)),
            None => Err(fault("the text ends too early", Marker::new(0, 1, 0))),
        }
    }

    fn documents(mut self) -> Built<Vec<Document>> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(documents),
                (Event::DocumentStart { .. }, at) if !self.reading.many && !documents.is_empty() => {
                    let error = Error::new(ErrorKind::Syntax, "a second YAML document starts here");
                    return Err(Fault::Content(error.with_hint("only one is read: remove this `---`"), at));
                }
                (Event::DocumentStart { .. }, _) => {
                    let (event, at) = self.next()?;
                    let value = self.node(event, at, self.reading.trusted)?;
                    documents.push(Document { value, duplicates: std::mem::take(&mut self.duplicates) });
                }
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'a>, at: Marker, trusted: bool) -> Built<Value> {
        if let Some(id) = event.alias_id() {
            return self.alias(id, at);
        }
        let anchor = event.anchor_id();
        let weight_before = self.weight;
        let deepest_before = std::mem::replace(&mut self.deepest, self.depth);
        self.weight += 1;
        let tag = event.tag().map(tag_name);
        let trusted = trusted && tag.as_deref() != Some("!unsafe");
        let value = match event {
            Event::Scalar { value, style, .. } => {
                self.weight += value.len() / BYTES_PER_VALUE;
                let plain = matches!(style, ScalarStyle::Plain { .. });
                self.scalar(value, plain, tag.as_deref(), at, trusted)?
            }
            event => self.collection(&event, tag.as_deref(), at, trusted)?,
        };
        if let Some(id) = anchor {
            let (weight, height) = (self.weight - weight_before, self.deepest - self.depth);
            self.anchors.insert(id, Anchored { value: value.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, id: usize, at: Marker) -> Built<Value> {
        let Some(Anchored { value, weight, height }) = self.anchors.get(&id).cloned() else {
            return Err(fault("this alias is inside the value that it stands for", at));
        };
        self.weight += weight;
        self.aliased += weight;
        if self.aliased > MAX_ALIASED {
            return Err(fault(format!("aliases expand to more than {MAX_ALIASED} values"), at));
        }
        self.reach(self.depth + height, at)?;
        Ok(value)
    }

    fn reach(&mut self, depth: usize, at: Marker) -> Built<()> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(fault(too_deep(), at));
        }
        Ok(())
    }

    fn scalar(
        &self,
        text: Cow<str>,
        plain: bool,
        tag: Option<&str>,
        at: Marker,
        trusted: bool,
    ) -> Built<Value> {
        let typed = match tag {
            None if !plain => Ok(None),
            None if self.reading.json => scalar::json(&text).map(Some),
            // Ansible resolves what these two tags mark even when it is quoted.
            None | Some("!" | "!unsafe") => scalar::resolve(&text),
            Some("!!str" | "!!python/unicode") => Ok(None),
            Some("!vault" | "!vault-encrypted") => return Ok(Value::Sealed(self.text(text, at, trusted))),
            Some(tag) => scalar::tagged(tag, &text).map(Some),
        };
        let typed = typed.map_err(|error| Fault::Content(error, at))?;
        Ok(typed.unwrap_or_else(|| Value::Str(self.text(text, at, trusted))))
    }

    fn text(&self, text: Cow<str>, at: Marker, trusted: bool) -> Text {
        let origin = self.reading.origin(at);
        if trusted { Text::trusted(text, origin) } else { Text::untrusted(text, origin) }
    }

    fn collection(&mut self, start: &Event, tag: Option<&str>, at: Marker, trusted: bool) -> Built<Value> {
        self.depth += 1;
        self.reach(self.depth, at)?;
        let is_mapping = matches!(start, Event::MappingStart { .. });
        let value = match (is_mapping, tag) {
            (true, None) if self.reading.json => from_json_object(self.mapping(trusted)?),
            (true, None | Some("!" | "!unsafe" | "!!map" | "!!python/dict")) => self.mapping(trusted)?.into(),
            (true, Some("!!set")) => self.mapping(trusted)?.into_keys().collect(),
            (false, None | Some("!" | "!unsafe" | "!!seq")) => self.sequence(trusted)?.into(),
            (false, Some("!!omap" | "!!pairs")) => {
                let pairs: Option<Value> = self.sequence(trusted)?.iter().map(as_pair).collect();
                pairs.ok_or_else(|| fault("each item of this list must be a mapping with one key", at))?
            }
            (_, Some(tag)) => {
                let kind = if is_mapping { "a mapping" } else { "a list" };
                return Err(fault(format!("the tag `{tag}` cannot mark {kind}"), at));
            }
        };
        self.depth -= 1;
        Ok(value)
    }

    fn sequence(&mut self, trusted: bool) -> Built<Vec<Value>> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(items),
                (event, at) => items.push(self.node(event, at, trusted)?),
            }
        }
    }

    fn mapping(&mut self, trusted: bool) -> Built<Dict> {
        let (mut own, mut merged) = (Dict::default(), Dict::default());
        let first_place = self.key_places.len();
        loop {
            let (event, at) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                self.key_places.truncate(first_place);
                return Ok(overlay(merged, own));
            }
            let key = if is_merge_key(&event) { None } else { Some(self.key(event, at, trusted)?) };
            let (event, value_at) = self.next()?;
            let value = self.node(event, value_at, trusted)?;
            match key.map(|key| own.entry(key)) {
                None => merge(&mut merged, &value, value_at)?,
                Some(Entry::Vacant(entry)) => {
                    self.key_places.push(at);
                    entry.insert(value);
                }
                Some(Entry::Occupied(mut entry)) => {
                    self.note_duplicate(entry.key(), self.key_places[first_place + entry.index()], at);
                    entry.insert(value);
                }
            }
        }
    }

    fn key(&mut self, event: Event<'a>, at: Marker, trusted: bool) -> Built<Value> {
        match self.node(event, at, trusted && !self.reading.json)? {
            Value::Dict(_) => {
                let error = Error::new(ErrorKind::Syntax, "a mapping cannot be a key");
                Err(Fault::Content(error.with_hint(syntax::QUOTE_TEMPLATES), at))
            }
            Value::List(_) | Value::Sealed(_) => Err(fault("a key must be a plain value", at)),
            key => Ok(key),
        }
    }

    fn note_duplicate(&mut self, key: &Value, first: Marker, again: Marker) {
        if let (Some(first), Some(again)) = (self.reading.origin(first), self.reading.origin(again)) {
            self.duplicates.push(Duplicate { key: key.to_string(), first, again });
        }
    }
}

/// The tag as people write it: `!!int` or `!vault`.
fn tag_name(tag: &Tag) -> String {
    match tag.suffix_in_namespace("tag:yaml.org,2002:") {
        Some(name) => format!("!!{name}"),
        None => format!("{}{}", tag.handle(), tag.suffix()),
    }
}

fn is_merge_key(event: &Event) -> bool {
    match event.tag() {
        Some(tag) => event.scalar().is_some() && tag_name(tag) == "!!merge",
        None => matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. }))),
    }
}

/// In a list of mappings the earlier ones win.
fn merge(merged: &mut Dict, source: &Value, at: Marker) -> Built<()> {
    for source in source.as_list().unwrap_or(std::slice::from_ref(source)).iter().rev() {
        let entries =
            source.as_dict().ok_or_else(|| fault("`<<` takes a mapping or a list of mappings", at))?;
        merged.extend(entries.iter().map(|(key, value)| (key.clone(), value.clone())));
    }
    Ok(())
}

/// An overriding key keeps the merged key's position, and brings its own origin.
fn overlay(mut merged: Dict, own: Dict) -> Dict {
    if merged.is_empty() {
        return own;
    }
    for (key, value) in own {
        match merged.get_full_mut2(&key) {
            Some((_, old_key, old_value)) => (*old_key, *old_value) = (key, value),
            None => drop(merged.insert(key, value)),
        }
    }
    merged
}

fn as_pair(item: &Value) -> Option<Value> {
    let (key, value) = item.as_dict().filter(|dict| dict.len() == 1)?.first()?;
    Some(Value::tuple([key.clone(), value.clone()]))
}

/// JSON has no tags, so Ansible writes `!unsafe` and `!vault` as objects with one special key.
fn from_json_object(object: Dict) -> Value {
    match object.first().filter(|_| object.len() == 1).map(|(key, value)| (key.as_str(), value)) {
        Some((Some("__ansible_unsafe"), Value::Str(text))) => {
            Text::untrusted(text.as_str(), text.origin().cloned()).into()
        }
        Some((Some("__ansible_vault"), Value::Str(text))) => Value::Sealed(text.clone()),
        _ => object.into(),
    }
}

pub(super) fn too_deep() -> String {
    format!("values are nested more than {MAX_DEPTH} levels deep")
}

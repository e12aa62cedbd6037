//! YAML into documents, with comments. Aliases are written out, as SOPS does.

use std::collections::{HashMap, HashSet, VecDeque};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use granit_parser::{Event, Marker, Parser, Placement, ScalarStyle};

use super::scalar;
use crate::fault::{Fault, Result};
use crate::sops::tree::{Item, Kind, Node};

const MAX_DEPTH: usize = 200;
/// What the aliases of one file may stand for, in values and in bytes of text.
const MAX_ALIASED: usize = 1 << 24;
const BYTES_PER_VALUE: usize = 64;

struct Comment {
    text: String,
    at: Marker,
    inline: bool,
}

struct Reader<'a> {
    events: VecDeque<(Event<'a>, Marker)>,
    comments: VecDeque<Comment>,
    anchors: HashMap<usize, Node>,
    aliased: usize,
    json: bool,
}

pub fn documents(text: &str, json: bool) -> Result<Vec<Node>> {
    let (mut events, mut comments) = (VecDeque::new(), VecDeque::new());
    let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    for parsed in Parser::new_from_str_with_options(text, options) {
        match parsed? {
            (Event::Comment { value, placement, .. }, span) => comments.push_back(Comment {
                text: value.into_owned(),
                at: span.start,
                inline: matches!(placement, Placement::Right),
            }),
            (event, span) => events.push_back((event, span.start)),
        }
    }
    let mut reader = Reader { events, comments, anchors: HashMap::new(), aliased: 0, json };
    let mut documents = Vec::new();
    while let Some((event, _)) = reader.events.pop_front() {
        if matches!(event, Event::DocumentStart { .. }) {
            documents.push(reader.document()?);
        }
    }
    if !reader.comments.is_empty() && documents.is_empty() {
        documents.push(Node::Map(reader.comments_while(|_| true)));
    }
    Ok(documents)
}

impl Reader<'_> {
    fn document(&mut self) -> Result<Node> {
        let line = self.place().line();
        let mut items = match self.node(0, 0)? {
            Node::Map(items) => items,
            Node::Null => Vec::new(),
            _ => return Err(Fault::new("SOPS can only seal a mapping of keys to values").at(line)),
        };
        let next = self.events.iter().take(2).find(|(event, _)| matches!(event, Event::DocumentStart { .. }));
        let end = next.map_or(usize::MAX, |(_, at)| at.line());
        items.extend(self.comments_while(|comment| comment.at.line() < end));
        Ok(Node::Map(items))
    }

    fn place(&self) -> Marker {
        self.events.front().map_or(Marker::new(0, 1, 0), |(_, at)| *at)
    }

    fn comments_while(&mut self, belongs: impl Fn(&Comment) -> bool) -> Vec<Item> {
        let count = self.comments.iter().take_while(|comment| belongs(comment)).count();
        self.comments
            .drain(..count)
            .map(|comment| Item::Comment { text: comment.text, inline: false })
            .collect()
    }

    /// `outer` is the column of the collection that holds the node.
    fn node(&mut self, depth: usize, outer: usize) -> Result<Node> {
        let (event, at) = self.events.pop_front().ok_or_else(|| Fault::new("the text ends too early"))?;
        if depth > MAX_DEPTH {
            return Err(too_deep().at(at.line()));
        }
        let tag =
            event.tag().map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").map(|name| name.to_string()));
        let node = match (&event, tag.as_ref().map(Option::as_deref)) {
            (Event::Alias { anchor_id, .. }, _) => self.alias(*anchor_id, depth),
            (Event::Scalar { value, style, .. }, None | Some(Some(_))) => {
                self.scalar(value, matches!(style, ScalarStyle::Plain { .. }), tag.flatten().as_deref())
            }
            (Event::MappingStart { .. }, None | Some(Some("map"))) => {
                self.items(true, at, depth, outer).map(Node::Map)
            }
            (Event::SequenceStart { .. }, None | Some(Some("seq"))) => {
                self.items(false, at, depth, outer).map(Node::List)
            }
            _ => Err(unknown_tag()),
        };
        let node = node.map_err(|fault| fault.at(at.line()))?;
        if let Some(id) = event.anchor_id().filter(|_| event.alias_id().is_none()) {
            self.anchors.insert(id, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, id: usize, depth: usize) -> Result<Node> {
        let node = self.anchors.get(&id).ok_or_else(|| Fault::new("this alias is inside its own value"))?;
        self.aliased += weight(node, depth).ok_or_else(too_deep)?;
        if self.aliased > MAX_ALIASED {
            return Err(Fault::new(format!("aliases expand to more than {MAX_ALIASED} bytes")));
        }
        Ok(node.clone())
    }

    fn scalar(&self, text: &str, plain: bool, tag: Option<&str>) -> Result<Node> {
        match tag {
            None if plain && self.json => scalar::resolve_json(text),
            None if plain => scalar::resolve(text),
            None | Some("str" | "merge") => Ok(Node::text(text)),
            Some("int" | "float" | "bool" | "null" | "timestamp") => scalar::resolve(text),
            Some("binary") => BASE64_STANDARD
                .decode(text.split_whitespace().collect::<String>())
                .map(Node::text)
                .map_err(|_| Fault::new("this `!!binary` value is not Base64")),
            Some(_) => Err(unknown_tag()),
        }
    }

    fn items(&mut self, keyed: bool, start: Marker, depth: usize, outer: usize) -> Result<Vec<Item>> {
        let (mut items, mut keys) = (Vec::new(), HashSet::new());
        let closes = |(event, _): &mut (Event, Marker)| {
            matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. })
        };
        while self.events.pop_front_if(closes).is_none() {
            let line = self.place().line();
            items.extend(self.comments_while(|comment| comment.at.line() < line));
            let key = if keyed { self.key(depth)? } else { String::new() };
            if keyed && !keys.insert(key.clone()) {
                return Err(Fault::new(format!("`{key}` is set twice")).at(line));
            }
            let node = self.node(depth + 1, start.col())?;
            let is_behind = |comment: &mut Comment| comment.inline && comment.at.line() == line;
            let behind = self.comments.pop_front_if(is_behind);
            items.extend(behind.map(|comment| Item::Comment { text: comment.text, inline: true }));
            items.push(Item::Entry(key, node));
        }
        // Comments after the last entry belong here for as long as they are indented like it.
        let (next, column) = (self.next_line(), start.col().max(outer + 1));
        items.extend(self.comments_while(|comment| {
            !comment.inline && comment.at.line() < next && comment.at.col() >= column
        }));
        Ok(items)
    }

    /// The line of whatever follows the collections that end here.
    fn next_line(&self) -> usize {
        let ends = |event: &Event| {
            matches!(
                event,
                Event::MappingEnd { .. }
                    | Event::SequenceEnd { .. }
                    | Event::DocumentEnd { .. }
                    | Event::StreamEnd { .. }
            )
        };
        self.events.iter().find(|(event, _)| !ends(event)).map_or(usize::MAX, |(_, at)| at.line())
    }

    fn key(&mut self, depth: usize) -> Result<String> {
        let line = self.place().line();
        match self.node(depth + 1, 0)? {
            Node::Scalar(Kind::Str, bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            _ => Err(Fault::new("SOPS takes only text as a key").at(line).with_hint("put it in quotes")),
        }
    }
}

/// None if the node, put at `depth`, would reach too deep.
fn weight(node: &Node, depth: usize) -> Option<usize> {
    let own = BYTES_PER_VALUE + if let Node::Scalar(_, bytes) = node { bytes.len() } else { 0 };
    let add = |sum: usize, item: &Item| match item {
        Item::Entry(key, node) => Some(sum + key.len() + weight(node, depth + 1)?),
        Item::Comment { text, .. } => Some(sum + text.len()),
    };
    node.items().iter().try_fold(own, add).filter(|_| depth <= MAX_DEPTH)
}

fn too_deep() -> Fault {
    Fault::new(format!("values are nested more than {MAX_DEPTH} levels deep"))
}

fn unknown_tag() -> Fault {
    Fault::new("SOPS cannot keep a tag such as `!unsafe` or `!vault`")
        .with_hint("remove it, or quote the value if it starts with `!`")
}

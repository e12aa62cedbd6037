//! `NAME=value` lines. Quotes are part of a value, and `\n` is the only escape.

use std::collections::HashMap;

use crate::Step;
use crate::fault::{Fault, Result};
use crate::sops::tree::{Item, Kind, Node};

pub const METADATA_PREFIX: &str = "sops_";

pub fn read(text: &str) -> Result<Node> {
    let item = |(line, number): (&str, usize)| match (line.strip_prefix('#'), line.split_once('=')) {
        (Some(comment), _) => Ok(Item::Comment { text: comment.to_owned(), inline: false }),
        (_, Some((name, value))) => Ok(Item::Entry(name.to_owned(), Node::text(value.replace("\\n", "\n")))),
        _ => Err(Fault::new("this line is not `NAME=value`").at(number)),
    };
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    lines.map(item).collect::<Result<_>>().map(Node::Map)
}

pub fn write(document: &Node) -> Result<String> {
    let line = |item: &Item| match item {
        Item::Comment { text, .. } => Ok(format!("#{text}\n")),
        Item::Entry(name, _) if name.starts_with('#') || name.contains(['=', '\n']) => {
            Err(Fault::new("a name in a dotenv file cannot start with `#`, or hold `=` or a line end"))
        }
        Item::Entry(name, node) => match (node, node.as_str()) {
            (Node::Scalar(Kind::Bool, _), Some(flag)) => Ok(format!("{name}={}\n", flag.to_lowercase())),
            (_, Some(text)) => Ok(format!("{name}={}\n", text.replace('\n', "\\n"))),
            _ => Err(Fault::new(format!("`{name}` is not text, and a dotenv file holds nothing else"))),
        },
    };
    document.items().iter().map(line).collect()
}

/// A line cannot spell a backslash before `n`, nor a final carriage return. One that was left alone keeps them.
pub fn restore_unchanged(old: &Node, new: &mut Node) {
    let Node::Map(items) = new else { return };
    let old: HashMap<&str, &Node> = old.entries().collect();
    let reread = |text: &str| Node::text(text.strip_suffix('\r').unwrap_or(text).replace("\\n", "\n"));
    for item in items {
        if let Item::Entry(name, node) = item
            && let Some(&before) = old.get(name.as_str())
            && before.as_str().is_some_and(|text| reread(text) == *node)
        {
            *node = before.clone();
        }
    }
}

/// Adds metadata under names such as `sops_age__list_0__map_enc`.
pub fn flatten(metadata: &Node, items: &mut Vec<Item>) {
    metadata.entries().for_each(|(key, node)| flatten_as(format!("{METADATA_PREFIX}{key}"), node, items));
}

fn flatten_as(name: String, node: &Node, items: &mut Vec<Item>) {
    for (index, (key, child)) in node.entries().enumerate() {
        let step = if matches!(node, Node::List(_)) { format!("list_{index}") } else { format!("map_{key}") };
        flatten_as(format!("{name}__{step}"), child, items);
    }
    if let Node::Scalar(..) = node {
        items.push(Item::Entry(name, node.clone()));
    }
}

pub fn unflatten(flat: &Node) -> Option<Node> {
    const MAX_DEPTH: usize = 10;
    let step = |part: &str| match part.strip_prefix("list_").and_then(|index| index.parse().ok()) {
        Some(index) => Step::Index(index),
        None => Step::Key(part.strip_prefix("map_").unwrap_or(part).to_owned()),
    };
    let mut paths: Vec<(Vec<Step>, &Node)> = flat
        .entries()
        .map(|(name, node)| (name[METADATA_PREFIX.len()..].splitn(MAX_DEPTH, "__").map(step).collect(), node))
        .collect();
    // The lines are in the order of their names, where `list_10` comes before `list_2`.
    paths.sort_by(|(left, _), (right, _)| left.cmp(right));
    let mut metadata = Node::Null;
    for (steps, node) in paths {
        *steps.iter().try_fold(&mut metadata, Node::slot)? = node.clone();
    }
    Some(metadata)
}

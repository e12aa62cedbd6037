//! A document as SOPS sees it, whatever its format: values in order, with comments between them.

use crate::fault::Result;
use crate::key_path::Obstacle;
use crate::{KeyPath, Step};

#[derive(Clone, PartialEq)]
pub enum Node {
    Null,
    Scalar(Kind, Vec<u8>),
    List(Vec<Item>),
    Map(Vec<Item>),
}

/// A scalar's bytes are those that are encrypted and summed: `True`, `1.5`, `2020-01-02T00:00:00Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Str,
    Int,
    Float,
    Bool,
    Time,
    Comment,
}

#[derive(Clone, PartialEq)]
pub enum Item {
    /// Without its `#`. An inline one is written behind the next entry.
    Comment { text: String, inline: bool },
    /// In a list the key is empty.
    Entry(String, Node),
}

pub fn entries(items: &[Item]) -> impl Iterator<Item = (&str, &Node)> {
    items.iter().filter_map(|item| match item {
        Item::Entry(key, node) => Some((key.as_str(), node)),
        Item::Comment { .. } => None,
    })
}

impl Node {
    pub fn text(text: impl Into<Vec<u8>>) -> Node {
        Node::Scalar(Kind::Str, text.into())
    }

    pub fn flag(flag: bool) -> Node {
        Node::Scalar(Kind::Bool, if flag { "True" } else { "False" }.into())
    }

    pub fn float(number: f64) -> Node {
        let text = match number {
            f64::INFINITY => "+Inf".to_owned(),
            f64::NEG_INFINITY => "-Inf".to_owned(),
            _ => number.to_string(),
        };
        Node::Scalar(Kind::Float, text.into())
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Node)>) -> Node {
        Node::Map(entries.into_iter().map(|(key, node)| Item::Entry(key.to_owned(), node)).collect())
    }

    pub fn list(nodes: impl IntoIterator<Item = Node>) -> Node {
        Node::List(nodes.into_iter().map(|node| Item::Entry(String::new(), node)).collect())
    }

    /// None for a scalar.
    pub fn items(&self) -> &[Item] {
        match self {
            Node::List(items) | Node::Map(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        entries(self.items())
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().find(|(name, _)| *name == key).map(|(_, node)| node)
    }

    /// Any scalar.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Node::Scalar(_, bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The scalar under a key, unless it is empty.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    /// The values in the list under a key.
    pub fn listed(&self, key: &str) -> impl Iterator<Item = &Node> + use<'_> {
        self.get(key).into_iter().flat_map(Node::entries).map(|(_, node)| node)
    }

    pub fn find(&self, path: &KeyPath) -> Option<&Node> {
        path.steps().iter().try_fold(self, |node, step| match (node, step) {
            (Node::Map(_), Step::Key(key)) => node.get(key),
            (Node::List(_), Step::Index(index)) => node.entries().nth(*index).map(|(_, node)| node),
            _ => None,
        })
    }

    /// The value of a step, which is added as null if it is a new key or the next index.
    pub(super) fn slot(&mut self, step: &Step) -> Option<&mut Node> {
        if *self == Node::Null {
            *self = if matches!(step, Step::Key(_)) { Node::Map(Vec::new()) } else { Node::List(Vec::new()) };
        }
        let count = self.entries().count();
        let (index, key, items) = match (self, step) {
            (Node::Map(items), Step::Key(key)) => {
                let index = entries(items).position(|(name, _)| name == key);
                (index.unwrap_or(count), key.as_str(), items)
            }
            (Node::List(items), Step::Index(index)) => (*index, "", items),
            _ => return None,
        };
        if index == count {
            items.push(Item::Entry(key.to_owned(), Node::Null));
        }
        let nodes = items.iter_mut().filter_map(|item| match item {
            Item::Entry(_, node) => Some(node),
            Item::Comment { .. } => None,
        });
        nodes.into_iter().nth(index)
    }

    pub(super) fn set(&mut self, path: &KeyPath, value: Node) -> Result<()> {
        match path.steps().iter().try_fold(self, Node::slot) {
            Some(old) if old.entries().next().is_some() => return Err(Obstacle::HoldsMore.at(path)),
            Some(old) => *old = value,
            None => return Err(Obstacle::NoPlace.at(path)),
        }
        Ok(())
    }

    /// Whether `test` holds for a scalar at any depth.
    pub(super) fn any_scalar(&self, test: &impl Fn(&[u8]) -> bool) -> bool {
        match self {
            Node::Scalar(_, bytes) => test(bytes),
            _ => self.entries().any(|(_, node)| node.any_scalar(test)),
        }
    }

    /// Removes the scalars that pass `test`, at any depth.
    pub(super) fn drop_items(&mut self, test: &impl Fn(&[u8]) -> bool) {
        let (Node::List(items) | Node::Map(items)) = self else { return };
        items.retain_mut(|item| match item {
            Item::Entry(_, Node::Scalar(_, bytes)) => !test(bytes),
            Item::Entry(_, node) => {
                node.drop_items(test);
                true
            }
            Item::Comment { .. } => true,
        });
    }

    /// What must survive being written and read: the comments apart from their places, and `1.0` as `1`.
    pub(super) fn essence<'a>(&'a self, comments: &mut Vec<&'a str>) -> Node {
        let mut strip = |items: &'a [Item]| {
            let entry = |item: &'a Item| match item {
                Item::Entry(key, node) => Some(Item::Entry(key.clone(), node.essence(comments))),
                Item::Comment { text, .. } => {
                    comments.push(text.trim());
                    None
                }
            };
            items.iter().filter_map(entry).collect()
        };
        match self {
            Node::List(items) => Node::List(strip(items)),
            Node::Map(items) => Node::Map(strip(items)),
            Node::Scalar(Kind::Int, digits) => Node::Scalar(Kind::Float, digits.clone()),
            scalar => scalar.clone(),
        }
    }
}

//! Finding paths in one snapshot's tree, without listing all of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::Path;

use aplomb_protocol::guard::Seen;
use serde::{Deserialize, Deserializer};

use super::Asked;

#[derive(Deserialize)]
pub struct Snapshot {
    pub id: String,
    /// When the backup began, in seconds since 1970.
    #[serde(deserialize_with = "seconds")]
    pub time: i64,
    #[serde(default)]
    pub hostname: String,
    /// What the backup was told to save, made absolute.
    pub paths: Vec<String>,
    pub tags: Option<Vec<String>>,
}

/// A line of `restic ls`. The first is the snapshot's own, and has none of these keys.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    path: String,
    #[serde(rename = "type")]
    kind: String,
    pub size: u64,
    mtime: String,
}

pub struct Entry {
    /// Its path in the tree.
    pub place: String,
    /// A file's size and time of change.
    pub stamp: Option<(u64, Option<jiff::Timestamp>)>,
}

type List<'a> = dyn FnMut(&[String]) -> Asked<Vec<Node>> + 'a;

fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    let time = String::deserialize(input)?.parse::<jiff::Timestamp>();
    time.map(jiff::Timestamp::as_second).map_err(serde::de::Error::custom)
}

/// Where a backup that was started in `base` puts `path`.
fn place_from(base: &Path, path: &str) -> String {
    format!("/{}", Path::new(path).strip_prefix(base).unwrap_or(Path::new("")).display())
}

impl Snapshot {
    pub fn short_id(&self) -> &str {
        self.id.get(..8).unwrap_or(&self.id)
    }

    pub fn covers(&self, path: &str) -> bool {
        self.paths.iter().any(|target| Path::new(path).starts_with(target))
    }

    /// Where the target that covers `path` may be, each with where `path` then is, the absolute place first.
    /// restic stores a relative target without the folder that the backup ran in, and does not say that it did.
    fn guesses(&self, path: &str) -> Vec<(String, String)> {
        let targets = self.paths.iter().filter(|target| Path::new(path).starts_with(target));
        let Some(target) = targets.max_by_key(|target| target.len()) else { return Vec::new() };
        let is_taken = |place: &str| {
            self.paths
                .iter()
                .any(|other| Path::new(place).starts_with(other) || Path::new(other).starts_with(place))
        };
        let mut bases: Vec<&Path> = Path::new(target).ancestors().collect();
        bases.reverse();
        let guesses = bases.into_iter().map(|base| (place_from(base, target), place_from(base, path)));
        let is_alone = self.paths.len() == 1;
        guesses.filter(|(_, place)| place == path || !is_taken(place) || place == "/" && is_alone).collect()
    }

    /// For each of `paths`, its entry or what is wrong with it.
    pub fn look_up(&self, paths: &[&str], list: &mut List) -> Asked<Vec<Asked<Entry>>> {
        let guesses: Vec<_> = paths.iter().map(|path| self.guesses(path)).collect();
        let mut tree = Tree::default();
        tree.nodes.insert("/".into(), Node { kind: "dir".into(), ..Node::default() });
        tree.learn(
            guesses.iter().flatten().flat_map(|(top, place)| [top.clone(), place.clone()]).collect(),
            list,
        )?;
        let places: Vec<Option<String>> = (guesses.into_iter())
            .map(|guesses| guesses.into_iter().find(|(top, _)| tree.nodes.contains_key(top)).map(|it| it.1))
            .collect();
        loop {
            let open = places.iter().flatten().filter(|place| !tree.has_data(place));
            let deeper: BTreeSet<String> = open.flat_map(|place| tree.unlisted(place)).collect();
            if deeper.is_empty() {
                return Ok(places
                    .into_iter()
                    .map(|place| self.entry(&tree, place.unwrap_or_default()))
                    .collect());
            }
            tree.learn(deeper, list)?;
        }
    }

    fn entry(&self, tree: &Tree, place: String) -> Asked<Entry> {
        let wrong = |how: &str| Err(Seen::Violates(format!("{how} snapshot {}", self.short_id())));
        match tree.nodes.get(&place) {
            None => wrong("is excluded or missing from"),
            Some(node) if node.kind == "symlink" => wrong("is only a link in"),
            Some(_) if !tree.has_data(&place) => wrong("is empty in"),
            Some(node) => {
                let changed = node.mtime.parse::<jiff::Timestamp>().ok();
                Ok(Entry { stamp: (node.kind == "file").then_some((node.size, changed)), place })
            }
        }
    }
}

/// As much of it as has been listed.
#[derive(Default)]
struct Tree {
    nodes: BTreeMap<String, Node>,
    listed: BTreeSet<String>,
}

impl Tree {
    fn learn(&mut self, places: BTreeSet<String>, list: &mut List) -> Asked<()> {
        let nodes = list(&Vec::from_iter(places.iter().cloned()))?;
        self.nodes.extend(nodes.into_iter().filter(|it| !it.path.is_empty()).map(|it| (it.path.clone(), it)));
        self.listed.extend(places);
        Ok(())
    }

    /// The place itself too.
    fn within(&self, place: &str) -> impl Iterator<Item = (&String, &Node)> {
        let start = format!("{}/", place.trim_end_matches('/'));
        let inside = self.nodes.range::<String, _>((Bound::Excluded(start.clone()), Bound::Unbounded));
        self.nodes
            .get_key_value(place)
            .into_iter()
            .chain(inside.take_while(move |it| it.0.starts_with(&start)))
    }

    fn has_data(&self, place: &str) -> bool {
        self.within(place).any(|(_, node)| node.kind == "file" && node.size > 0)
    }

    fn unlisted(&self, place: &str) -> Vec<String> {
        let folders =
            self.within(place).filter(|(path, node)| node.kind == "dir" && !self.listed.contains(*path));
        folders.map(|(path, _)| path.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that ends in `/` is a folder, in `@` a link, and in `0` an empty file.
    fn node(name: &str) -> Node {
        let kind = match name.chars().last() {
            Some('/') => "dir",
            Some('@') => "symlink",
            _ => "file",
        };
        let (path, size) = (name.trim_end_matches(['/', '@']).to_owned(), u64::from(!name.ends_with('0')));
        Node { path, kind: kind.into(), size, mtime: String::new() }
    }

    #[test]
    fn a_path_counts_only_where_the_tree_has_data_for_it() {
        for (targets, tree, path, expected) in [
            ("/srv", "/srv/ /srv/a", "/srv/a", "/srv/a"),
            ("/srv", "/srv/ /srv/a/ /srv/a/b/ /srv/a/b/c", "/srv", "/srv"),
            ("/", "/srv/ /srv/a", "/srv", "/srv"),
            ("/srv", "/srv/ /srv/a", "/srv/b", "is excluded"),
            ("/srv", "/srv/ /srv/a/ /srv/a/b/ /srv/a/0 /srv/a-b", "/srv/a", "is empty"),
            ("/srv", "/srv/ /srv/0", "/srv/0", "is empty"),
            ("/srv", "/srv/ /srv/a@", "/srv/a", "is only a link"),
            ("/home/me/lab", "/lab/ /lab/a", "/home/me/lab/a", "/lab/a"),
            ("/home/me/lab", "/a", "/home/me/lab/a", "/a"),
            ("/home/me/lab", "/a", "/home/me/lab", "/"),
            ("/home/me/lab", "/lab/ /lab/a", "/home/me/lab/lab", "is excluded"),
            ("/srv/etc /etc", "/etc/ /etc/a /srv/", "/srv/etc", "is excluded"),
            ("/srv /etc", "/etc/ /etc/a /srv/", "/srv/etc", "is excluded"),
        ] {
            let paths = targets.split(' ').map(String::from).collect();
            let snapshot = Snapshot { id: "id".into(), time: 0, hostname: String::new(), paths, tags: None };
            let mut list = |places: &[String]| {
                let is_listed = |node: &Node| {
                    let parent = aplomb_pytext::path::dirname(&node.path);
                    places.iter().any(|place| *place == node.path || place == parent)
                };
                Ok(tree.split(' ').map(node).filter(is_listed).collect())
            };
            match snapshot.look_up(&[path], &mut list).unwrap().remove(0) {
                Ok(entry) => assert_eq!(entry.place, expected, "{path} in {tree}"),
                Err(Seen::Violates(how)) => assert!(how.starts_with(expected), "{path} in {tree}: {how}"),
                Err(seen) => panic!("{path} in {tree}: {seen:?}"),
            }
        }
    }
}

//! The properties of a resource, by name.

use std::collections::{BTreeMap, btree_map};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

type Properties = BTreeMap<String, String>;

/// A resource's properties, as short text.
///
/// | Kind | Properties |
/// |---|---|
/// | `file` | `type` (`file`, `directory`, `link`, `other`, `absent`), `content` (a digest), `target`, `mode`, `owner`, `group` |
/// | `line` | `state` (`present`, `absent`), `text` (a digest), `lines` (how many `text` has; left out if it is a pattern) |
/// | `package` | `state` (`present`, `absent`), `version` |
/// | `unit` | `state` (`started`, `stopped`, `absent`), `enabled`, `masked` |
/// | `checkout` | `state` (`present`, `absent`), `commit` |
/// | `pip` | `state` (`present`, `absent`), `version` |
/// | `user`, `group` | `state` (`present`, `absent`), and the module's parameters by name; `password` is a digest, and `groups.NAME` is `member` |
/// | `setting` | Mostly `state` (`present`, `absent`); a sysctl has `value`, and a crontab's entry `text` (a digest) |
///
/// Clones share their properties until one is changed: intents, records and history hold the same states many times.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct State(Arc<Properties>);

impl State {
    pub fn new() -> State {
        State::default()
    }

    pub fn is_absent(&self) -> bool {
        ["type", "state"].iter().any(|property| self.get(*property).is_some_and(|value| value == "absent"))
    }
}

/// As the bare map, since the seals of saved plans are made from this text.
impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Deref for State {
    type Target = Properties;

    fn deref(&self) -> &Properties {
        &self.0
    }
}

impl DerefMut for State {
    fn deref_mut(&mut self) -> &mut Properties {
        Arc::make_mut(&mut self.0)
    }
}

impl<const N: usize> From<[(String, String); N]> for State {
    fn from(properties: [(String, String); N]) -> State {
        State::from_iter(properties)
    }
}

impl FromIterator<(String, String)> for State {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(properties: I) -> State {
        let mut state = State::new();
        state.extend(properties);
        state
    }
}

impl Extend<(String, String)> for State {
    fn extend<I: IntoIterator<Item = (String, String)>>(&mut self, properties: I) {
        for (name, value) in properties {
            self.insert(name, value);
        }
    }
}

impl IntoIterator for State {
    type Item = (String, String);
    type IntoIter = btree_map::IntoIter<String, String>;

    fn into_iter(self) -> Self::IntoIter {
        Arc::unwrap_or_clone(self.0).into_iter()
    }
}

impl<'a> IntoIterator for &'a State {
    type Item = (&'a String, &'a String);
    type IntoIter = btree_map::Iter<'a, String, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut State {
    type Item = (&'a String, &'a mut String);
    type IntoIter = btree_map::IterMut<'a, String, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_shares_until_it_changes_and_reads_like_a_map() {
        let first = State::from([("mode".to_owned(), "0644".to_owned())]);
        let mut second = first.clone();
        second.extend(None);
        assert!(Arc::ptr_eq(&first.0, &second.0));
        second.insert("mode".to_owned(), "0600".to_owned());
        assert_eq!(format!("{first:?} {second:?}"), r#"{"mode": "0644"} {"mode": "0600"}"#);
        assert_eq!(postcard::to_stdvec(&first), postcard::to_stdvec(&*first));
    }
}

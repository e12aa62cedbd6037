//! What a host's own pull or agent keeps in place, so that other runs can be told of it.

use serde::{Deserialize, Serialize};

use crate::ledger::Owed;
use crate::{Resource, ResourceKind, State};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steward {
    /// Where it notes its revisions. It also tells one steward from another.
    pub state_file: String,
    /// `pull` or `agent`.
    pub command: String,
    /// Without credentials.
    pub url: String,
    /// In the order of their resources.
    pub wards: Vec<Ward>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ward {
    pub resource: Resource,
    /// One for each task, as [`Key::asked`](crate::ledger::Key::asked) gives it.
    pub wants: Vec<State>,
    /// What those tasks notify.
    pub notifies: Vec<Owed>,
}

impl Steward {
    pub fn ward(&self, resource: &Resource) -> Option<&Ward> {
        let place = self.wards.binary_search_by(|ward| ward.resource.cmp(resource));
        place.ok().map(|place| &self.wards[place])
    }

    pub fn lines_of(&self, path: &str) -> impl Iterator<Item = &Ward> + use<'_> {
        let start = Resource::line(path, "");
        let later = &self.wards[self.wards.partition_point(|ward| ward.resource < start)..];
        later.iter().take_while(move |ward| {
            ward.resource.kind == start.kind && ward.resource.name.starts_with(&start.name)
        })
    }

    /// The handlers of every task that has a part in the resource, or in the file that holds it.
    pub fn notified_by(&self, resource: &Resource) -> impl Iterator<Item = &Owed> {
        let lines: Vec<&Ward> = resource.path().iter().flat_map(|path| self.lines_of(path)).collect();
        self.ward(&resource.whole()).into_iter().chain(lines).flat_map(|ward| &ward.notifies)
    }

    /// Whether its next run would take back a change that asks this of the resource.
    pub fn opposes(&self, resource: &Resource, asked: &State) -> bool {
        let own = self.ward(resource).map_or(&[][..], |ward| &ward.wants);
        if own.contains(asked) {
            return false;
        }
        let differs = |(name, value): (&String, &String)| {
            own.iter().rev().find_map(|wants| wants.get(name)).is_some_and(|wanted| wanted != value)
        };
        let writes_content = resource.kind == ResourceKind::Line
            || asked.contains_key("content")
            || asked.get("type").is_some_and(|kind| kind == "absent");
        let keeps_content = |path: String| {
            let mut whole = self.ward(&resource.whole()).into_iter().flat_map(|ward| &ward.wants);
            resource.kind == ResourceKind::Line && whole.any(|wants| wants.contains_key("content"))
                || resource.kind == ResourceKind::File && self.lines_of(&path).next().is_some()
        };
        asked.iter().any(differs) || writes_content && resource.path().is_some_and(keeps_content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(text: &str) -> State {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    #[test]
    fn only_what_contradicts_it_is_opposed() {
        let wards = [("/mode", "mode=0600"), ("/whole", "type=file content=a"), ("line:/part#x", "text=a")];
        let ward = |(name, wants): (&str, &str)| Ward {
            resource: name.parse().unwrap(),
            wants: vec![state(wants)],
            notifies: Vec::new(),
        };
        let steward = Steward { wards: wards.map(ward).into(), ..Steward::default() };
        for (name, asked, expected) in [
            ("/whole", "type=file content=a", false),
            ("/whole", "type=file content=b", true),
            ("/whole", "type=absent", true),
            ("/whole", "mode=0600", false),
            ("line:/whole#y", "text=b", true),
            ("/mode", "content=b", false),
            ("/mode", "mode=0644", true),
            ("line:/mode#y", "text=b", false),
            ("line:/part#x", "text=b", true),
            ("line:/part#y", "text=b", false),
            ("/part", "content=b", true),
            ("/other", "content=b", false),
        ] {
            assert_eq!(steward.opposes(&name.parse().unwrap(), &state(asked)), expected, "{name} {asked}");
        }
    }
}

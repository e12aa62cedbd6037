//! What only a handler writes. No handler runs, so the record is all that there is to compare with.

use aplomb_engine::ledger::wants_absence;
use aplomb_protocol::ledger::{Stake, Surveyed, Versions};
use aplomb_protocol::{DIGEST_PROPERTIES, ResourceKind};

use super::Judge;
use crate::{Finding, Kind, Property};

impl Judge<'_> {
    pub(super) fn edit_behind_handler(&self, surveyed: &Surveyed, stake: &Stake) -> Option<Finding> {
        let (applied, live) = (&surveyed.record.as_ref()?.state, surveyed.live.as_ref().ok()?);
        let is_gone = live.get("type").is_some_and(|kind| kind == "absent");
        if wants_absence(stake) || !self.account.is_by_handler(stake) {
            return None;
        }
        let has_moved = |name: &&str| match *name {
            // A file that is only touched is a signal, which its reader may take away.
            "type" => stake.wants.contains_key("content") || !is_gone,
            _ if is_gone => false,
            "content" => surveyed.edited && !self.options.is_shared(&surveyed.resource.name),
            _ => true,
        };
        let names =
            stake.wants.keys().map(String::as_str).filter(|name| applied.get(*name) != live.get(*name));
        let moved: Vec<&str> = match surveyed.resource.kind {
            ResourceKind::File => names.filter(has_moved).collect(),
            ResourceKind::Line => surveyed.edited.then_some("content").into_iter().collect(),
            _ => Vec::new(),
        };
        let property = |name: &&str| {
            let [applied, live] = [applied, live]
                .map(|state| state.get(*name).filter(|_| !DIGEST_PROPERTIES.contains(name)).cloned());
            Property { name: (*name).to_owned(), applied, live, wanted: None }
        };
        let detail =
            "It was changed on the host after a handler wrote it. No run restores it until that is notified.";
        (!moved.is_empty()).then(|| Finding {
            properties: moved.iter().map(property).collect(),
            versions: surveyed.versions.clone().map(|versions| Versions { wanted: None, ..versions }),
            ..Finding::new(Kind::Edited, "handler-only", detail)
        })
    }
}

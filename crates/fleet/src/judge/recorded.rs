//! Downloads and checkouts that name no checksum or commit. No server is asked, so the record stands in for it.

use aplomb_engine::ledger::Claimed;
use aplomb_protocol::ORIGIN;
use aplomb_protocol::ledger::Stake;

use super::Judge;
use super::difference::{Asked, blame};
use super::machine::Machine;
use crate::{Finding, Kind, Property};

pub fn rests_on_record(claimed: &Claimed) -> bool {
    claimed.claim.wants.contains_key(ORIGIN)
}

impl Judge<'_> {
    /// For the resources in which the modules themselves found no difference.
    pub(super) fn recorded(&self, machine: &Machine) -> Vec<Finding> {
        let agreeing =
            machine.claims.values().filter(|claims| claims.iter().all(|claimed| !claimed.claim.differs));
        let resting = agreeing.filter_map(|claims| claims.iter().rfind(|claimed| rests_on_record(claimed)));
        let finding = |claimed: &&Claimed| {
            let finding = self.against_record(machine, claimed)?.about(&claimed.claim.resource);
            Some(finding.by(&claimed.author).on_behalf(&claimed.machine, &claimed.owner.host))
        };
        resting.filter_map(finding).collect()
    }

    fn against_record(&self, machine: &Machine, claimed: &Claimed) -> Option<Finding> {
        let resource = &claimed.claim.resource;
        let surveyed = machine.survey.get(resource);
        let (Some(surveyed), Some(tenure)) = (surveyed, self.tenure(machine, claimed)) else {
            let detail = "The task gives no checksum or commit, and the host has no record to compare with.";
            return Some(Finding::new(Kind::Unknown, "no-record", detail));
        };
        let live = match &surveyed.live {
            Ok(live) => live.get("commit"),
            Err(why) => {
                return Some(Finding::new(Kind::Unknown, "unreadable", format!("It cannot be read: {why}")));
            }
        };
        let applied = surveyed.record.as_ref()?.state.get("commit");
        let asked = machine.opened.key.asked(&claimed.claim.wants, &claimed.author);
        let is_same = |stake: &Stake| stake.wants.get(ORIGIN) == asked.get(ORIGIN);
        let is_edited = applied != live || (surveyed.edited && !self.options.is_shared(&resource.name));
        let mut finding = match tenure.stakes.iter().any(is_same) {
            true if !is_edited => return None,
            true => blame(Asked::Same, true, false),
            false => blame(Asked::Moved, is_edited, false),
        };
        finding.properties = vec![Property {
            name: if applied.is_some() { "commit" } else { "content" }.to_owned(),
            applied: applied.cloned(),
            live: live.cloned(),
            wanted: None,
        }];
        Some(finding)
    }
}

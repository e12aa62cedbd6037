//! A run by the host's own pull or agent leaves a note of what it manages. Any other run is told if it opposes one.

use std::collections::BTreeMap;

use aplomb_protocol::ledger::{Call, Opened};
use aplomb_protocol::steward::{Steward, Ward};
use aplomb_protocol::{Claim, Resource};
use aplomb_pytext::shell;
use aplomb_template::Error;

use super::{Book, Claimed, LedgerOptions, Purpose};

impl LedgerOptions {
    /// The call that brings the run's note up to date, if it is a steward's and the note is not.
    pub fn appointment(&self, claims: &[&Claimed], opened: &Opened) -> Option<Call> {
        let steward = self.steward.as_ref()?;
        let mut wards = BTreeMap::<&Resource, Ward>::new();
        for claimed in claims {
            let resource = &claimed.claim.resource;
            let new = || Ward { resource: resource.clone(), wants: Vec::new(), notifies: Vec::new() };
            let ward = wards.entry(resource).or_insert_with(new);
            ward.wants.push(claimed.stake(&opened.key).wants);
            ward.notifies.extend(claimed.notifies.iter().cloned());
        }
        // A check cannot see past a command, so it drops nothing.
        let known = opened.stewards.iter().filter(|known| known.state_file == steward.state_file);
        for ward in known.filter(|_| self.purpose != Purpose::Apply).flat_map(|known| &known.wards) {
            wards.entry(&ward.resource).or_insert_with(|| ward.clone());
        }
        let steward = Steward { wards: wards.into_values().collect(), ..steward.clone() };
        (!opened.stewards.contains(&steward)).then(|| Call::Appoint(steward.into()))
    }

    /// What to tell the user about a change that the machine's own pull or agent would take back.
    pub(super) fn opposition(&self, book: &Book, claimed: &Claimed) -> Option<Error> {
        let Claim { resource, differs, .. } = &*claimed.claim;
        let opened = book.opened.as_ref().ok().filter(|opened| *differs && !opened.stewards.is_empty())?;
        let (own, asked) =
            (self.steward.as_ref().map(|own| &own.state_file), claimed.stake(&opened.key).wants);
        let Steward { command, url, .. } = opened
            .stewards
            .iter()
            .find(|one| Some(&one.state_file) != own && one.opposes(resource, &asked))?;
        let name = resource.path().unwrap_or_else(|| resource.to_string());
        let hold = shell::join(["aplomb", "hold", &claimed.machine, &name]);
        let message =
            format!("the {command} on {} manages {name}, and will undo this change", claimed.machine);
        Some(Error::invalid(message).with_hint(format!(
            "commit the change to {url}, or keep it for now with `{hold} --for 4h --reason TEXT`"
        )))
    }
}

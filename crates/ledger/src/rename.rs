//! Secret lines go by keyed names. Modules have no key, and some stored records are older than such names, so
//! whatever comes from either is renamed on its way in.

use std::borrow::Cow;

use aplomb_protocol::Resource;
use aplomb_protocol::consult::Proposal;
use aplomb_protocol::ledger::Key;
use aplomb_protocol::steward::Steward;

use crate::book::{Event, Page};

pub fn proposal<'p>(key: &Key, proposal: &'p Proposal) -> Cow<'p, Proposal> {
    let mut renamed = Cow::Borrowed(proposal);
    if proposal.claims.iter().any(|claim| claim.resource.has_plain_mark()) {
        renamed.to_mut().claims.iter_mut().for_each(|claim| key.rename(&mut claim.resource));
    }
    renamed
}

pub fn event(key: &Key, event: &mut Event) {
    match event {
        Event::Put(page) => key.rename(&mut page.record.resource),
        Event::Drop(resource) | Event::Release(resource) => key.rename(resource),
        Event::Hold(hold) => key.rename(&mut hold.resource),
        Event::Task(task) => {
            task.stakes.iter_mut().for_each(|(resource, _)| key.rename(resource));
            task.ousted.iter_mut().for_each(|(resource, _)| key.rename(resource));
            pages(key, &mut task.afterwards);
        }
        Event::Key(_) | Event::Owe(_) | Event::Pay(_) | Event::Begin(_) | Event::End | Event::Runs(_) => {}
    }
}

pub fn pages(key: &Key, pages: &mut [(Resource, Option<Page>)]) {
    for (resource, page) in pages {
        key.rename(resource);
        page.iter_mut().for_each(|page| key.rename(&mut page.record.resource));
    }
}

pub fn steward(key: &Key, mut steward: Steward) -> Steward {
    steward.wards.iter_mut().for_each(|ward| key.rename(&mut ward.resource));
    steward.wards.sort_by(|one, other| one.resource.cmp(&other.resource));
    steward
}

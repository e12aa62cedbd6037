//! What a ledger tells of its resources.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use aplomb_modules::Host;
use aplomb_protocol::ledger::{Edited, Fingerprint, Opened, Owner, Surveyed, Versions};
use aplomb_protocol::{DiffSide, Resource, ResourceKind, State};

use crate::book::{Page, has, writes_whole};
use crate::commit::foresee;
use crate::edited::Standing;
use crate::shelf::RUN_BYTES;
use crate::{Ledger, lasting, now, why};

/// The most text in one survey, so that it fits in a reply.
const MAX_TEXT_BYTES: usize = 32 << 20;

impl Ledger {
    /// Without `watched` and `busy_with`.
    pub(crate) fn overview(&self, host: &mut Host) -> Opened {
        let mut fingerprints = BTreeMap::<&Owner, Fingerprint>::new();
        let (mut edited, mut unsettled) = (Vec::new(), self.book.open.is_some());
        for (resource, page) in &self.book.pages {
            for tenure in &page.record.tenures {
                fingerprints.entry(&tenure.owner).or_default().add(resource, &tenure.stakes);
            }
            let standing = page.is_whole().then(|| self.standing(page, host).ok()).flatten();
            unsettled |= standing.as_ref().is_some_and(|standing| *standing != Standing::AsRecorded);
            if standing == Some(Standing::Edited) {
                let writers =
                    page.record.tenures.iter().filter(|tenure| tenure.stakes.iter().any(writes_whole));
                let owners = writers.map(|tenure| tenure.owner.clone()).collect();
                edited.push(Edited { resource: resource.clone(), owners });
            }
        }
        let secrets =
            self.book.pages.iter().filter(|(_, page)| page.stakes().any(|stake| stake.author.secret));
        Opened {
            secrets: secrets.map(|(resource, _)| resource.whole()).collect(),
            folder: self.folder.to_string_lossy().into_owned(),
            key: self.book.key,
            fingerprints: fingerprints.into_iter().map(|(owner, sum)| (owner.clone(), sum)).collect(),
            edited,
            unsettled,
            owed: self.book.owed.iter().cloned().collect(),
            holds: self.book.holds_at(now()).cloned().collect(),
            stewards: self.stewards(),
            undone: self
                .book
                .runs
                .iter()
                .filter_map(|one| one.undone_by.as_ref().map(|_| one.run.id.clone()))
                .collect(),
            ..Opened::default()
        }
    }

    pub(crate) fn survey(&self, also: &[Resource], host: &mut Host) -> Vec<Surveyed> {
        let resources: BTreeSet<&Resource> = self.book.pages.keys().chain(also).collect();
        let asked: BTreeSet<&Resource> = also.iter().collect();
        foresee(resources.iter().copied(), host);
        let (mut room, mut keepable) = (MAX_TEXT_BYTES, RUN_BYTES);
        let survey = |resource| {
            host.controller.keep_alive();
            let mut surveyed = self.survey_one(resource, host);
            if let Some(live) = surveyed.live.as_ref().ok().filter(|_| asked.contains(resource)) {
                let why = lasting::foretell(resource, (live, &surveyed.wanted), &mut keepable, host);
                surveyed.lasting = why.map(String::from);
            }
            for side in surveyed.versions.iter_mut().flat_map(sides).flatten() {
                let length = if let DiffSide::Text(text) = side { text.len() } else { 0 };
                match room.checked_sub(length) {
                    Some(left) => room = left,
                    None => *side = DiffSide::TooLarge,
                }
            }
            surveyed
        };
        resources.into_iter().map(survey).collect()
    }

    fn survey_one(&self, resource: &Resource, host: &mut Host) -> Surveyed {
        let (page, key) = (self.book.pages.get(&self.known_as(resource, host)), &self.book.key);
        let live = host.snapshot(resource).map(|state| key.protect(&state)).map_err(why);
        let wanted = host.pretended_snapshot(resource).map(|state| key.protect(&state)).unwrap_or_default();
        // Mostly the three are equal, and then held once.
        let live = live.map(|live| shared(live, page.map(|page| &page.record.state)));
        let wanted = shared(wanted, live.as_ref().ok());
        let differs = |live: &State| {
            let applied = page.filter(|page| page.is_whole()).map(Page::content);
            live.get("content") != wanted.get("content")
                || applied.is_some_and(|applied| applied != live.get("content"))
        };
        let versions = (resource.kind == ResourceKind::File && live.as_ref().is_ok_and(differs)).then(|| {
            let content = host.pretended_content(Path::new(&resource.name));
            let unshown = has(&wanted, "type", "file").then_some(DiffSide::TooLarge);
            self.versions(resource, content.map(|bytes| DiffSide::of(&bytes)).or(unshown), false, host)
        });
        Surveyed {
            resource: resource.clone(),
            record: page.map(|page| page.record.clone()),
            edited: page.is_some_and(|page| self.is_edited(page, host)),
            live,
            wanted,
            versions,
            lasting: None,
        }
    }

    pub(crate) fn versions(
        &self,
        file: &Resource,
        wanted: Option<DiffSide>,
        secret: bool,
        host: &mut Host,
    ) -> Versions {
        let recorded = self.book.pages.get(file).and_then(Page::content);
        let live = self.live_bytes(file, host).map(|bytes| DiffSide::of(&bytes));
        let mut versions =
            Versions { applied: recorded.and_then(|content| self.shelf.applied(content)), live, wanted };
        if secret || self.secret_files.contains(file) || self.book.is_secret(file) {
            versions.applied = recorded.map(|_| DiffSide::Secret);
            versions.withhold();
        }
        versions
    }
}

fn shared(state: State, known: Option<&State>) -> State {
    known.filter(|known| **known == state).cloned().unwrap_or(state)
}

fn sides(versions: &mut Versions) -> [&mut Option<DiffSide>; 3] {
    [&mut versions.applied, &mut versions.live, &mut versions.wanted]
}

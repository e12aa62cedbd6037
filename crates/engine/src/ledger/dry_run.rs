//! `apply --check` writes nothing, so no ledger is consulted. This foretells what one would say.

use aplomb_protocol::ledger::{Answer, Author, Call, Hold, Owner, Refusal, Tenure, Versions};
use aplomb_protocol::{Claim, Outcome, Remark, State};

use super::gate::discards_content;
use super::{Book, LedgerOptions, Purpose};
use crate::run::Run;

fn is_rival(owner: &Owner, options: &LedgerOptions) -> bool {
    owner.project.is_some() && owner.project != options.run.project
}

impl Run {
    /// The ledger's options, if this is `apply --check`.
    pub(crate) fn dry_apply(&self) -> Option<&LedgerOptions> {
        let options = &self.ledgers.as_ref()?.options;
        (self.options.check && options.purpose == Purpose::Apply).then_some(options)
    }

    pub(crate) async fn learn_rivals(&self, book: &Book) {
        let Some(options) = self.dry_apply().filter(|options| !options.take_over) else { return };
        let mut owners = book.opened.iter().flat_map(|opened| &opened.fingerprints);
        if owners.any(|(owner, _)| is_rival(owner, options))
            && let Ok(Answer::Records(mut records)) = self.call_ledger(book, vec![Call::Records]).await
        {
            records
                .iter_mut()
                .for_each(|record| record.tenures.retain(|tenure| is_rival(&tenure.owner, options)));
            book.rivals
                .replace(records.into_iter().map(|record| (record.resource, record.tenures)).collect());
        }
    }
}

impl Book {
    /// Leaves out the changes that a hold would stop, and gives what a real run would refuse.
    pub(crate) fn foretell(
        &self,
        outcome: &mut Outcome,
        author: &Author,
        options: &LedgerOptions,
    ) -> Option<Refusal> {
        let differing = || outcome.claims.iter().filter(|claim| claim.differs);
        let holds: Vec<&Hold> = differing().filter_map(|claim| self.hold_on(claim)).collect();
        let refusal = differing()
            .filter(|claim| self.hold_on(claim).is_none())
            .find_map(|claim| self.rival_of(claim, author).or_else(|| self.edit_under(claim, options)));
        if !holds.is_empty() && holds.len() == differing().count() {
            outcome.changed = false;
            outcome.diffs.clear();
        }
        outcome.remarks.extend(holds.into_iter().cloned().map(Remark::Held));
        outcome.remarks.dedup();
        refusal
    }

    fn hold_on(&self, claim: &Claim) -> Option<&Hold> {
        let mut holds = self.opened.iter().flat_map(|opened| &opened.holds);
        holds.find(|hold| hold.resource == claim.resource || hold.resource == claim.resource.whole())
    }

    fn rival_of(&self, claim: &Claim, author: &Author) -> Option<Refusal> {
        let contradicts = |tenure: &&Tenure| {
            let ours = self.key().asked(&claim.wants, author);
            let theirs: State = tenure.stakes.iter().flat_map(|stake| stake.wants.clone()).collect();
            theirs.iter().any(|(name, value)| ours.get(name).is_some_and(|wanted| wanted != value))
        };
        let tenure = self.rivals.borrow().get(&claim.resource)?.iter().find(contradicts)?.clone();
        Some(Refusal::OtherOwner { resource: claim.resource.clone(), tenure })
    }

    fn edit_under(&self, claim: &Claim, options: &LedgerOptions) -> Option<Refusal> {
        let mut edited = self.opened.iter().flat_map(|opened| &opened.edited);
        let is_refused = !options.overwrite
            && discards_content(claim)
            && edited.any(|edited| edited.resource == claim.resource)
            && !options.is_shared(&claim.resource.name);
        is_refused
            .then(|| Refusal::Edited { resource: claim.resource.clone(), versions: Versions::default() })
    }
}

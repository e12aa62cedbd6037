//! What keeps a write from being made: holds, other owners, hand edits and wrong variants.

use std::path::Path;

use aplomb_modules::Host;
use aplomb_protocol::consult::{Act, Proposal, Source, Step};
use aplomb_protocol::ledger::{Hold, Owner, Refusal, Tenure, Ticket};
use aplomb_protocol::{Claim, DiffSide, Resource, ResourceKind, State};
use aplomb_pytext::wildcard;

use crate::book::{Page, file, final_wants};
use crate::{Ledger, now};

type Verdict<T> = Result<T, Box<Refusal>>;

impl Ledger {
    /// The steps that would touch something held, in order.
    pub(crate) fn held_steps(&self, proposal: &Proposal) -> Vec<(usize, Hold)> {
        let holds: Vec<&Hold> = self.book.holds_at(now()).collect();
        let hold_of = |(at, step)| {
            let hold = holds.iter().find(|hold| touches(step, &proposal.claims, &hold.resource))?;
            Some((at, (*hold).clone()))
        };
        proposal.steps.iter().enumerate().filter_map(hold_of).collect()
    }

    /// The tenures of other projects that want something else, if they may be taken over.
    pub(crate) fn rivals(
        &self,
        ticket: &Ticket,
        stakes: &[(Resource, State)],
    ) -> Verdict<Vec<(Resource, Owner)>> {
        let mut rivals = Vec::new();
        for (resource, wants) in stakes {
            let contradicts = |tenure: &&Tenure| {
                let differs =
                    |(name, theirs): (&String, &String)| wants.get(name).is_some_and(|ours| ours != theirs);
                tenure.owner.project.is_some()
                    && tenure.owner.project != ticket.owner.project
                    && final_wants(&tenure.stakes).iter().any(differs)
            };
            let tenures = self.book.pages.get(resource).into_iter().flat_map(|page| &page.record.tenures);
            for tenure in tenures.filter(contradicts) {
                if !ticket.take_over {
                    return Err(
                        Refusal::OtherOwner { resource: resource.clone(), tenure: tenure.clone() }.into()
                    );
                }
                rivals.push((resource.clone(), tenure.owner.clone()));
            }
        }
        Ok(rivals)
    }

    /// Refuses to discard content that someone would miss.
    pub(crate) fn check_content(
        &self,
        ticket: &Ticket,
        path: &Path,
        act: Act,
        host: &mut Host,
    ) -> Verdict<()> {
        if ticket.overwrite || !act.discards_content() {
            return Ok(());
        }
        let target = file(path.to_string_lossy());
        let own = self.book.pages.get(&target);
        for page in own.into_iter().chain(self.book.within(&target).take_while(|_| act == Act::Remove)) {
            let resource = &page.record.resource;
            let is_replaceable =
                ticket.replaceable.iter().any(|pattern| wildcard::matches(pattern, &resource.name));
            if !is_replaceable && self.is_edited(page, host) {
                let wanted = match act {
                    Act::Write(digest, Source::Payload) => Some(DiffSide::Payload(digest)),
                    _ => None,
                };
                let versions = self.versions(resource, wanted, ticket.author.secret, host);
                return Err(Refusal::Edited { resource: resource.clone(), versions }.into());
            }
        }
        let has_same_source = |page: &Page| {
            page.is_whole()
                && page.stakes().any(|stake| stake.author.content_from == ticket.author.content_from)
        };
        let is_known = own.is_some_and(has_same_source) || self.book.written(&target).is_some();
        if ticket.namesakes.is_empty() || is_known || !matches!(act, Act::Write(..)) {
            return Ok(());
        }
        let live = path.is_file().then(|| host.digest(path).ok()).flatten();
        match ticket.namesakes.iter().find(|(digest, _)| Some(*digest) == live) {
            Some((_, namesake)) => {
                Err(Refusal::WrongVariant { resource: target, namesake: namesake.clone() }.into())
            }
            None => Ok(()),
        }
    }
}

fn touches(step: &Step, claims: &[Claim], held: &Resource) -> bool {
    // A setting and the file that keeps it are left together: a reload would bring the one into the other.
    let is_claimed = || claims.iter().any(|claim| claim.resource == *held);
    match (step, held.kind) {
        (_, ResourceKind::Setting) | (Step::Tool(_), ResourceKind::Line) if is_claimed() => return true,
        _ => {}
    }
    match step {
        Step::File { path, act } => held.path().is_some_and(|held_path| {
            let reaches = held.kind == ResourceKind::File
                || act.discards_content()
                || *act == Act::Foreign
                || is_claimed();
            reaches && (*path == *held_path || *act == Act::Remove && Path::new(&held_path).starts_with(path))
        }),
        Step::Unit(differences) | Step::Tool(differences) => {
            differences.iter().any(|difference| difference.resource == *held)
        }
        Step::Command | Step::Other => false,
    }
}

//! What a server may order. The server is not trusted: each order is held against signed commits.

use aplomb_agent::git::short;
use aplomb_agent::pull::Offer;
use aplomb_agent::state::{Advance, Conclusion, Ending};
use aplomb_api::{Action, OrderState, is_commit};
use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_engine::{Options, Run};
use aplomb_template::Error;

use super::Session;
use crate::commands::apply::read_playbooks;
use crate::errand::Errand;
use crate::exit::{self, Stop};
use crate::view;

/// How long a server may have a rollout taken back, in seconds.
const RETREAT_WINDOW: i64 = 86400;

type Outcome = Result<(OrderState, String), Stop>;

fn of_pull(Conclusion { result, detail, .. }: Conclusion) -> (OrderState, String) {
    let state = match result {
        Ending::Applied => OrderState::Done,
        Ending::Refused | Ending::Stale => OrderState::Refused,
        Ending::Failed | Ending::Blocked | Ending::Red => OrderState::Failed,
    };
    (state, format!("{detail}."))
}

fn refused(why: impl Into<String>) -> Outcome {
    Ok((OrderState::Refused, why.into()))
}

impl Session<'_> {
    pub fn obey(&mut self, action: &Action) -> Outcome {
        match action {
            Action::Check {} => Ok((OrderState::Done, String::new())),
            Action::Reconcile {} if self.pull.state.follows_rollouts() => self.stay(false).map(of_pull),
            Action::Reconcile {} => self.update(false).map(of_pull),
            Action::Run { playbook } => self.run_orderable(playbook),
            Action::Advance { revision, rollout } => self.advance(revision, rollout),
            Action::Gates { revision } if self.pull.state.is_new(revision) => {
                Ok((OrderState::Failed, "The host no longer runs that revision.".to_owned()))
            }
            Action::Gates { .. } => self.stay(true).map(of_pull),
            Action::Retreat { revision, rollout } => self.retreat(revision, rollout),
        }
    }

    /// The pull of an agent that has a server.
    pub fn update_enrolled(&mut self) -> Result<Conclusion, Stop> {
        let state = &self.pull.state;
        match state.last.clone() {
            _ if !state.follows_rollouts() => self.update(true),
            // The rollout that left it so decides what becomes of it.
            Some(last) if state.revision_on_trial().is_some() => Ok(last),
            _ => self.stay(true),
        }
    }

    /// A pull for which the remote offers the applied revision.
    fn stay(&mut self, only_if_changed: bool) -> Result<Conclusion, Stop> {
        let revision = self.last_good()?.ok_or_else(|| Error::invalid("no revision is applied"))?;
        match self.pull.state.blockage(&revision) {
            Some(blockage) => self.conclude(blockage),
            None => self.apply(&revision, only_if_changed),
        }
    }

    fn advance(&mut self, revision: &str, rollout: &str) -> Outcome {
        let is_new = self.pull.state.is_new(revision);
        if !is_commit(revision) {
            return refused("The order names no commit.");
        } else if is_new && !self.pull.state.follows_rollouts() {
            return refused("The applied revision does not set `agent.follow_rollouts`.");
        }
        if let Offer::Nothing(conclusion) = self.pull.look_for(revision)? {
            return refused(format!("{}.", conclusion.detail));
        }
        if is_new {
            self.pull.state.advance = Some(Advance::new(revision, rollout));
        }
        self.apply(revision, true).map(of_pull)
    }

    /// Goes back one revision at most, and only over the one that this rollout brought.
    fn retreat(&mut self, revision: &str, rollout: &str) -> Outcome {
        let state = &self.pull.state;
        let Some(advance) =
            state.advance.as_ref().filter(|it| it.revision == revision && it.rollout == rollout)
        else {
            return Ok((OrderState::Done, "The rollout changed nothing here.".to_owned()));
        };
        if advance.undone.is_none() && state.applied_revision() == Some(revision) {
            let is_recent = (aplomb_agent::now() - advance.time).abs() <= RETREAT_WINDOW;
            let Some(previous) = state.previous.clone().filter(|_| is_recent) else {
                return refused("A host goes back only one revision, and only within a day.");
            };
            if let Err(why) = self.pull.verify(&previous.revision) {
                return refused(format!("{} is no longer trusted: {why}.", short(&previous.revision)));
            }
            self.pull.state.withdraw();
            self.pull.save()?;
        }
        if self.pull.state.revision_on_trial() == Some(revision) {
            self.take_back(revision)?;
            self.pull.save()?;
        }
        let Some(undone) = self.pull.state.advance.as_ref().and_then(|advance| advance.undone.clone()) else {
            return refused("Its runs are no longer the host's last, so they stay.");
        };
        self.stay(true)?;
        Ok((
            if undone.is_whole { OrderState::Done } else { OrderState::Failed },
            format!("{}.", undone.detail),
        ))
    }

    fn run_orderable(&mut self, playbook: &str) -> Outcome {
        let Some(revision) = self.last_good()? else { return refused("No revision is applied.") };
        if let Some(blockage) = self.pull.state.blockage(&revision) {
            return refused(format!("{}.", blockage.detail));
        }
        let file = self.file_of(&revision)?;
        let Some(listed) = file.iter().flat_map(|file| &file.agent.orderable).find(|it| *it == playbook)
        else {
            return refused(format!("`agent.orderable` in {} does not list it.", short(&revision)));
        };
        let errand = self.enter_for(&revision, Some(listed))?;
        // What it writes is not the agent's to keep.
        let ledger = LedgerOptions { steward: None, ..self.ledger(&errand, "order", Purpose::Apply, true)? };
        let (id, Errand { project, repository, limit, .. }) = (ledger.run.id.clone(), errand);
        let mut options = Options { limit, ledger: Some(ledger), ..project.options(&self.manner.dry_run)? };
        let view = view::for_playbooks(self.manner.output, &mut options);
        self.has_run = true;
        let read = |run: &Run| read_playbooks(run, &repository, Run::check_support);
        Ok(match project.run(options, repository.folder(), view, read, |_| ())? {
            0 => (OrderState::Done, String::new()),
            exit::HOST_UNREACHABLE => {
                (OrderState::Failed, format!("A host was unreachable in the run {id}."))
            }
            _ => (OrderState::Failed, format!("A task failed in the run {id}.")),
        })
    }
}

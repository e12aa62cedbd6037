//! Applies what the remote offers, and takes it back if it turns a gate red.

use std::collections::BTreeSet;
use std::rc::Rc;

use aplomb_agent::git::short;
use aplomb_agent::local::failed_units;
use aplomb_agent::pull::Offer;
use aplomb_agent::state::{Conclusion, Ending, Reading, TakenBack, describe_red};
use aplomb_agent::tend::Stamp;
use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_engine::{Options, Run};
use aplomb_fleet::rollout::unit_of;
use aplomb_fleet::upkeep::Machines;
use aplomb_fleet::upkeep::history::{History, UNDO, Undone};
use aplomb_project::playbook::Play;
use aplomb_protocol::ledger::Call;
use aplomb_template::Error;

use super::witness::Witness;
use super::{Session, gates, own_book};
use crate::commands::apply::read_playbooks;
use crate::commands::undo::run_handlers;
use crate::errand::{Errand, plays_to_reach};
use crate::exit::{self, Stop};
use crate::repository::Repository;
use crate::view;

/// What the log calls the runs of a pull or an agent.
const PULL: &str = "pull";

/// One revision on its way to this host.
struct Turn<'a> {
    revision: &'a str,
    selection: String,
    is_new: bool,
    follows_rollouts: bool,
    repository: &'a Repository,
    ledger: LedgerOptions,
    witness: &'a Witness,
}

impl Turn<'_> {
    /// A run beside `run` that writes nothing.
    fn reading(&self, run: &Run, purpose: Purpose) -> Run {
        run.rehearsal(LedgerOptions { purpose, write_within: None, ..self.ledger.clone() })
    }

    /// Why this host does not let the run in, for those who do not see its output.
    async fn lack_of_approval(&self, run: &Run) -> Option<String> {
        let asking = self.reading(run, Purpose::Reach);
        asking.execute(plays_to_reach(&asking, self.repository, None).ok()?).await.ok()?;
        let account = asking.take_account();
        let book = own_book(&asking, &account).ok()?;
        book.opened.as_ref().ok().filter(|opened| opened.demands_approval)?;
        asking.call_ledger(book, vec![Call::TryPass]).await.err()
    }

    /// Those that the playbooks name or write the file of, but for those that had `failed` before.
    async fn units(&self, run: &Run, failed: &[String]) -> Result<BTreeSet<String>, Error> {
        let comparing = self.reading(run, Purpose::Compare);
        comparing.execute(self.repository.read(&comparing)?).await?;
        let account = comparing.take_account();
        let units = account.claims.iter().filter_map(|claimed| unit_of(&claimed.claim.resource));
        Ok(units.filter(|unit| !failed.contains(unit)).collect())
    }
}

impl Session<'_> {
    /// Asks the remote, applies what it offers, and notes how that ended.
    pub fn update(&mut self, only_if_changed: bool) -> Result<Conclusion, Stop> {
        match self.pull.look()? {
            Offer::Revision(revision) => self.apply(&revision, only_if_changed),
            Offer::Nothing(conclusion) if conclusion.result == Ending::Stale && self.flags.force => {
                let conclusion = self.fall_back(conclusion)?;
                self.conclude(conclusion)
            }
            Offer::Nothing(conclusion) => self.conclude(conclusion),
        }
    }

    /// Applies the last good revision without asking the remote, so that is no successful pull.
    pub fn apply_again(&mut self, revision: &str) -> Result<Conclusion, Stop> {
        if let Some(blockage) = self.pull.state.blockage(revision) {
            return Ok(blockage);
        }
        let (last, succeeded) = (self.pull.state.last.clone(), self.pull.state.succeeded);
        let conclusion = self.apply(revision, false)?;
        let is_trouble = |last: &Conclusion| !matches!(last.result, Ending::Applied | Ending::Red);
        let state = &mut self.pull.state;
        (state.last, state.succeeded) = (last.filter(is_trouble).or(state.last.take()), succeeded);
        self.pull.save()?;
        Ok(conclusion)
    }

    pub(super) fn apply(&mut self, revision: &str, only_if_changed: bool) -> Result<Conclusion, Stop> {
        match self.bring(revision, only_if_changed) {
            Ok(conclusion) => self.conclude(conclusion),
            Err(Stop { error, code }) => {
                let detail = format!("{} failed: {}", short(revision), view::sentence(&error));
                self.conclude(Conclusion::new(Ending::Failed, Some(revision), detail))?;
                Err(Stop { error: self.explain(error), code })
            }
        }
    }

    fn fall_back(&mut self, mut stale: Conclusion) -> Result<Conclusion, Stop> {
        let Some(revision) = self.last_good()? else { return Ok(stale) };
        let conclusion = self.apply_again(&revision)?;
        stale.detail += &format!(". With --force, {}", conclusion.detail);
        Ok(stale)
    }

    pub fn last_good(&mut self) -> Result<Option<String>, Error> {
        let Some(revision) = self.pull.state.applied_revision().map(String::from) else { return Ok(None) };
        let refused = |why| Error::invalid(format!("{} is no longer trusted: {why}", short(&revision)));
        self.pull.verify(&revision).map_err(refused)?;
        Ok(Some(revision))
    }

    pub(super) fn conclude(&mut self, mut conclusion: Conclusion) -> Result<Conclusion, Stop> {
        if self.manner.dry_run.check {
            return Ok(conclusion);
        }
        let state = &self.pull.state;
        // Also if the pull that blocked it was cut short.
        let tried =
            state.trial.as_ref().and(state.attempted.as_ref()).map(|attempt| attempt.revision.clone());
        if let Some(revision) =
            tried.filter(|tried| conclusion.result == Ending::Blocked && state.blockage(tried).is_some())
        {
            conclusion.detail += &self
                .take_back(&revision)
                .unwrap_or_else(|stop| format!(". It could not be undone: {}", stop.error));
        }
        self.pull.conclude(conclusion.clone())?;
        Ok(conclusion)
    }

    fn bring(&mut self, revision: &str, only_if_changed: bool) -> Result<Conclusion, Stop> {
        let (is_new, writes) = (self.pull.state.is_new(revision), !self.manner.dry_run.check);
        if is_new && writes {
            self.pull.state.attempt(revision);
        }
        let errand = self.enter(revision)?;
        let (selection, ledger) =
            (self.selection(&errand), self.ledger(&errand, PULL, Purpose::Apply, writes)?);
        let Errand { project, repository, limit, .. } = errand;
        let mut options =
            Options { limit, ledger: Some(ledger.clone()), ..project.options(&self.manner.dry_run)? };
        let witness = Rc::new(Witness::new(view::for_playbooks(self.manner.output, &mut options)));
        let follows_rollouts = project.file.as_ref().is_some_and(|file| file.agent.follow_rollouts);
        let turn = Turn {
            revision,
            selection,
            is_new,
            follows_rollouts,
            repository: &repository,
            ledger,
            witness: &witness,
        };
        project.drive(options, repository.folder(), witness.clone(), async |run| {
            let playbooks = read_playbooks(run, &repository, Run::check_support)?;
            run.learn_plays(&playbooks)?;
            if let Some(blockage) = self.ask_about_undo(run, &turn).await? {
                return Ok(blockage);
            }
            if only_if_changed && self.pull.state.is_current(revision, &turn.selection) {
                let gates = gates::read(run, &repository).await?;
                return Ok(self.judge_standing(revision, "is already applied", gates));
            }
            if writes {
                self.try_out(run, playbooks, &turn).await
            } else {
                self.rehearse(run, playbooks, &turn).await
            }
        })
    }

    async fn ask_about_undo(&mut self, run: &Run, turn: &Turn<'_>) -> Result<Option<Conclusion>, Stop> {
        let (before, known) = (self.pull.state.ledger_now(), &self.pull.state.ledger_seen);
        if !self.pull.state.has_runs() || before.is_some() && before == *known {
            return Ok(None);
        }
        let asking = turn.reading(run, Purpose::Reach);
        asking.execute(plays_to_reach(&asking, turn.repository, None)?).await?;
        let account = asking.take_account();
        let Some(Ok(opened)) = own_book(&asking, &account).ok().map(|book| &book.opened) else {
            return Ok(None);
        };
        let state = &mut self.pull.state;
        let seen = before.filter(|(folder, _)| *folder == opened.folder);
        state.ledger_seen = seen.or_else(|| Some((opened.folder.clone(), Stamp::default())));
        let was_undone = state.heed_undo(&opened.undone);
        Ok(state.blockage(turn.revision).filter(|_| was_undone))
    }

    async fn play(&mut self, run: &Run, playbooks: Vec<Vec<Play>>, turn: &Turn<'_>) -> Result<(), Error> {
        let result = run.execute(playbooks).await;
        let summary = run.summary();
        turn.witness.view.finish(&summary, result.as_ref().err());
        view::console::flush();
        (self.run_code, self.has_run) = (exit::of_run(&summary), true);
        result
    }

    async fn rehearse(
        &mut self,
        run: &Run,
        playbooks: Vec<Vec<Play>>,
        turn: &Turn<'_>,
    ) -> Result<Conclusion, Stop> {
        self.play(run, playbooks, turn).await?;
        let (result, how) =
            if self.run_code == 0 { (Ending::Applied, "was checked") } else { (Ending::Failed, "fails") };
        Ok(Conclusion::new(
            result,
            Some(turn.revision),
            format!("{} {how}, and nothing was applied", short(turn.revision)),
        ))
    }

    async fn try_out(
        &mut self,
        run: &Run,
        playbooks: Vec<Vec<Play>>,
        turn: &Turn<'_>,
    ) -> Result<Conclusion, Stop> {
        let (Turn { revision, repository, .. }, state) = (turn, &mut self.pull.state);
        let is_ordered = turn.is_new && state.advance.as_ref().is_some_and(|it| it.revision == *revision);
        let failed_before = is_ordered.then(failed_units).transpose().map_err(Error::invalid)?;
        let trial = state.attempt(revision);
        if turn.is_new {
            if trial.red_before.is_none() {
                let red = gates::read(run, repository).await?.into_iter().filter(Reading::is_red);
                trial.red_before = Some(red.map(|gate| gate.guard).collect());
            }
            trial.add_run(&turn.ledger.run.id, revision);
        }
        let red_before = trial.red_before.clone().filter(|_| turn.is_new);
        if turn.is_new {
            self.pull.save()?;
        }
        let played = self.play(run, playbooks, turn).await;
        let cause = turn.witness.take_cause();
        let units = match failed_before.filter(|_| played.is_ok() && self.run_code == 0) {
            Some(failed) => turn.units(run, &failed).await?,
            None => BTreeSet::new(),
        };
        let gates = match &red_before {
            Some(red_before) => gates::watch(run, repository, red_before, &units).await?,
            None => gates::read(run, repository).await?,
        };
        let state = &mut self.pull.state;
        state.trial.iter_mut().for_each(|trial| trial.red_before = None);
        if let Some(why) = red_before.and_then(|red_before| describe_red(gates::blamed(&gates, &red_before)))
        {
            played.err().iter().for_each(view::print_error);
            state.gates = gates;
            let blockage = state.block(revision, why);
            self.pull.save()?;
            return Ok(blockage);
        }
        played?;
        if self.run_code != 0 {
            state.gates = gates;
            let rest = if is_ordered { " in a task" } else { ", and the next pull tries it again" };
            let lack = turn.lack_of_approval(run).await.map(|why| format!(". {}", why.trim_end_matches('.')));
            let detail = format!("{} failed{rest}{}", short(revision), lack.unwrap_or_default());
            return Ok(Conclusion { cause, ..Conclusion::new(Ending::Failed, Some(revision), detail) });
        }
        state.accept(revision, turn.selection.clone(), turn.follows_rollouts);
        Ok(self.judge_standing(revision, "is applied", gates))
    }

    /// For a revision that stays, whatever its gates say.
    fn judge_standing(&mut self, revision: &str, how: &str, gates: Vec<Reading>) -> Conclusion {
        let (result, detail) = match describe_red(&gates) {
            Some(red) => (
                Ending::Red,
                format!("{} {how}, but {red}. The revision did not cause that", short(revision)),
            ),
            None => (Ending::Applied, format!("{} {how}", short(revision))),
        };
        self.pull.state.gates = gates;
        Conclusion::new(result, Some(revision), detail)
    }

    /// Undoes the runs since the last good revision, and gives the sentences that say how that went. Handlers are
    /// those of the good revision, and of the bad one where only it has them.
    pub(super) fn take_back(&mut self, revision: &str) -> Result<String, Stop> {
        let mut runs = self.pull.state.trial.clone().unwrap_or_default().runs;
        let good = self.last_good().ok().flatten();
        let (mut left, mut owed) = (Vec::new(), Vec::new());
        self.has_run = true;
        for source in good.as_deref().into_iter().chain([revision]) {
            let errand = match self.enter(source) {
                Err(_) if source != revision => continue,
                errand => errand?,
            };
            let options = self.ledger(&errand, UNDO, Purpose::Reach, true)?;
            owed = errand.reach(options.clone(), async |run, machines, repository| {
                let undone = undo_all(machines, std::mem::take(&mut runs)).await?;
                let stays =
                    undone.into_iter().flat_map(|undone| [undone.spared, undone.irreversible]).flatten();
                left.extend(
                    stays.map(|one| format!("{} ({})", one.what, one.result.unwrap_or_else(|why| why))),
                );
                let (_, owed) = run_handlers(run, repository, &options).await?;
                self.pull.state.gates = gates::settle(run, repository).await?;
                Ok(owed)
            })?;
            if owed.is_empty() {
                break;
            }
        }
        self.pull.state.trial = None;
        good.iter().try_for_each(|good| self.pull.check_out(good).map(drop))?;
        left.extend(owed.iter().map(|(_, complaint)| complaint.message().to_owned()));
        let red = describe_red(&self.pull.state.gates).map(|red| format!(", and even so {red}"));
        let left = (!left.is_empty()).then(|| format!(". Left as it is: {}", left.join("; ")));
        let is_whole = red.is_none() && left.is_none();
        let detail = format!("It was undone{}{}", red.unwrap_or_default(), left.unwrap_or_default());
        if let Some(advance) = self.pull.state.advance.as_mut().filter(|it| it.revision == revision) {
            advance.undone = Some(TakenBack { is_whole, detail: detail.clone() });
        }
        Ok(format!(". {detail}"))
    }
}

/// Newest first.
pub async fn undo_all(machines: &Machines<'_>, runs: Vec<String>) -> Result<Vec<Undone>, Error> {
    let (history, mut all) = (History::read(machines).await, Vec::new());
    if let Some((_, error)) = history.unread.first() {
        return Err(error.clone());
    }
    for episode in history.episodes.iter().filter(|episode| runs.contains(&episode.run.id)) {
        for (_, undone) in machines.each(async |ledger| history.undo(ledger, episode, false).await).await {
            all.push(undone?);
        }
    }
    Ok(all)
}

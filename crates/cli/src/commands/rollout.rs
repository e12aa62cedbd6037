//! `aplomb rollout`.

use std::rc::Rc;

use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_engine::{Run, Summary};
use aplomb_fleet::rollout::{Brief, Ending, Fate, Past, Rollout as Driver, Spectator};
use aplomb_project::Guard;
use aplomb_protocol::switch::Status;
use aplomb_template::{Error, Result};
use clap::Args;

use crate::exit::{self, Outcome, Stop};
use crate::flags::DryRunFlags;
use crate::planning::{self, ConsentFlags, Saved, Selected, SelectionFlags};
use crate::reporting::Reporter;
use crate::reporting::rollout::Broadcast;
use crate::repository::Repository;
use crate::view::rollout::Board;
use crate::view::tally::{DataFlags, briefly};
use crate::view::{self, View};

#[derive(Args)]
pub struct Rollout {
    /// Let this gate be red at the start. It must be green once the change has reached its hosts
    #[arg(long, value_name = "GATE")]
    expect_red: Vec<String>,
    /// Carry on with the rollout that was interrupted
    #[arg(long, conflicts_with = "plan")]
    resume: bool,
    /// Take the latest rollout back, wave by wave
    #[arg(long, conflicts_with_all = ["plan", "resume"])]
    undo: bool,
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    output: DataFlags,
    #[command(flatten)]
    across: super::waves::AgentFlags,
}

/// All that the steps of one invocation share.
struct Job<'a> {
    flags: &'a Rollout,
    repository: &'a Repository,
    saved: Option<&'a Saved>,
    writing: LedgerOptions,
    progress: Rc<dyn View>,
    board: Rc<Board>,
    spectator: Rc<dyn Spectator>,
}

impl Rollout {
    pub fn execute(self) -> Outcome {
        if self.across.agents {
            return self.across.roll_out(&self.selection.project, self.output);
        }
        let board = Rc::new(Board::new(self.output, self.selection.project.is_verbose()));
        let ending = self.run(&board).map_err(|stop| board.explain(stop))?;
        board.conclude(&ending, self.undo);
        Ok(match ending.fate() {
            Fate::Landed => 0,
            Fate::Restored if self.undo => 0,
            Fate::Restored => exit::HALTED_AND_RESTORED,
            Fate::NotRestored => exit::HALTED_NOT_RESTORED,
        })
    }

    fn run(&self, board: &Rc<Board>) -> std::result::Result<Ending, Stop> {
        if !self.undo {
            self.consent.approval.heed_stop()?;
        }
        let mut selected = self.selection.load(self.consent.plan.as_deref(), |_| ())?;
        let writing = selected.repository.ledger(&selected.project, "rollout", Purpose::Apply, true)?;
        let writing = self.consent.over(writing);
        let clearance = self.consent.clear(&mut selected, &writing)?;
        let reading = LedgerOptions { purpose: Purpose::Compare, write_within: None, ..writing.clone() };
        let mut options = selected.options(&DryRunFlags::default(), reading)?;
        let progress = self.output.progress(&mut options);
        let Selected { project, repository, saved, .. } = selected;
        let (board, saved) = (board.clone(), saved.as_ref());
        let reporter = Reporter::new(&project, if self.undo { "rollout --undo" } else { "rollout" });
        let broadcast = reporter.map(|reporter| Rc::new(Broadcast::start(reporter, board.clone())));
        let spectator = broadcast.clone().map_or(board.clone() as Rc<dyn Spectator>, |broadcast| broadcast);
        let job = Job {
            flags: self,
            repository: &repository,
            saved,
            writing,
            progress: progress.clone(),
            board,
            spectator,
        };
        let ending = project
            .drive(options, repository.folder(), progress.clone(), async |run| Ok(job.start(run).await?));
        progress.finish(&Summary::default(), None);
        broadcast.inspect(|broadcast| broadcast.conclude(ending.as_ref().ok()));
        ending.inspect(|ending| clearance.conclude(matches!(ending.fate(), Fate::Landed)))
    }
}

enum Step {
    Ended(Ending),
    /// Hosts were taken back, so what was foreseen no longer holds.
    PlanAgain,
}

impl Job<'_> {
    async fn start(&self, run: &Run) -> Result<Ending> {
        if let Step::Ended(ending) = self.attempt(run, false).await? {
            return Ok(ending);
        }
        let everyone: Vec<_> = (0..run.inventory().len()).map(aplomb_project::HostId).collect();
        let again = run.part(run.options().clone(), &everyone, Rc::new(view::WarningsOnly));
        match self.attempt(&again, true).await? {
            Step::Ended(ending) => Ok(ending),
            Step::PlanAgain => Err(Error::invalid("another controller is rolling out to these hosts")),
        }
    }

    async fn attempt(&self, run: &Run, is_second: bool) -> Result<Step> {
        let foreseen = planning::foresee(run, self.repository).await?;
        self.progress.finish(&Summary::default(), None);
        let rules = &self.repository.rollout;
        let driver = Driver::new(Brief {
            planning: run,
            account: &foreseen.account,
            playbooks: &foreseen.playbooks,
            switches: &foreseen.switches,
            rules,
            gates: Guard::named(&self.repository.guards, &rules.gates)?,
            expect_red: &self.flags.expect_red,
            ledger: self.writing.clone(),
            spectator: self.spectator.clone(),
        })
        .await?;
        let past = driver.sights.latest();
        if self.flags.undo {
            let past = past.filter(|past| !past.hosts_where(Past::stands).is_empty());
            let past = past.ok_or_else(|| Error::invalid("no host has a rollout that still stands"))?;
            past.require_all_seen()?;
            return driver.take_back(&past).await.map(Step::Ended);
        }
        let past = self.to_resume(past)?;
        past.iter().try_for_each(|past| driver.require_resumable(past))?;
        if let Some(past) = past.as_ref().filter(|past| !past.hosts_where(Status::is_live).is_empty()) {
            if is_second {
                return Ok(Step::PlanAgain);
            }
            // Nobody knows how far that wave got.
            let ending = driver.take_open_wave_back(past).await?;
            return Ok(if ending.is_all_undone() { Step::PlanAgain } else { Step::Ended(ending) });
        }
        let mut planned = foreseen.plan(run, self.repository).await?;
        self.flags.consent.admit(&mut planned, self.saved, self.repository)?;
        planning::refuse(planned.plan.refusals(run, &foreseen.account).await)?;
        self.board.show_plan(&planned.plan);
        driver.carry_out(&planned, past.as_ref()).await.map(Step::Ended)
    }

    fn to_resume(&self, past: Option<Past>) -> Result<Option<Past>> {
        // No host knows whether the last wave was returned to service.
        let may_be_drained = self.flags.resume && self.repository.rollout.after_wave.is_some();
        let unfinished = past.filter(|past| !past.has_landed() || may_be_drained);
        let Some(past) = unfinished else {
            return match self.flags.resume {
                true => Err(Error::invalid("no rollout was interrupted on these hosts")),
                false => Ok(None),
            };
        };
        let (in_flight, landed) = (past.hosts_where(Status::is_live), past.hosts_where(Past::is_landed));
        if self.flags.resume {
            return Ok(Some(past));
        } else if !in_flight.is_empty() {
            let message =
                format!("the rollout {} is running, or was interrupted, on {}", past.id, briefly(in_flight));
            return Err(
                Error::invalid(message).with_hint("carry on with --resume, or take it back with --undo")
            );
        } else if !landed.is_empty() {
            let message = format!("the rollout {} stopped after {}", past.id, briefly(landed));
            view::print_warning(
                &Error::invalid(message).with_hint("if this one halts, it leaves those hosts as they are"),
            );
        }
        Ok(None)
    }
}

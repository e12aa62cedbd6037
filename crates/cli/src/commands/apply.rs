//! `aplomb apply`.

use std::rc::Rc;

use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_engine::{Options, Run};
use aplomb_project::playbook::Play;
use aplomb_template::Error;
use clap::Args;

use super::listing::ListingFlags;
use crate::exit::{self, Outcome, Stop};
use crate::flags::DryRunFlags;
use crate::planning::{self, ConsentFlags, Selected, SelectionFlags};
use crate::reporting::Reporter;
use crate::repository::Repository;
use crate::setup::Project;
use crate::view::{self, OutputFlags};

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Ask before each task
    #[arg(long, conflicts_with = "plan", help_heading = "Tasks")]
    step: bool,
    #[command(flatten)]
    dry_run: DryRunFlags,
    #[command(flatten)]
    listing: ListingFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Apply {
    pub fn execute(self) -> Outcome {
        self.output.around(|| self.run())
    }

    fn run(&self) -> Outcome {
        let mut selected =
            self.selection.load(self.consent.plan.as_deref(), |settings| self.listing.adjust(settings))?;
        if self.listing.any() {
            return self.describe(selected.project, &selected.repository);
        } else if !self.dry_run.check {
            self.consent.approval.heed_stop()?;
        }
        let ledger =
            selected.repository.ledger(&selected.project, "apply", Purpose::Apply, !self.dry_run.check)?;
        let clearance = self.consent.clear(&mut selected, &ledger)?;
        let mut options = selected.options(&self.dry_run, self.consent.over(ledger.clone()))?;
        options.step = self.step;
        // What was observed ahead goes stale while a person thinks.
        options.observe_ahead &= !options.step;
        let view = view::for_playbooks(self.output, &mut options);
        let Selected { project, repository, saved, .. } = selected;
        let read = async |run: &Run| {
            let playbooks = read_playbooks(run, &repository, Run::check_support)?;
            if let Some(saved) = &saved {
                let ledger = Some(LedgerOptions { purpose: Purpose::Compare, write_within: None, ..ledger });
                let options = Options { ledger, check: false, diff: false, ..run.options().clone() };
                let rehearsal = run.again_with(options, Rc::new(view::WarningsOnly));
                let foreseen = planning::foresee(&rehearsal, &repository).await?;
                let mut planned = foreseen.plan(&rehearsal, &repository).await?;
                self.consent.admit(&mut planned, Some(saved), &repository)?;
                if !self.dry_run.check {
                    planning::refuse(planned.plan.refusals(&rehearsal, &foreseen.account).await)?;
                }
            }
            Ok(playbooks)
        };
        let reporter = if self.dry_run.check { None } else { Reporter::new(&project, "apply") };
        let mut summary = None;
        let outcome = project.run_if(options, repository.folder(), view, read, |run| {
            repository.remember_hosts(run);
            summary = reporter.is_some().then(|| run.summary());
        });
        reporter
            .zip(summary)
            .inspect(|(reporter, summary)| reporter.applied(summary, matches!(outcome, Ok(0))));
        outcome.inspect(|code| clearance.conclude(*code == 0))
    }

    fn describe(&self, project: Project, repository: &Repository) -> Outcome {
        self.output.refuse_json()?;
        let check: Check = if self.listing.syntax_check { Run::check_modules } else { |_, _| Ok(()) };
        let outlines = project.outline(repository.folder(), |run| read_playbooks(run, repository, check))?;
        let found = || repository.playbooks.iter().map(|path| view::relative(path).into_owned()).collect();
        self.listing.print(
            &if self.selection.playbooks.is_empty() { found() } else { self.selection.playbooks.clone() },
            &outlines,
        );
        Ok(0)
    }
}

type Check = fn(&Run, &[Vec<Play>]) -> Result<(), Error>;

pub fn read_playbooks(run: &Run, repository: &Repository, check: Check) -> Result<Vec<Vec<Play>>, Stop> {
    let playbooks = repository.read(run);
    let checked = playbooks.and_then(|playbooks| check(run, &playbooks).map(|()| playbooks));
    checked.map_err(|error| Stop { error, code: exit::UNREADABLE_PLAYBOOK })
}

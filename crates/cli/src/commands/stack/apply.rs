//! `aplomb stack apply`.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use aplomb_fleet::rollout::{Alarm, pass_gates};
use aplomb_project::{Guard, Inventory};
use aplomb_stacks::change::{self, Outcome as Ended, SavedPlan, Wishes};
use aplomb_stacks::{Estate, inventory};
use aplomb_template::{Result, Text};
use clap::Args;

use super::{CommonFlags, Selection};
use crate::approving::{ApprovalFlags, Document};
use crate::errand::plays_to_reach;
use crate::exit::{self, Outcome};
use crate::flags::{ConnectionFlags, DryRunFlags};
use crate::reporting::Reporter;
use crate::repository::Repository;
use crate::setup::Project;
use crate::{signals, view};

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    selection: Selection,
    /// Apply what `stack plan -o` saved, and only if nothing has moved since
    #[arg(long, value_name = "FILE", conflicts_with_all = ["names", "changed_since", "rebuild"])]
    plan: Option<PathBuf>,
    /// Consent to destroying and replacing resources
    #[arg(long)]
    allow_destroy: bool,
    /// Go on although a stack's state seems lost
    #[arg(long)]
    allow_new_state: bool,
    /// Build templates even if they have not changed, and let Packer replace what they made
    #[arg(long)]
    rebuild: bool,
    /// A gate that needs to be green only after the last wave
    #[arg(long, value_name = "GATE")]
    expect_red: Vec<String>,
    #[command(flatten)]
    pub(super) common: CommonFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    approval: ApprovalFlags,
}

impl Apply {
    pub fn run(&self) -> Outcome {
        let saved = self.plan.as_deref().map(SavedPlan::read).transpose()?;
        // While a signal still ends the wait.
        let clearance =
            self.approval.clear_stacks(self.plan.as_deref().map(Document::read).transpose()?.as_ref())?;
        signals::be_patient();
        let (project, estate) =
            self.common.load_with(self.selection.stack_jobs, |settings, environment| {
                self.connection.adjust(settings, environment)
            })?;
        let selected =
            saved.as_ref().map_or_else(|| self.selection.of(&estate), |saved| saved.selection(&estate))?;
        let wishes = Wishes {
            rebuild: saved.as_ref().map_or(self.rebuild, |saved| saved.rebuild),
            saved,
            allow_destroy: self.allow_destroy,
            allow_new_state: self.allow_new_state,
            expect_red: self.expect_red.clone(),
        };
        let gates = |names: &[Text], settle, soak| read_gates(project.clone(), &estate, names, settle, soak);
        let reporter = Reporter::new(&project, "stack apply");
        let live = view::stack::apply::Live::new(self.common.format);
        let ending = change::apply(&estate, &selected, &wishes, &gates, &|event| live.show(event))?;
        let is_interrupted = estate.is_interrupted() && ending.outcome != Ended::Applied;
        live.finish(&ending, is_interrupted);
        reporter.inspect(|reporter| reporter.applied_stacks(&ending));
        clearance.conclude(ending.outcome == Ended::Applied);
        Ok(match ending.outcome {
            _ if is_interrupted => exit::INTERRUPTED,
            Ended::Applied => 0,
            Ended::Refused => exit::ERROR,
            Ended::Incomplete => exit::UNKNOWN,
            Ended::Halted => exit::HALTED_NOT_RESTORED,
        })
    }
}

/// With the inventory as it is now, since a wave may have made hosts.
fn read_gates(
    mut project: Project,
    estate: &Estate,
    names: &[Text],
    settle: Duration,
    soak: Duration,
) -> Result<Vec<Alarm>> {
    let Project { settings, loader, environment, .. } = &project;
    project.inventory = Inventory::load(&settings.inventory, loader, environment, settings)?;
    let gaps = inventory::add_hosts(estate, &mut project.inventory);
    gaps.unread.into_iter().chain(gaps.refused).next().map_or(Ok(()), Err)?;
    let (repository, options) =
        (Repository::with_any_playbooks(&project, &[])?, project.options(&DryRunFlags::default())?);
    let alarms = project.drive(options, repository.folder(), Rc::new(view::WarningsOnly), async |run| {
        run.learn_plays(&plays_to_reach(run, &repository, None)?)?;
        Ok(pass_gates(run, Guard::named(&repository.guards, names)?, settle, soak).await?)
    });
    alarms.map_err(|stop| stop.error)
}

//! `aplomb plan`.

use std::path::PathBuf;

use aplomb_engine::Summary;
use aplomb_engine::ledger::Purpose;
use aplomb_fleet::plan::SavedPlan;
use aplomb_template::Error;
use clap::Args;

use crate::exit::Outcome;
use crate::flags::DryRunFlags;
use crate::planning::{self, Selected, SelectionFlags};
use crate::view::{self, plan::PlanFlags};

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Plan {
    /// Save the plan here, for `apply --plan` or `rollout --plan`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show a saved plan, and reach no host
    #[arg(long, value_name = "FILE", conflicts_with_all = ["output", "playbooks"])]
    show: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    view: PlanFlags,
}

impl Plan {
    pub fn execute(self) -> Outcome {
        if let Some(path) = &self.show {
            self.view.print(&SavedPlan::read(path)?, &[], None);
            return Ok(0);
        }
        if self.selection.tasks.step {
            return Err(Error::invalid("--step is for `apply`: `plan` changes nothing").into());
        }
        let selected = self.selection.load(None, |_| ())?;
        let ledger = selected.repository.ledger(&selected.project, "plan", Purpose::Compare, false)?;
        let (selection, mut options) =
            (selected.selection()?, selected.options(&DryRunFlags::default(), ledger)?);
        let Selected { project, repository, .. } = selected;
        let path = self.output.as_ref().map(|path| project.environment.cwd.join(path));
        let progress = view::for_progress(&mut options);
        let planned = project.drive(options, repository.folder(), progress.clone(), async |run| {
            Ok(planning::foresee(run, &repository).await?.plan(run, &repository).await?)
        });
        progress.finish(&Summary::default(), None);

        let mut planned = planned?;
        path.iter().for_each(|path| planned.premises.inputs.leave_out(path));
        let (saved, objections) =
            (SavedPlan::new(&planned, selection)?, planned.plan.beyond(&repository.rollout.limits));
        if let Some(path) = path.as_ref().filter(|_| objections.is_empty()) {
            saved.write(path)?;
        }
        self.view.print(&saved, &objections, self.output.as_deref().filter(|_| objections.is_empty()));
        Ok(planning::refuse(objections).map(|()| 0)?)
    }
}

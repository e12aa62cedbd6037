//! `aplomb plan`.

use std::path::PathBuf;

use aplomb_engine::Summary;
use aplomb_engine::ledger::Purpose;
use aplomb_fleet::plan::SavedPlan;
use clap::Args;

use crate::approving::{Document, SubmitFlags};
use crate::exit::Outcome;
use crate::flags::DryRunFlags;
use crate::planning::{self, Selected, SelectionFlags};
use crate::view::{self, plan::PlanFlags};

#[derive(Args)]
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
    #[command(flatten)]
    submit: SubmitFlags,
}

impl Plan {
    pub fn execute(self) -> Outcome {
        let server = self.submit.server()?;
        let submit =
            |document| server.as_ref().map_or(Ok(()), |client| self.submit.send(client, document, None));
        if let Some(path) = &self.show {
            let (saved, document) = planning::read_plan(path)?;
            self.view.print(&saved, &document, &[], None);
            return Ok(submit(&document).map(|()| 0)?);
        }
        self.submit.require_file(self.output.as_deref())?;
        let selected = self.selection.load(None, |_| ())?;
        let ledger = selected.repository.ledger(&selected.project, "plan", Purpose::Compare, false)?;
        let (selection, mut options) =
            (selected.selection(), selected.options(&DryRunFlags::default(), ledger)?);
        let Selected { project, repository, .. } = selected;
        let path = self.output.as_ref().map(|path| project.environment.cwd.join(path));
        let progress = view::for_progress(&mut options);
        let planned = project.drive(options, repository.folder(), progress.clone(), async |run| {
            Ok(planning::foresee(run, &repository).await?.plan(run, &repository).await?)
        });
        progress.finish(&Summary::default(), None);

        let mut planned = planned?;
        path.iter().for_each(|path| planned.premises.inputs.leave_out(path));
        planned.plan.authors = self.submit.authors(Some(&repository.root));
        let (saved, objections) =
            (SavedPlan::new(&planned, selection)?, planned.plan.beyond(&repository.rollout.limits));
        if let Some(path) = path.as_ref().filter(|_| objections.is_empty()) {
            saved.write(path)?;
        }
        let document = Document::of(saved.to_json());
        self.view.print(
            &saved,
            &document,
            &objections,
            self.output.as_deref().filter(|_| objections.is_empty()),
        );
        Ok(planning::refuse(objections).and_then(|()| submit(&document)).map(|()| 0)?)
    }
}

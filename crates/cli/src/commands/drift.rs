//! `aplomb drift`.

use std::rc::Rc;

use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, Purpose};
use aplomb_fleet::{Assessment, Kind, Verdict};
use aplomb_template::{Error, Text};
use clap::Args;

use crate::exit::{self, Outcome, Stop};
use crate::flags::{ConnectionFlags, DryRunFlags, ProjectFlags, TaskFlags};
use crate::repository::Repository;
use crate::setup::Project;
use crate::view;

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Drift {
    /// Playbooks to compare [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Note in each host's ledger what agrees, so that later edits are told from changes in the repository
    #[arg(long)]
    record: bool,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    tasks: TaskFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    output: view::verdict::VerdictFlags,
}

impl Drift {
    pub fn execute(self) -> Outcome {
        let project = Project::load(&self.project, |settings, environment| {
            self.connection.adjust(settings, environment);
            self.tasks.adjust(settings);
        })?;
        let repository = Repository::new(&project, &self.playbooks)?;
        let command = if self.record { "drift --record" } else { "drift" };
        let mut ledger = repository.ledger(&project, command, Purpose::Compare, self.record)?;
        ledger.watch = repository.rules.watch.iter().map(Text::to_string).collect();
        let mut options = project.options(&DryRunFlags::default())?;
        options.start_at_task.clone_from(&self.tasks.start_at_task);
        options.ledger = Some(ledger);
        let assessment =
            project.drive(options, repository.folder(), Rc::new(view::WarningsOnly), async |run| {
                let (account, assessment) = compare(run, &repository).await?;
                if self.record {
                    record(run, &account, &assessment).await?;
                }
                Ok(assessment)
            })?;
        self.output.print(&assessment);
        Ok(match assessment.verdict() {
            Verdict::Agrees => 0,
            Verdict::Drift => exit::DRIFT,
            Verdict::Unknown => exit::UNKNOWN,
        })
    }
}

/// Goes through the playbooks in pretence and judges what it finds.
pub async fn compare(run: &Run, repository: &Repository) -> Result<(Account, Assessment), Stop> {
    let playbooks = repository.read(run)?;
    run.check_support(&playbooks)?;
    run.execute(playbooks).await?;
    repository.remember_hosts(run);
    let account = run.take_account();
    let assessment = aplomb_fleet::assess(run, &account, &repository.rules, &repository.roll).await?;
    Ok((account, assessment))
}

async fn record(run: &Run, account: &Account, assessment: &Assessment) -> Result<(), Error> {
    let differing = assessment.findings.iter().filter(|finding| finding.kind != Kind::UpdateAvailable);
    let differing: std::collections::HashSet<_> =
        differing.filter_map(|finding| finding.book.zip(finding.resource.clone())).collect();
    let agrees = |book: usize, resource: &aplomb_protocol::Resource| {
        [resource.clone(), resource.whole()]
            .into_iter()
            .all(|resource| !differing.contains(&(book, resource)))
    };
    run.commit(account, &agrees).await.into_iter().next().map_or(Ok(()), Err)
}

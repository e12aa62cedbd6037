//! `aplomb drift`.

use std::collections::HashSet;
use std::future::pending;
use std::time::Duration;

use aplomb_engine::ledger::{Account, Purpose};
use aplomb_engine::{Run, Summary};
use aplomb_fleet::{Assessment, Extent, Kind, guards};
use aplomb_project::playbook::Play;
use aplomb_protocol::Resource;
use aplomb_pytext::parse_duration;
use aplomb_template::{Error, Text};
use clap::Args;

use super::slow_hosts::others_verdict;
use crate::errand::plays_to_reach;
use crate::exit::{self, Outcome, Stop};
use crate::flags::{ConnectionFlags, DryRunFlags, ProjectFlags, TaskFlags};
use crate::invocation::Invocation;
use crate::reporting::Reporter;
use crate::repository::Repository;
use crate::setup::Project;
use crate::stacks::{Survey, SurveyFlags};
use crate::view;
use crate::view::verdict::{Report, VerdictFlags};

#[derive(Args)]
pub struct Drift {
    #[command(flatten)]
    invocation: Invocation,
    /// Playbooks to compare [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Note in each host's ledger what agrees, so that later edits are told from changes in the repository
    #[arg(long)]
    record: bool,
    /// Once the other hosts' verdict is known, wait this long for slow ones and then count them as unknown
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    wait_for_slow: Option<Duration>,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    tasks: TaskFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    stacks: SurveyFlags,
    #[command(flatten)]
    output: VerdictFlags,
}

impl Drift {
    pub fn execute(self) -> Outcome {
        self.run().map_err(|stop| {
            self.output.print_failure(&stop.error, jiff::Timestamp::now().as_second());
            stop.without_verdict()
        })
    }

    fn run(&self) -> Outcome {
        let mut project = Project::load_without_stacks(&self.project, |settings, environment| {
            self.connection.adjust(settings, environment);
            self.tasks.adjust(settings);
        })?;
        let mut repository = Repository::with_any_playbooks(&project, &self.playbooks)?;
        let selects_tasks = !project.settings.tags_run.is_empty() || self.tasks.start_at_task.is_some();
        let asks_for_hosts =
            selects_tasks || self.record || project.limit.is_some() || !self.playbooks.is_empty();
        let survey =
            self.stacks.survey(&project, asks_for_hosts, selects_tasks || project.limit.is_some())?;
        let has_only_stacks = repository.playbooks.is_empty()
            && repository.guards.is_empty()
            && repository.rules.watch.is_empty()
            && repository.rules.expect.is_empty()
            && (survey.has_stacks() || survey.has_proxmox());
        let has_hosts = asks_for_hosts || !(survey.is_alone() || has_only_stacks);
        if has_hosts
            && (repository.guards.is_empty()
                || !repository.rules.watch.is_empty()
                || selects_tasks
                || self.record)
        {
            repository.require_playbooks()?;
        }
        let name = project.file.as_ref().and_then(|file| file.name.clone());
        let verbose = project.settings.verbosity > 0;
        let reporter =
            Reporter::new(&project, "drift").map(|it| (it, self.extent(&project, &repository, &survey)));
        let assessment = survey.beside(|| {
            if !has_hosts {
                return Ok(Assessment::default());
            } else if !self.project.names_inventory() {
                survey.add_hosts(&mut project)?;
            }
            super::recover::complete_guards(&project, &mut repository);
            self.assess(project, &repository)
        })?;
        self.output.print(&Report {
            assessment: &assessment,
            project: name.as_deref(),
            invocation: &self.invocation,
            now: jiff::Timestamp::now().as_second(),
            verbose,
        });
        reporter.inspect(|(reporter, extent)| reporter.compared(&assessment, *extent));
        Ok(exit::of_verdict(assessment.verdict()))
    }

    fn extent(&self, project: &Project, repository: &Repository, survey: &Survey) -> Extent {
        if project.selects_by_tags()
            || self.tasks.start_at_task.is_some()
            || !repository.has_every_playbook(project)
        {
            Extent::SomeTasks
        } else if project.limit.is_some() || survey.is_narrowed() {
            Extent::SomeSubjects
        } else {
            Extent::Everything
        }
    }

    fn assess(&self, project: Project, repository: &Repository) -> Result<Assessment, Stop> {
        let command = if self.record { "drift --record" } else { "drift" };
        let mut ledger = repository.ledger(&project, command, Purpose::Compare, self.record)?;
        ledger.watch = repository.rules.watch.iter().map(Text::to_string).collect();
        let mut options = project.options(&DryRunFlags::default())?;
        options.start_at_task.clone_from(&self.tasks.start_at_task);
        options.ledger = Some(ledger);
        let progress = view::for_progress(&mut options);
        let assessment = project.drive(options, repository.folder(), progress.clone(), async |run| {
            let (account, assessment) = tokio::select! {
                whole = compare_with_guards(run, repository) => whole?,
                partial = self.give_up_on_slow_hosts(run, repository) => return Ok(partial),
            };
            if self.record {
                record(run, &account, &assessment).await?;
            }
            Ok(assessment)
        });
        progress.finish(&Summary::default(), None);
        assessment
    }

    async fn give_up_on_slow_hosts(&self, run: &Run, repository: &Repository) -> Assessment {
        // The whole run meets the same fault, and tells it.
        let Ok(assessment) = others_verdict(run, repository).await else { return pending().await };
        if self.wait_for_slow != Some(Duration::ZERO) {
            let (invocation, now) = (&self.invocation, jiff::Timestamp::now().as_second());
            let report = Report { assessment: &assessment, project: None, invocation, now, verbose: false };
            self.output.print_meanwhile(&report);
        }
        tokio::time::sleep(self.wait_for_slow.unwrap_or(Duration::MAX)).await;
        assessment
    }
}

/// Goes through the playbooks in pretence and judges what it finds.
pub async fn compare(run: &Run, repository: &Repository) -> Result<(Account, Assessment), Stop> {
    judge(run, repository, repository.read(run)?).await
}

/// The whole verdict.
pub async fn compare_with_guards(run: &Run, repository: &Repository) -> Result<(Account, Assessment), Stop> {
    if repository.guards.is_empty() {
        return compare(run, repository).await;
    }
    let (all, playbooks) = (Vec::from_iter(&repository.guards), repository.read(run)?);
    let has_plays = !playbooks.is_empty();
    run.learn_plays(&if has_plays { playbooks.clone() } else { plays_to_reach(run, repository, None)? })?;
    guards::send_ahead(run, &all)?;
    let (account, mut assessment) = judge(run, repository, playbooks).await?;
    assessment.add_guards(&all, guards::check(run, &all, None).await?);
    if !has_plays && assessment.guards.is_empty() {
        return Err(super::guard::left_out(&assessment).into());
    }
    repository.remember_hosts(run);
    Ok((account, assessment))
}

async fn judge(
    run: &Run,
    repository: &Repository,
    playbooks: Vec<Vec<Play>>,
) -> Result<(Account, Assessment), Stop> {
    run.check_support(&playbooks)?;
    run.execute(playbooks).await?;
    repository.remember_hosts(run);
    let account = run.take_account();
    let assessment = aplomb_fleet::assess(run, &account, &repository.rules, &repository.roll).await?;
    Ok((account, assessment))
}

async fn record(run: &Run, account: &Account, assessment: &Assessment) -> Result<(), Error> {
    let differing = assessment.findings.iter().filter(|finding| finding.kind != Kind::UpdateAvailable);
    let differing: HashSet<_> =
        differing.filter_map(|finding| finding.book.zip(finding.resource.clone())).collect();
    let agrees = |book: usize, resource: &Resource| {
        [resource.clone(), resource.whole()]
            .into_iter()
            .all(|resource| !differing.contains(&(book, resource)))
    };
    run.commit(account, &agrees).await.into_iter().next().map_or(Ok(()), Err)
}

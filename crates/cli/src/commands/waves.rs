//! `aplomb rollout --agents`.

use std::collections::HashSet;
use std::time::Duration;

use aplomb_api::{Agent, NewRollout, Patience, Rollout, RolloutState};
use aplomb_client::escape;
use aplomb_fleet::git;
use aplomb_fleet::rollout::layout;
use aplomb_project::Guard;
use aplomb_project::project_file::RolloutRules;
use aplomb_pytext::parse_duration;
use aplomb_template::{Error, Result};
use clap::Args;
use serde_json::json;

use crate::exit::{self, Outcome};
use crate::flags::ProjectFlags;
use crate::remote::{self, Remote};
use crate::repository::Repository;
use crate::setup::Project;
use crate::view;
use crate::view::orders::{Progress, write_ending};
use crate::view::tally::{DataFlags, briefly};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(1800);

#[derive(Args)]
#[command(next_help_heading = "Across agents")]
pub struct AgentFlags {
    /// Have the server take the checked-out commit to enrolled agents, wave by wave
    #[arg(long, conflicts_with_all = [
        "playbooks", "plan", "resume", "undo", "expect_red", "extra_vars", "tags", "skip_tags", "start_at_task",
        "overwrite", "take_over", "allow_irreversible", "break_glass",
    ])]
    pub agents: bool,
    /// Starting the same rollout with the same id again only follows it [default: a new one]
    #[arg(long, requires = "agents")]
    id: Option<String>,
    /// How long a wave may take before its soak [default: 30m]
    #[arg(long, value_name = "TIME", requires = "agents", value_parser = parse_duration)]
    wave_deadline: Option<Duration>,
}

impl AgentFlags {
    pub fn roll_out(&self, flags: &ProjectFlags, output: DataFlags) -> Outcome {
        let (remote, project) = (Remote::find()?, Project::load(flags, |_, _| ())?);
        let repository = Repository::with_any_playbooks(&project, &[])?;
        let (rules, hosts) =
            (&repository.rollout, enrolled_hosts(&remote, &project, flags.limit.as_deref())?);
        require_possible(rules, hosts.len())?;
        require_readers(&repository, &project, &hosts, flags.limit.as_deref())?;
        let finish = self.wave_deadline.unwrap_or(DEFAULT_DEADLINE) + rules.settle + rules.soak;
        let new = NewRollout {
            id: self.id.clone().unwrap_or_else(remote::new_id),
            revision: revision(&repository)?,
            project: project.file.as_ref().and_then(|file| file.name.clone()),
            layout: layout(rules, &project.inventory)?,
            patience: Patience { fetch: rules.deadline.as_secs(), finish: finish.as_secs() },
            hosts,
        };
        follow(&remote, &remote.insist::<Rollout>("/rollouts", &new.id, &new)?.id, output)
    }
}

fn revision(repository: &Repository) -> Result<String> {
    let head = git::head(&repository.root);
    let head =
        head.ok_or_else(|| Error::invalid("--agents rolls out a commit, and this is no Git checkout"))?;
    if git::changed_files(&repository.root, &head).is_some_and(|changed| !changed.is_empty()) {
        view::print_warning(&Error::invalid(
            "the checkout has uncommitted changes, which the agents do not get",
        ));
    }
    Ok(head)
}

/// In the inventory's order.
fn enrolled_hosts(remote: &Remote, project: &Project, limit: Option<&str>) -> Result<Vec<String>> {
    let agents: Vec<Agent> = remote.get("/agents")?;
    let enrolled: HashSet<String> =
        agents.into_iter().filter(|it| it.revoked.is_none()).map(|it| it.host).collect();
    let inventory = &project.inventory;
    let chosen = match limit {
        Some(limit) => inventory.limit(limit, &project.environment)?,
        None => inventory.hosts().collect(),
    };
    let (hosts, others): (Vec<_>, Vec<_>) = chosen
        .into_iter()
        .map(|host| inventory.name(host).to_string())
        .partition(|name| enrolled.contains(name));
    if hosts.is_empty() {
        let error = Error::invalid("none of the selected hosts has an enrolled agent");
        return Err(error.with_hint("`aplomb agent list` shows the names that they enrolled with"));
    } else if !others.is_empty() {
        view::print_warning(&Error::invalid(format!(
            "left out, with no enrolled agent: {}",
            briefly(others)
        )));
    }
    Ok(hosts)
}

/// There is no controller to make a plan or to run a playbook.
fn require_possible(rules: &RolloutRules, hosts: usize) -> Result<()> {
    let impossible = [
        ("before_wave", rules.before_wave.is_some()),
        ("after_wave", rules.after_wave.is_some()),
        ("on_failure", rules.on_failure.is_some()),
        ("max_deletions", rules.limits.deletions.is_some()),
        ("protected", !rules.limits.protected.is_empty()),
    ];
    if let Some((key, _)) = impossible.iter().find(|(_, is_set)| *is_set) {
        let error = Error::invalid(format!("a rollout across agents cannot keep to `rollout.{key}`"));
        return Err(error.with_hint("roll out over SSH, without --agents"));
    }
    if let Some(most) = rules.limits.hosts.filter(|most| hosts > *most) {
        return Err(Error::invalid(format!(
            "the rollout is for {hosts} hosts, and `rollout.max_hosts` is {most}"
        )));
    }
    if !rules.revert.is_empty() {
        view::print_warning(&Error::invalid("agents do not run `rollout.revert`"));
    }
    Ok(())
}

/// An agent reads a gate for its own host alone. One that no agent reads would pass for green.
fn require_readers(
    repository: &Repository,
    project: &Project,
    hosts: &[String],
    limit: Option<&str>,
) -> Result<()> {
    let (inventory, hosts) = (&project.inventory, hosts.iter().map(String::as_str).collect::<HashSet<_>>());
    let limit = limit.map(|limit| inventory.limit(limit, &project.environment)).transpose()?;
    let limit: Option<HashSet<_>> = limit.map(HashSet::from_iter);
    for gate in Guard::named(&repository.guards, &repository.rollout.gates)? {
        let Some(pattern) = &gate.hosts else { continue };
        let mut own = inventory.select(pattern).map_err(|error| error.at(pattern.origin()))?.hosts;
        own.retain(|host| !inventory.is_implicit(*host) && limit.as_ref().is_none_or(|it| it.contains(host)));
        let why = if gate.check.compares_hosts() {
            "it compares hosts"
        } else if !own.is_empty() && !own.iter().any(|host| hosts.contains(inventory.name(*host).as_str())) {
            "none of its hosts has an enrolled agent"
        } else {
            continue;
        };
        let error = Error::invalid(format!("no agent can read the gate `{}`: {why}", gate.name));
        return Err(error.with_hint("roll out over SSH, without --agents"));
    }
    Ok(())
}

pub fn follow(remote: &Remote, id: &str, output: DataFlags) -> Outcome {
    let mut progress = Progress::default();
    let ended = remote.follow(&format!("/rollouts/{}", escape(id)), |rollout: &Rollout| {
        if !output.is_json() {
            progress.show(rollout);
        }
        rollout.ended.is_some()
    });
    let rollout =
        ended.map_err(|error| error.with_hint(format!("`aplomb order follow {id}` tries again")))?;
    output.print(
        |page| write_ending(page, &rollout),
        || json!({"format": 1, "outcome": rollout.state, "rollout": rollout}),
    );
    Ok(match rollout.state {
        RolloutState::Landed => 0,
        RolloutState::Restored => exit::HALTED_AND_RESTORED,
        _ => exit::HALTED_NOT_RESTORED,
    })
}

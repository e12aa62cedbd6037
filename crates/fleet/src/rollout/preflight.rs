//! What a rollout refuses or warns of before its first write.

use std::collections::{BTreeSet, HashSet};

use aplomb_project::playbook::{Keyword, Task};
use aplomb_pytext::abridge;
use aplomb_template::{Error, Result, Value};

use super::{Past, Progress, Rollout, gates};
use crate::plan::Plan;

impl Rollout<'_> {
    /// Refuses if a gate is red already, and says what a host could not undo alone.
    pub(super) async fn check_beforehand(&self, hosts: &[String]) -> Result<()> {
        let readings = self.gates.read_all().await?;
        let red = gates::alarms(readings.iter().filter(|reading| !self.expect_red.contains(&reading.guard)));
        if let Some(first) = red.first() {
            let list = abridge(red.iter().map(ToString::to_string), 5, "\n  ");
            let flag = aplomb_pytext::shell::join(["--expect-red", &first.what]);
            return Err(Error::invalid(format!("a gate is already red, before any change:\n  {list}"))
                .with_hint(format!("nothing was written; if this change is the fix, pass {flag}")));
        }
        let names: Vec<&str> = hosts.iter().map(String::as_str).collect();
        let mut warnings =
            if hosts.is_empty() { Vec::new() } else { self.hooks.check_hosts(self.planning, &names)? };
        let mut needs = indexmap::IndexMap::<&String, Vec<&str>>::new();
        for host in &names {
            self.switches
                .needs_controller(host)
                .iter()
                .for_each(|why| needs.entry(why).or_default().push(host));
        }
        warnings.extend(needs.into_iter().map(|(why, hosts)| {
            let hosts = first_of(&hosts).unwrap_or_default();
            Error::invalid(format!("undoing {hosts} would need the controller: {why}"))
        }));
        warnings.iter().for_each(|warning| self.spectator.see(Progress::Warning(warning)));
        Ok(())
    }

    /// The plan shows a `run_once` task on one host, and each wave runs it on one of its own.
    pub(super) fn warn_of_repeats(&self, plan: &Plan, waves: usize) {
        let steps = plan.unpredictable.iter().chain(&plan.actions).map(|step| &step.source);
        let planned: HashSet<&String> =
            plan.changes.iter().map(|change| &change.source).chain(steps).flatten().collect();
        let is_once = |task: &&Task| {
            task.context
                .values(Keyword::RunOnce)
                .next()
                .is_some_and(|flag| !matches!(flag, Value::Bool(false)))
        };
        let origins = self.account.tasks().filter(is_once).filter_map(|task| task.origin.as_ref());
        let sources: BTreeSet<String> =
            origins.map(|at| format!("{}:{}", self.ledger.relative(&at.file), at.line)).collect();
        for source in sources.iter().filter(|source| waves > 1 && planned.contains(source)) {
            let warning = Error::invalid(format!("the `run_once` task at {source} runs once in each wave"))
                .with_hint(
                    "for one host only, replace it with `when: inventory_hostname == ansible_play_hosts_all[0]`",
                );
            self.spectator.see(Progress::Warning(&warning));
        }
    }

    /// A digest of the playbooks and of the choice among their tasks.
    pub(super) fn scope(&self) -> String {
        let options = self.planning.options();
        let plays = self.playbooks.iter().flatten();
        let files: BTreeSet<String> =
            plays.flat_map(|play| &play.context.files).map(|file| self.ledger.relative(file)).collect();
        let [tags, skipped] =
            [&options.settings.tags_run, &options.settings.tags_skip].map(BTreeSet::from_iter);
        let scope = serde_json::json!([files, tags, skipped, options.start_at_task]);
        blake3::hash(scope.to_string().as_bytes()).to_string()
    }

    pub fn require_resumable(&self, past: &Past) -> Result<()> {
        // An undo counts only the runs that are later than the rollout's start.
        if self.ledger.run.id <= past.id {
            return Err(Error::invalid(format!(
                "by this machine's clock, the rollout {} has yet to begin",
                past.id
            ))
            .with_hint("set the clock, or wait until that time, which is in UTC"));
        }
        // Another selection would make another change.
        if !past.scope.is_empty() && past.scope != self.scope() {
            return Err(Error::invalid(format!("the rollout {} had other playbooks or tags", past.id))
                .with_hint("give those that it had, or take it back with --undo"));
        }
        past.require_all_seen()
    }
}

/// `h1 and 2 more`.
pub(super) fn first_of(hosts: &[&str]) -> Option<String> {
    (!hosts.is_empty()).then(|| abridge(hosts, 1, ""))
}

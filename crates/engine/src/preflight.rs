//! Which hosts and tasks a run is for, and the refusal of a selection that would do nothing.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use aplomb_project::HostId;
use aplomb_project::playbook::{Context, Play, Task, each_task};
use aplomb_pytext::wildcard;
use aplomb_template::{Error, Origin, Result, Text, Value};

use crate::run::Run;
use crate::variables::Vars;
use crate::{Options, actions};

const TAGS_OF_ANY_TASK: [&str; 4] = ["all", "tagged", "untagged", "always"];

pub struct Selected {
    /// The task of `--start-at-task` is still to come.
    seeking: Cell<bool>,
    /// `--step` still asks.
    stepping: Cell<bool>,
    /// The first pattern that matched nothing, until any play has a host.
    no_hosts: RefCell<Option<Error>>,
    any_hosts: Cell<bool>,
    seen_tags: RefCell<HashSet<String>>,
}

impl Selected {
    pub fn new(options: &Options) -> Selected {
        Selected {
            seeking: Cell::new(options.start_at_task.is_some()),
            stepping: Cell::new(options.step),
            no_hosts: RefCell::default(),
            any_hosts: Cell::new(false),
            seen_tags: RefCell::default(),
        }
    }

    /// The hosts that a play's pattern and `--limit` leave.
    pub fn hosts(&self, run: &Run, pattern: &str, origin: Option<&Origin>) -> Result<Vec<HostId>> {
        let inventory = run.inventory.borrow();
        let selection = inventory.select(pattern).map_err(|error| error.at(origin))?;
        let (mut hosts, known) = (selection.hosts, run.hosts_known_to(origin));
        hosts.retain(|host| host.0 < known);
        let mut fault = Error::invalid(format!("no play matches any host: `{pattern}` has none")).at(origin);
        for term in &selection.unmatched {
            let name = term.trim_start_matches(['!', '&']);
            run.warn(
                Error::invalid(format!("`{name}` names no host and no group"))
                    .suggesting(name, inventory.names()),
            );
            fault = fault.suggesting(name, inventory.names());
        }
        if inventory.hosts().next().is_none() {
            fault = fault.with_hint("the inventory is empty; name one with -i");
        }
        if let Some(limit) = run.options.limit.as_ref().filter(|_| !hosts.is_empty()) {
            let allowed: HashSet<_> = inventory.limit(limit, &run.options.environment)?.into_iter().collect();
            hosts.retain(|host| allowed.contains(host));
            fault = Error::invalid(format!(
                "no play matches any host: `{pattern}` has none within --limit {limit}"
            ));
        }
        self.any_hosts.set(self.any_hosts.get() || !hosts.is_empty());
        self.no_hosts.borrow_mut().get_or_insert(fault);
        Ok(hosts)
    }

    pub fn is_seeking(&self) -> bool {
        self.seeking.get()
    }

    /// Whether `--start-at-task` lets this task run. Tasks must be offered in order.
    pub fn has_started(&self, run: &Run, task: &Task) -> bool {
        if self.seeking.get() && is_start(&run.options, task) {
            self.seeking.set(false);
        }
        !self.seeking.get()
    }

    /// Whether `--step` lets the task of this name run.
    pub async fn is_confirmed(&self, run: &Run, name: &str) -> Result<bool> {
        if !self.stepping.get() {
            return Ok(true);
        }
        let answer = run.ask(&format!("Perform task: TASK: {name} (N)o/(y)es/(c)ontinue: "), true).await?;
        let answer =
            answer.ok_or_else(|| Error::invalid("--step needs a terminal to ask on"))?.trim().to_lowercase();
        if matches!(&*answer, "c" | "continue") {
            self.stepping.set(false);
        }
        Ok(matches!(&*answer, "y" | "yes" | "c" | "continue"))
    }

    /// Whether `--tags` and `--skip-tags` let this task run.
    pub fn has_tags<'r>(
        &self,
        run: &Run,
        task: &Task,
        vars: impl FnOnce() -> Result<Vars<'r>>,
    ) -> Result<bool> {
        let settings = &run.options.settings;
        if settings.tags_run.is_empty() && settings.tags_skip.is_empty() && task.context.tags.is_empty() {
            return Ok(true);
        }
        let tags = tags_of(&task.context, vars)?;
        let selected = tags_select(&tags, &settings.tags_run, &settings.tags_skip);
        if selected && !settings.tags_run.is_empty() {
            self.seen_tags.borrow_mut().extend(tags);
        }
        Ok(selected)
    }

    /// After the run: fails if it had no host, or no task with any of the tags that were asked for.
    pub fn check_used(&self, run: &Run) -> Result<()> {
        if let Some(fault) = self.no_hosts.take().filter(|_| !self.any_hosts.get()) {
            return Err(fault);
        }
        if let Some(name) = run.options.start_at_task.as_ref().filter(|_| self.seeking.get()) {
            return Err(Error::invalid(format!("--start-at-task `{name}` is in no play that has hosts")));
        }
        for tag in self.unused_tags(run, &HashSet::new())? {
            run.warn(Error::invalid(format!("--tags `{tag}` selects no task")));
        }
        Ok(())
    }

    /// The tags that were asked for and selected nothing. It is an error if all are.
    fn unused_tags<'r>(&self, run: &'r Run, known: &HashSet<String>) -> Result<Vec<&'r String>> {
        let (asked, seen) = (&run.options.settings.tags_run, self.seen_tags.borrow());
        let unused =
            asked.iter().filter(|tag| !seen.contains(*tag) && !TAGS_OF_ANY_TASK.contains(&tag.as_str()));
        let unused: Vec<_> = unused.collect();
        match unused.first() {
            Some(tag) if unused.len() == asked.len() => {
                Err(Error::invalid(format!("--tags `{}` selects no task", asked.join(",")))
                    .suggesting(tag, known))
            }
            _ => Ok(unused),
        }
    }
}

pub fn tags_of<'r>(context: &Context, vars: impl FnOnce() -> Result<Vars<'r>>) -> Result<Vec<String>> {
    let mut tags = Value::from(context.tags.clone());
    if context.tags.iter().any(|tag| tag.as_text().is_some_and(Text::is_template)) {
        tags = vars()?.resolve(&tags)?;
    }
    Ok(tags.as_items().iter().flat_map(Value::as_items).map(Value::to_string).collect())
}

fn tags_select(tags: &[String], only: &[String], skip: &[String]) -> bool {
    let has = |list: &[String], tag: &str| list.iter().any(|known| known == tag);
    let named_in = |list: &[String]| {
        tags.iter().any(|tag| list.contains(tag)) || (tags.is_empty() && has(list, "untagged"))
    };
    let by_default = only.is_empty() || has(only, "all") || (has(only, "tagged") && !tags.is_empty());
    let wanted = has(tags, "always") || named_in(only) || (by_default && !has(tags, "never"));
    let skipped = match has(skip, "all") {
        true => !has(tags, "always") || has(skip, "always"),
        false => named_in(skip) || (has(skip, "tagged") && !tags.is_empty()),
    };
    wanted && !skipped
}

pub fn is_start(options: &Options, task: &Task) -> bool {
    let (Some(start), Some(name)) = (&options.start_at_task, &task.name) else { return false };
    let with_role = task.context.role.as_ref().map(|role| format!("{} : {name}", role.name));
    [Some(name.as_str()), with_role.as_deref()]
        .into_iter()
        .flatten()
        .any(|name| name == start || wildcard::matches(start, name))
}

pub fn each_static_task<'a>(play: &'a Play, visit: &mut dyn FnMut(&'a Task, bool)) {
    play.sections
        .iter()
        .for_each(|section| each_task(section, &mut |task, in_rescue| visit(task, in_rescue)));
}

/// Refuses, before anything runs, a selection that certainly matches nothing.
pub fn check_selection(run: &Run, playbooks: &[Vec<Play>]) -> Result<()> {
    let options = &run.options;
    if let Some(limit) = &options.limit {
        run.inventory.borrow().limit(limit, &options.environment)?;
    }
    let (mut names, mut known_tags) = (Vec::new(), HashSet::new());
    let (mut has_start, mut may_find_more) = (false, false);
    for play in playbooks.iter().flatten() {
        each_static_task(play, &mut |task, _| {
            has_start |= is_start(options, task);
            names.extend(&task.name);
            known_tags.extend(task.context.tags.iter().map(Value::to_string));
            let selected =
                run.selected.has_tags(run, task, || Ok(Vars::before_hosts(run, &task.context, &play.vars)));
            may_find_more |= selected.map_or(true, |selected| selected && task.is_include());
        });
    }
    if let Some(start) = options.start_at_task.as_ref().filter(|_| !has_start) {
        return Err(Error::invalid(format!("--start-at-task `{start}` names no task"))
            .with_hint("a task inside a dynamic include cannot be the start")
            .suggesting(start, names));
    }
    if !may_find_more {
        run.selected.unused_tags(run, &known_tags)?;
    }
    Ok(())
}

/// Refuses an unknown module that a host will certainly reach. Any other fails only the hosts that reach it.
pub fn check_support(run: &Run, playbooks: &[Vec<Play>]) -> Result<()> {
    for play in playbooks.iter().flatten().filter(|_| run.options.start_at_task.is_none()) {
        let pattern = play.keyword("hosts").and_then(Value::as_text).filter(|pattern| !pattern.is_template());
        let selection = pattern.and_then(|pattern| run.inventory.borrow().select(pattern).ok());
        let mut certain =
            selection.is_some_and(|selection| !selection.hosts.is_empty()) && run.options.limit.is_none();
        let mut fault = None;
        each_static_task(play, &mut |task, in_rescue| {
            certain &= task.action.module() != "meta"
                || task.action.args.values().all(|what| *what == "flush_handlers".into());
            let selected =
                || run.selected.has_tags(run, task, || Err(Error::invalid("not known yet"))).unwrap_or(false);
            let reached = certain && !in_rescue && task.context.when.is_empty() && task.looping.is_none();
            if fault.is_none() && reached && !task.action.name.is_template() && selected() {
                fault = actions::bridged::choose(run, &task.context, &task.action.name).err();
            }
        });
        if let Some(fault) = fault {
            return Err(fault);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn tags() {
        let cases = [
            // tags, --tags, --skip-tags, runs
            ("", "", "", true),
            ("never", "", "", false),
            ("never a", "a", "", true),
            ("never a", "all", "", false),
            ("always", "a", "", true),
            ("always", "a", "always", false),
            ("always", "", "all", true),
            ("", "untagged", "", true),
            ("a", "untagged", "", false),
            ("a", "tagged", "", true),
            ("a b", "a", "b", false),
            ("", "", "untagged", false),
            ("a", "", "tagged", false),
        ];
        let list = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        for (tags, only, skip, runs) in cases {
            assert_eq!(
                super::tags_select(&list(tags), &list(only), &list(skip)),
                runs,
                "{tags}|{only}|{skip}"
            );
        }
    }
}

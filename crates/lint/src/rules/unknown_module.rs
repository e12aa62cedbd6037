//! Modules and parameters that nothing has. It takes ansible-core to be sure.

use std::collections::HashSet;

use aplomb_engine::support::{Runner, runner};
use aplomb_project::playbook::Keyword;

use super::{Checked, Rule};
use crate::repository::Repository;
use crate::{Finding, Level};

pub const RULE: Rule = Rule {
    id: "unknown-module",
    summary: "Neither Aplomb nor ansible-core has a module or a parameter",
    check,
};

fn check(repository: &Repository, checked: &mut Checked) {
    let mut seen = HashSet::new();
    for scene in &repository.scenes {
        let loader = &repository.area_of(&scene.playbook).loader;
        let tasks = scene.steps.iter().filter(|step| step.is_linted).map(|step| &step.task);
        for task in tasks.filter(|task| !task.action.name.is_template() && seen.insert(&task.origin)) {
            let error = match runner(loader, task) {
                Runner::Missing(error) => error,
                Runner::Refused(error) => {
                    checked.add(Finding::of_error(Level::Error, &error));
                    continue;
                }
                Runner::Native | Runner::Bridge => continue,
            };
            // A collection or a role that is yet to be installed may bring it.
            let may_come = task.action.module().contains('.')
                || error.hint().is_some_and(|hint| hint.contains("ansible-galaxy"))
                || task.context.values(Keyword::Collections).next().is_some()
                || !scene.is_whole
                || scene.is_made_up;
            if loader.bridge().start().is_err() {
                return checked.could_not(
                    "without ansible-core, a mistyped module counts as one that needs the bridge",
                );
            }
            if !may_come {
                checked.add(Finding::of_error(Level::Error, &error));
            }
        }
    }
}

/// The tests of the program cover it with ansible-core.
#[test]
fn cases() {
    crate::fixture::check(
        &RULE,
        "",
        &[
            ("--- site.yml\n- {hosts: all, tasks: [ping: ]}", ""),
            ("--- site.yml\n- {hosts: all, tasks: [pnig: ]}", "unchecked: without ansible-core*"),
        ],
    );
}

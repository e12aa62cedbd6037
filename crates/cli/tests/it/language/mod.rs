//! What no recording of ansible-core can show: where Aplomb is stricter, and what happens between runs.

mod expressions;
mod fact_cache;
mod false_greens;
mod lookups;
mod masking;

use libtest_mimic::Trial;

use crate::support::{Project, Run};

pub fn tests() -> Vec<Trial> {
    [expressions::tests, fact_cache::tests, false_greens::tests, lookups::tests, masking::tests]
        .iter()
        .flat_map(|suite| suite())
        .collect()
}

/// `site.yml` runs `tasks` on the local host `web1`. The group `spare` is empty.
fn site(tasks: &str) -> Project {
    let project = Project::new();
    project.write("ansible.cfg", "[defaults]\ninventory = hosts\n");
    project.write("hosts", "[web]\nweb1 ansible_connection=local\n[spare]\n");
    project.write("site.yml", "- {hosts: web, gather_facts: false, tasks: [import_tasks: tasks.yml]}\n");
    project.write("tasks.yml", tasks);
    project
}

fn apply(project: &Project, flags: &[&str]) -> Run {
    project.aplomb(&[&["apply"], flags].concat())
}

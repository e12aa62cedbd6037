//! What the README and the manual say is so.

mod help;
mod links;
mod markdown;
mod reference;
mod running;

use std::fs;

use crate::support::{Project, in_repository};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    let own = tests![generated_pages_are_current, the_example_runs_without_root_and_converges];
    [own, help::tests(), links::tests(), reference::tests(), running::tests()].into_iter().flatten().collect()
}

fn generated_pages_are_current() {
    for page in ["modules", "settings"] {
        let committed = fs::read_to_string(in_repository(&format!("docs/{page}.md"))).unwrap();
        let generated = Project::new().aplomb(&["doc", page]).success().stdout;
        assert!(committed == generated, "run `cargo run -- doc {page} > docs/{page}.md`");
    }
}

fn the_example_runs_without_root_and_converges() {
    let mut project = Project::new();
    project.copy_from(&in_repository("examples/hello"));
    fs::remove_dir_all(project.path("out")).ok();
    if crate::support::is_root() {
        project.drop_privileges();
    }
    project.aplomb(&["apply", "site.yml"]).success().says("changed=3");
    assert_eq!(fs::read_to_string(project.path("out/ports.conf")).unwrap(), "web 8080\napi 8081\n");
    project.aplomb(&["apply", "site.yml"]).success().says("changed=0");
    project.aplomb(&["drift", "site.yml"]).success();
    fs::write(project.path("out/index.html"), "edited by hand\n").unwrap();
    project.aplomb(&["drift", "site.yml"]).ends_with(2).says("edited");
}

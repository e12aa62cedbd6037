//! `docs/architecture.md` says what the code does.

use std::collections::BTreeSet;
use std::fs;

use crate::support::in_repository;

/// Each crate, and what it may not depend on, even through another of ours.
const KEPT_APART: [(&str, &str); 12] = [
    ("server", "template project engine bridge transport modules secrets age"),
    ("cli", "server policy cedar-policy sqlx async-nats openidconnect"),
    ("worker", "template project secrets transport api tokio"),
    ("api", "template protocol client sqlx axum"),
    ("client", "template project sqlx"),
    ("pages", "client sqlx axum"),
    ("policy", "client sqlx clap"),
    ("protocol", "template modules transport"),
    ("project", "engine transport"),
    ("transport", "template project"),
    ("agent", "project engine clap"),
    ("rules", "engine transport"),
];

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![the_page_lists_every_crate_and_only_paths_that_exist, crates_are_kept_apart]
}

/// What `cargo build` links, as far as our own manifests say. Our crates go by their folders.
fn reach(name: &str, found: &mut BTreeSet<String>) {
    let manifest = fs::read_to_string(in_repository(&format!("crates/{name}/Cargo.toml"))).unwrap();
    let sections = manifest.split("\n[").filter(|section| {
        section.lines().next().is_some_and(|head| head == "dependencies]" || head.ends_with(".dependencies]"))
    });
    for line in sections.flat_map(|section| section.lines().skip(1)) {
        let package = line.split(['.', ' ']).next().unwrap();
        let own = package.strip_prefix("aplomb-");
        if found.insert(own.unwrap_or(package).to_owned()) {
            own.into_iter().for_each(|own| reach(own, found));
        }
    }
}

fn crates_are_kept_apart() {
    let mut known = BTreeSet::from(["server".to_owned()]);
    ["cli", "server"].into_iter().for_each(|program| reach(program, &mut known));
    for (name, strangers) in KEPT_APART {
        let mut found = BTreeSet::new();
        reach(name, &mut found);
        for stranger in strangers.split(' ') {
            assert!(known.contains(stranger), "no program uses `{stranger}`");
            assert!(!found.contains(stranger), "`{name}` depends on `{stranger}`");
        }
    }
}

fn the_page_lists_every_crate_and_only_paths_that_exist() {
    let page = fs::read_to_string(in_repository("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let folders = fs::read_dir(in_repository("crates")).unwrap();
    let folders = folders.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(rows.map(String::from).collect::<BTreeSet<_>>(), folders.collect());

    let is_path = |word: &&str| !word.contains([' ', '\n']) && (word.contains('/') || word.ends_with(".rs"));
    for path in page.split('`').skip(1).step_by(2).filter(is_path) {
        assert!(in_repository("crates").join(path).exists(), "there is no crates/{path}");
    }
}

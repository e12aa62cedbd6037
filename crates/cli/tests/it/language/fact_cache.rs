//! The `jsonfile` fact cache.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use libtest_mimic::Trial;
use serde_json::json;

use super::{apply, site};
use crate::support::Project;

pub fn tests() -> Vec<Trial> {
    tests![
        facts_outlast_a_run_until_they_expire_or_are_flushed,
        reads_what_ansible_wrote,
        other_caches_are_refused
    ]
}

const FILE: &str = "cache/s1_web1";

fn caching(tasks: &str) -> Project {
    let project = site(tasks);
    let settings = "gathering = smart\nfact_caching = jsonfile\nfact_caching_connection = cache\n";
    project.write("ansible.cfg", format!("[defaults]\ninventory = hosts\n{settings}"));
    project
}

fn facts_outlast_a_run_until_they_expire_or_are_flushed() {
    let project = caching("");
    project.write(
        "site.yml",
        "- {hosts: web, gather_subset: min, tasks: [assert: {that: ansible_system == 'Linux'}]}",
    );
    let gathers = |flags: &[&str]| apply(&project, flags).success().recap()["web1"]["ok"] == 2;
    assert_eq!(
        [gathers(&[]), gathers(&[]), gathers(&["--flush-cache"]), gathers(&[])],
        [true, false, true, false]
    );
    let long_ago = SystemTime::now() - Duration::from_secs(100_000);
    File::open(project.path(FILE)).unwrap().set_modified(long_ago).unwrap();
    assert!(gathers(&[]));
    project.write(FILE, "{");
    apply(&project, &[]).success().says("cached facts").says("Gathering Facts");
}

fn reads_what_ansible_wrote() {
    let project = caching(
        "- assert: {that: \"ansible_facts.mine == [1] and mine == [1] and text[0] == '{'\"}\n\
         - set_fact: {more: 2, cacheable: true}\n\
         - set_fact: {hidden: \"{{ lookup('password', '/dev/null') }}\", cacheable: true}\n",
    );
    let tagged = |value, kind| json!({"value": value, "tags": [], "__ansible_type": kind});
    let mine = tagged(json!([tagged(json!(1), "_AnsibleTaggedInt")]), "_AnsibleTaggedList");
    let wrapped = |facts: &str| json!({"__payload__": facts});
    project.write(FILE, wrapped(&json!({"mine": mine, "text": "{{ 1 }}"}).to_string()).to_string());
    apply(&project, &[]).success();
    let written: serde_json::Value = serde_json::from_slice(&fs::read(project.path(FILE)).unwrap()).unwrap();
    assert_eq!(written, wrapped(r#"{"mine": [1], "text": "{{ 1 }}", "more": 2}"#));

    project.write("tasks.yml", "- meta: clear_facts\n");
    apply(&project, &[]).success();
    assert!(!project.path(FILE).exists());
}

fn other_caches_are_refused() {
    for (plugin, cause) in [("redis", "must be one of"), ("jsonfile", "fact_caching_connection")] {
        let project = site("");
        project.write("ansible.cfg", format!("[defaults]\nfact_caching = {plugin}\n"));
        apply(&project, &[]).ends_with(1).says(cause);
    }
}

//! Files that a run could not read.

use aplomb_project::playbook::Lost;
use aplomb_template::ErrorKind;

use super::{Checked, Rule};
use crate::repository::Repository;
use crate::{Finding, Level, Place};

pub const RULE: Rule = Rule { id: "load-error", summary: "A file, or a part of one, does not load", check };

fn check(repository: &Repository, checked: &mut Checked) {
    for (path, why) in &repository.tree.unreadable {
        checked.add(Finding::new(Level::Error, Place::of_file(path), format!("this cannot be read: {why}")));
    }
    for fault in repository.faults.iter().filter(|fault| !matches!(fault.lost, Lost::Role(_))) {
        let level = if fault.error.kind() == ErrorKind::Unknown { Level::Note } else { Level::Error };
        checked.add(Finding::of_error(level, &fault.error));
    }
}

#[test]
fn cases() {
    let common = "--- site.yml\n- {hosts: all, roles: [a]}\n--- roles/a/tasks/main.yml\n- ping:";
    crate::fixture::check(
        &RULE,
        common,
        &[
            ("", ""),
            (
                "--- roles/a/tasks/main.yml\n- ping:\n- {ping: , wen: x}\n- name: only",
                "error roles/a/tasks/main.yml:2: `wen` is not*\nerror roles/a/tasks/main.yml:3: this task names no module",
            ),
            (
                "--- roles/a/defaults/main.yml\na: [\n--- group_vars/all.yml\n- a",
                "error group_vars/all.yml:1: a file of variables must*\nerror roles/a/defaults/main.yml:*",
            ),
            ("--- db.yml\n- hosts: db\n  tasks: [", "error db.yml:*"),
            (
                "--- roles/b/tasks/main.yml\n- ping:\n--- roles/b/tasks/more.yml\n- 1",
                "error roles/b/tasks/more.yml:1: a task must be a mapping*",
            ),
            (
                "--- ansible.cfg\n[defaults]\ninventory = old",
                "error ansible.cfg:1: the inventory old is not there*",
            ),
            ("--- ansible.cfg\n[defaults]\ninventory = own\n--- .gitignore\nown", ""),
            ("--- hosts\n[web]\nw1 port", "error hosts:2: *"),
            (
                "--- roles/a/tasks/main.yml\n- import_tasks: main.yml\n- import_tasks: main.yml",
                "error roles/a/tasks/main.yml:1: files of tasks are nested*",
            ),
            ("--- roles/a/tasks/main.yml\n- include_tasks: main.yml", ""),
            (
                "--- roles/a/tasks/main.yml\n- import_tasks: \"{{ lookup('pipe', 'echo a') }}.yml\"",
                "note roles/a/tasks/main.yml:1: this name is known only in a run*",
            ),
            (
                "--- roles/a/vars/main.yml\n$ANSIBLE_VAULT;1.1;AES256\n00\n--- group_vars/all.yml\n$ANSIBLE_VAULT;1.1;AES256\n00",
                "",
            ),
            ("--- inventory/list.sh\n#!/bin/sh\nexit 1\n--- inventory/aws.yml\nplugin: aws_ec2", ""),
            ("--- site.yml\n\u{feff}- hosts: all\r\n  roles: [a]\r\n", ""),
            (
                "--- roles/a/tasks/main.yml\n- include_tasks: '{{ os }}.yml'\n--- roles/a/tasks/Debian.yml\n- name: only",
                "error roles/a/tasks/Debian.yml:1: *",
            ),
            (
                "--- roles/b/tasks/main.yml\n- ping:\n--- roles/b/meta/main.yml\ndependencies: 1",
                "error roles/b/meta/main.yml:1: `dependencies` must be a list*",
            ),
            (
                "--- group_vars/all.sops.yml\na: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]\nsops:\n  lastmodified: x\n  mac: x",
                "",
            ),
            (
                "--- $ echo '- hosts: all' | iconv -t UTF-16 > db.yml",
                "error db.yml:1: this file is in UTF-16*",
            ),
        ],
    );
}

//! Files that tasks and plays name, and that are not there.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use aplomb_engine::support::candidates;
use aplomb_project::playbook::{Keyword, LoopSource, Play, Task, short_name};
use aplomb_pytext::path::{basename, dirname};
use aplomb_template::{Text, Value};

use super::{Checked, Rule};
use crate::known::Known;
use crate::pattern::Names;
use crate::repository::{Repository, vars_file};
use crate::scene::{Scene, Standing};
use crate::sources::{Name, Source, expects_absence, is_own};
use crate::tree::{Tree, text_of};
use crate::{Finding, Level, Place, listed, pattern};

pub const RULE: Rule =
    Rule { id: "missing-source", summary: "A task or a play names a file that is not there", check };

fn check(repository: &Repository, checked: &mut Checked) {
    let made = Made::by(repository);
    let names: HashSet<_> =
        repository.tree.files.keys().map(|path| (repository.layout.role_of(path), basename(path))).collect();
    for source in repository.sources.iter().filter(|source| !source.is_optional) {
        let step = repository.step_of(source);
        if !step.is_linted || expects_absence(&step.task) {
            continue;
        }
        for name in source.names.iter().filter(|name| is_missing(&repository.tree, source, &step.task, name))
        {
            // A play that is not known could bring another search path.
            let role = step.task.context.role.as_ref().and_then(|role| role.path.to_str());
            let is_elsewhere = [role, None].iter().any(|home| names.contains(&(*home, basename(&name.text))));
            let may_be_found = step.is_guess && (is_elsewhere || !pattern::is_exact(&name.text));
            let tried = source.candidates(&step.task.context, &name.text);
            if !may_be_found && !made.may_hold(&name.text, &tried) {
                report(&repository.tree, &source.written, &name.text, &tried, checked);
            }
        }
    }
    for scene in repository.scenes.iter().filter(|scene| scene.standing == Standing::Chosen) {
        check_vars_files(&repository.tree, scene, &made, checked);
        for step in scene.steps.iter().filter(|step| step.is_linted && !step.is_guess) {
            check_first_found(&repository.tree, &step.task, &made, checked);
        }
    }
}

/// Only a plain list of names, which has no `skip`.
fn check_first_found(tree: &Tree, task: &Task, made: &Made, checked: &mut Checked) {
    let Some(LoopSource::Lookup(plugin, terms)) = task.looping.as_ref().map(|looping| &looping.source) else {
        return;
    };
    let names: Option<Vec<&Text>> = terms.as_list().unwrap_or_default().iter().map(Value::as_text).collect();
    let Some(names) = names.filter(|_| short_name(plugin) == "first_found" && !expects_absence(task)) else {
        return;
    };
    let folders = task.context.search_path();
    let tried = |name: &Text| -> Vec<PathBuf> {
        ["files", "templates", "vars"].iter().flat_map(|kind| candidates(&folders, kind, name)).collect()
    };
    let is_missing = |name: &&Text| {
        let tried = tried(name);
        !name.is_template()
            && !name.contains([',', ';'])
            && !tried.iter().any(|path| path.exists())
            && is_own(tree, name, &tried)
            && !made.may_hold(name, &tried)
    };
    if let Some(first) = names.first().filter(|_| names.iter().all(is_missing)) {
        let message = format!("none of these exists: {}", listed(&names));
        checked.add(Finding::new(Level::Error, Place::of(first.origin()), message));
    }
}

fn check_vars_files(tree: &Tree, Scene { play, .. }: &Scene, made: &Made, checked: &mut Checked) {
    for names in play.vars_files.iter().filter(|names| vars_file(play, names).is_none()) {
        let named = |written: &Value| {
            Some((written.as_text()?.clone(), Known::of(&play.context).pattern(written.as_text()?)))
        };
        let names: Vec<(Text, String)> = names.iter().filter_map(named).collect();
        let tried: Vec<PathBuf> =
            names.iter().flat_map(|(_, name)| Play::vars_file_candidates(&play.context, name)).collect();
        let is_certain = |(_, name): &(Text, String)| {
            pattern::is_exact(name) && is_own(tree, name, &tried) && !made.may_hold(name, &tried)
        };
        if let Some((written, name)) = names.first().filter(|_| names.iter().all(is_certain)) {
            report(tree, written, name, &tried, checked);
        }
    }
}

fn is_missing(tree: &Tree, source: &Source, task: &Task, name: &Name) -> bool {
    // What starts with a variable may be anywhere.
    let is_placed = !pattern::start(&name.text).is_empty();
    name.found.is_empty()
        && is_placed
        && !name.may_be_skipped
        && !source.leads_anywhere(tree, &task.context, &name.text)
        && source.is_own(tree, &task.context, &name.text)
}

/// The names of what tasks may write on the controller.
struct Made(Names);

impl Made {
    fn by(repository: &Repository) -> Made {
        let mut names = Names::default();
        for scene in &repository.scenes {
            let is_local =
                |value: &Value| matches!(value.as_str(), Some("local" | "localhost" | "127.0.0.1"));
            let runs_here = |task: &&Task| {
                let keywords = [Keyword::DelegateTo, Keyword::Connection]
                    .into_iter()
                    .flat_map(|keyword| task.context.values(keyword));
                task.action.module() == "fetch" || keywords.chain(scene.play.keyword("hosts")).any(is_local)
            };
            let tasks = scene.steps.iter().map(|step| &*step.task).filter(runs_here);
            for task in tasks.filter(|task| task.action.module() != "stat") {
                let paths = ["dest", "path", "creates"]
                    .iter()
                    .filter_map(|key| task.action.args.get(*key)?.as_text());
                let paths = paths.flat_map(|path| Known::of(&task.context).names(task, path));
                let made = paths.map(|path| basename(path.trim_end_matches('/')).to_owned());
                made.filter(|name| !pattern::is_blank(name)).for_each(|name| names.add(name));
            }
        }
        Made(names)
    }

    fn may_hold(&self, name: &str, tried: &[PathBuf]) -> bool {
        let is_made = |part: &str| self.0.has(part);
        let missing =
            tried.last().into_iter().flat_map(|path| path.ancestors().take_while(|path| !path.exists()));
        let mut parts = missing.filter_map(|path| path.file_name()?.to_str());
        parts.any(is_made) || is_made(basename(name))
    }
}

fn report(tree: &Tree, written: &Text, name: &str, tried: &[PathBuf], checked: &mut Checked) {
    let shown = pattern::shown(name);
    let message = if pattern::is_exact(name) {
        format!("`{shown}` does not exist")
    } else {
        format!("no file matches `{shown}`")
    };
    let tried: Vec<String> = tried.iter().map(|path| pattern::shown(&text_of(path))).collect();
    let mut folders: Vec<&str> = tried.iter().map(|path| dirname(path)).collect();
    folders.dedup();
    let listings =
        folders.iter().filter(|_| checked.wants_hint()).filter_map(|folder| std::fs::read_dir(folder).ok());
    let files =
        listings.flatten().flatten().filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
    let beside: BTreeSet<_> = files.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let folders = folders.into_iter().map(|folder| if folder == tree.root { "." } else { folder });
    let finding = Finding::new(Level::Error, Place::of(written.origin()), message);
    checked.add(
        finding.with_hint(format!("looked in {}", listed(folders))).suggesting(basename(&shown), beside),
    );
}

#[test]
fn a_role_alone_is_linted() {
    let role = "--- meta/main.yml\n--- tasks/main.yml\n- copy: src=motd dest=/a";
    let missing = "error tasks/main.yml:1: `motd` does not exist; looked in files, ., tasks/files, tasks";
    crate::fixture::check(&RULE, role, &[("--- files/motd", ""), ("", missing)]);
}

#[test]
fn cases() {
    let common = "--- site.yml\n- {hosts: all, roles: [a]}\n--- roles/a/files/run.sh\n--- roles/a/templates/x.conf.j2\n--- roles/a/tasks/main.yml";
    crate::fixture::check(
        &RULE,
        common,
        &[
            (
                "- copy: src=run.sh dest=/a\n- template: {src: x.conf.j2, dest: /b}\n- script: run.sh --now {{ x }}",
                "",
            ),
            (
                "- copy: src=rnu.sh dest=/a",
                "error roles/a/tasks/main.yml:1: `rnu.sh` does not exist; did you mean `run.sh`?",
            ),
            (
                "- copy: src=x.conf.j2 dest=/a",
                "error *: `x.conf.j2` does not exist; looked in roles/a/files, roles/a, *",
            ),
            (
                "- script: gone.sh x\n- include_vars: v.yml\n- include_tasks: t.yml",
                "error *:1: `gone.sh`*\nerror *:2: `v.yml`*\nerror *:3: `t.yml`*",
            ),
            (
                "- template: {src: '{{ item }}.j2', dest: /a}\n  loop: [x.conf, other]",
                "error *: `other.j2` does not exist*",
            ),
            (
                "- template: {src: '{{ item }}.j2', dest: /a}\n  loop: [x.conf, other]\n  when: item != 'other'",
                "",
            ),
            ("- debug: {msg: \"{{ lookup('file', 'key.pub') }}\"}", "error *: `key.pub` does not exist*"),
            ("- debug: {msg: \"{{ lookup('file', 'key.pub', errors='ignore') }}\"}", ""),
            ("- copy: {src: 'sites/{{ site }}.conf', dest: /a}", "error *: no file matches `sites/*.conf`*"),
            ("- copy: {src: '{{ folder }}/y', dest: /a}\n- template: {src: 'x.{{ kind }}.j2', dest: /a}", ""),
            (
                "- copy: {src: '{{ role_path }}/files/gone', dest: /a}",
                "error *: `roles/a/files/gone` does not exist*",
            ),
            (
                "- copy: {src: a, dest: /a, remote_src: true}\n- copy: {src: /etc/none, dest: /a}\n- copy: {src: ~/a, dest: /a}",
                "",
            ),
            ("- copy: {src: tls.key, dest: /a}\n--- .gitignore\n*.key", ""),
            ("- fetch: {src: /a, dest: token, flat: true}\n- copy: {src: token, dest: /a}", ""),
            (
                "- copy: {src: a, dest: /a}\n  when: found.stat.exists\n- copy: {src: '{{ item }}', dest: /a}\n  with_fileglob: ['no/*']",
                "",
            ),
            (
                "- include_tasks: b.yml\n--- roles/a/tasks/b.yml\n- copy: src=gone dest=/a",
                "error roles/a/tasks/b.yml:1: `gone`*",
            ),
            (
                "- include_tasks: '{{ os }}.yml'\n--- roles/a/tasks/Debian.yml\n- copy: src=gone dest=/a",
                "error roles/a/tasks/Debian.yml:1: `gone`*",
            ),
            (
                "--- db.yml\n- hosts: all\n  vars_files: [gone.yml, ['{{ os }}.yml', none.yml]]",
                "error db.yml:2: `gone.yml`*",
            ),
            (
                "- template: {src: '{{ item }}.j2', dest: /a}\n  loop: [x.conf, other]\n  when: item in wanted",
                "",
            ),
            (
                "- copy: src=gone dest=/a\n  when: inventory_hostname in wanted\n- copy: src=off dest=/a\n  when: false",
                "error *:1: `gone`*",
            ),
            ("- {ping: , with_first_found: [a, run.sh]}\n- {ping: , with_first_found: [a, '{{ b }}']}", ""),
            ("- {ping: , with_first_found: [a, b]}", "error *:1: none of these exists: a, b"),
        ],
    );
}

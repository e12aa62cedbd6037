//! Files that look as if they were deployed, and that nothing names.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use aplomb_pytext::path::{basename, dirname};
use aplomb_template::Text;

use super::{Checked, Rule};
use crate::jinja::{self, Use};
use crate::known::Known;
use crate::pattern::{self, ANY};
use crate::repository::Repository;
use crate::tree::{is_name_letter, is_prose, starting, text_of};
use crate::{Finding, Level, Place, listed};

pub const RULE: Rule = Rule { id: "unused-file", summary: "No task deploys or reads a file", check };

/// More unused files than this in a folder that has no others make one finding.
const MANY: usize = 3;

/// Each with the folder of such files that it is in.
type Unused = BTreeMap<String, String>;

fn check(repository: &Repository, checked: &mut Checked) {
    let mut unused = deployable(repository);
    drop_sources(repository, &mut unused);
    drop_arguments(repository, &mut unused);
    drop_looked_up(repository, &mut unused);
    drop_mentioned(repository, &mut unused);
    let has_unread_roles = repository.has_unread_roles();
    let mut by_folder = BTreeMap::<&str, Vec<&str>>::new();
    unused.keys().for_each(|path| by_folder.entry(dirname(path)).or_default().push(path));
    for (folder, files) in by_folder {
        // A role that was not read may take files from beside the playbook.
        let is_sure = !has_unread_roles || repository.layout.role_of(files[0]).is_some();
        let level = if is_sure { Level::Warning } else { Level::Note };
        if files.len() > MANY && repository.tree.under(folder).count() == files.len() {
            let message = format!(
                "no task deploys any file of this folder: {}",
                listed(files.iter().map(|file| basename(file)))
            );
            checked.add(Finding::new(level, Place::of_file(folder), message).related_to(files));
        } else {
            files.iter().for_each(|file| {
                checked.add(Finding::new(level, Place::of_file(file), "no task deploys this file"))
            });
        }
    }
}

/// Those in `files` and `templates`, and in other folders most of whose files are deployed.
fn deployable(repository: &Repository) -> Unused {
    let Repository { tree, layout, .. } = repository;
    let plays = repository
        .scenes
        .iter()
        .filter(|scene| !scene.is_made_up)
        .map(|scene| scene.play.context.playbook_dir());
    let homes: BTreeSet<String> = plays.map(text_of).chain(layout.roles.iter().cloned()).collect();
    let folders: BTreeSet<String> =
        homes.iter().flat_map(|home| ["files", "templates"].map(|kind| format!("{home}/{kind}"))).collect();
    let deployed = repository.sources.iter().filter(|source| matches!(source.kind, "files" | "templates"));
    let deployed: HashSet<&String> =
        deployed.flat_map(|source| &source.names).filter_map(|name| name.found.first()).collect();
    let mut shares = HashMap::<&str, (usize, usize)>::new();
    for path in tree.files.keys().filter(|path| !is_prose(path)) {
        let (used, all) = shares.entry(dirname(path)).or_default();
        (*used, *all) = (*used + usize::from(deployed.contains(path)), *all + 1);
    }
    shares.retain(|folder, (used, all)| *used * 2 >= *all && !homes.contains(*folder));
    let beside = tree.files.keys().filter(|path| shares.contains_key(dirname(path)));
    let mut files: Unused = beside.map(|path| (path.clone(), dirname(path).to_owned())).collect();
    for folder in folders {
        files.extend(tree.under(&folder).map(|(path, _)| (path.to_owned(), folder.clone())));
    }
    let faulty = repository.faulty_roles();
    files.retain(|path, _| {
        let is_aside = is_prose(path) || basename(path).starts_with('.') || tree.files[path].is_link;
        !is_aside
            && !repository.read.contains(path)
            && layout.role_of(path).is_none_or(|role| !faulty.contains(role))
    });
    files
}

fn drop_covered(unused: &mut Unused, pattern: &str) {
    let near = starting(unused, pattern::start(pattern)).map(|(path, _)| path);
    let used: Vec<String> = near.filter(|path| pattern::covers(pattern, path)).map(String::from).collect();
    used.iter().for_each(|path| drop(unused.remove(path)));
}

fn drop_sources(repository: &Repository, unused: &mut Unused) {
    let mut patterns = HashSet::new();
    for source in &repository.sources {
        let context = &repository.step_of(source).task.context;
        for name in &source.names {
            // One that is hidden by another is `ambiguous-source`'s.
            name.found.iter().for_each(|found| drop_covered(unused, found));
            if !pattern::is_exact(&name.text) {
                // A name that could be anything stands for the nearest folder only. Others need a mention.
                let places = if pattern::is_blank(&name.text) { 1 } else { usize::MAX };
                let candidates = source
                    .candidates(context, &name.text)
                    .into_iter()
                    .take(places)
                    .map(|path| text_of(&path));
                let is_bounded = |pattern: &String| {
                    !name.text.starts_with(ANY)
                        || pattern::start(pattern).ends_with(&format!("/{}/", source.kind))
                };
                patterns.extend(candidates.filter(is_bounded));
            }
        }
    }
    patterns.iter().for_each(|pattern| drop_covered(unused, &repository.tree.unlinked(pattern)));
}

/// By a path in any other argument, such as a `chdir` of `{{ role_path }}/files`.
fn drop_arguments(repository: &Repository, unused: &mut Unused) {
    let mut patterns = HashSet::new();
    for task in repository.tasks() {
        let arguments = task.action.args.iter().filter(|(key, _)| key.as_str() != Some("src"));
        let texts = arguments.filter_map(|(_, value)| value.as_text()).filter(|text| text.starts_with("{{"));
        let paths = texts.filter(|text| text.contains("/files") || text.contains("/templates"));
        patterns.extend(
            paths.map(|path| Known::of(&task.context).pattern(path)).filter(|path| path.starts_with('/')),
        );
    }
    patterns.iter().for_each(|pattern| drop_covered(unused, &repository.tree.unlinked(pattern)));
}

/// By lookups and includes in any file, such as a role's defaults or a template.
fn drop_looked_up(repository: &Repository, unused: &mut Unused) {
    let mut patterns = HashSet::new();
    for (path, file) in repository.tree.files.iter().filter(|_| !unused.is_empty()) {
        let role = repository.layout.role_of(path);
        let has_uses = ["lookup", "query", "q(", "{%"].iter().any(|word| file.text.contains(word));
        for used in if has_uses { jinja::uses(&file.text) } else { Vec::new() } {
            let (kind, term) = match used {
                Use::Template(term) => ("templates", term),
                Use::Lookup { plugin, term, .. } if plugin.contains("template") => ("templates", term),
                Use::Lookup { plugin, term, .. }
                    if plugin.contains("file") || plugin.contains("first_found") =>
                {
                    ("files", term)
                }
                _ => continue,
            };
            let name = pattern::of_glob(&Known::default().pattern(&Text::trusted(term, None)));
            let name = name
                .rsplit_once(&format!("{kind}/"))
                .map_or(&*name, |(_, inside)| inside)
                .trim_start_matches(['.', '/']);
            if role.is_some() || !pattern::is_blank(name) {
                patterns.insert(format!("{}{ANY}/{kind}/{ANY}{name}", role.unwrap_or_default()));
            }
        }
    }
    patterns.iter().for_each(|pattern| drop_covered(unused, pattern));
}

/// By name in any other file, such as among variables or in a script.
fn drop_mentioned(repository: &Repository, unused: &mut Unused) {
    let layout = &repository.layout;
    let mut by_name = HashMap::<&str, Vec<&str>>::new();
    for (path, folder) in unused.iter() {
        by_name.entry(basename(path)).or_default().push(path);
        // A variable may name the folder that holds it, as `conf.d/` or `files/conf.d`.
        let inside = &dirname(path)[folder.len()..];
        inside
            .split('/')
            .filter(|part| !part.is_empty())
            .for_each(|part| by_name.entry(part).or_default().push(path));
    }
    let explained = explained_names(repository);
    let mut used = HashSet::new();
    for (path, text) in repository.tree.speaking().filter(|_| !by_name.is_empty()) {
        let role = layout.role_of(path);
        for word in mentions(text).filter(|word| by_name.contains_key(word)).collect::<HashSet<_>>() {
            let can_mean = |other: &&&str| {
                let is_near = role
                    .zip(layout.role_of(other))
                    .is_none_or(|(own, theirs)| own == theirs || text.contains(basename(theirs)));
                **other != path && is_near
            };
            if !explained.contains(&(path.to_owned(), word)) {
                used.extend(by_name[word].iter().filter(can_mean).map(|other| other.to_string()));
            }
        }
    }
    // A name with a space, say, is no word.
    let is_spelled_out = |name: &str| {
        name.contains(|letter| !is_name_letter(letter))
            && repository.tree.speaking().any(|(_, text)| text.contains(name))
    };
    unused.retain(|path, _| !used.contains(path) && !is_spelled_out(basename(path)));
}

/// Names in a file of tasks that are known to mean some other file.
fn explained_names(repository: &Repository) -> HashSet<(String, &str)> {
    let mut explained = HashSet::new();
    for source in &repository.sources {
        let file = text_of(&repository.place(source.written.origin()).file);
        let found = source.names.iter().filter_map(|name| name.found.first());

        let folders = source.names.iter().flat_map(|name| dirname(&name.text).split('/'));
        explained.extend(found.map(|found| basename(found)).chain(folders).map(|name| (file.clone(), name)));
    }
    explained
}

/// The last part of each word that could be a path, outside of comments.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|line| line.split(|letter| !is_name_letter(letter) && letter != '/'));
    words.map(|word| basename(word.trim_end_matches('/')))
}

#[test]
fn cases() {
    let common = "--- site.yml\n- {hosts: all, roles: [a]}\n--- roles/a/files/README.md\n--- roles/a/files/x/job.sh\n--- roles/a/tasks/main.yml";
    let unused = "warning roles/a/files/x/job.sh: no task deploys this file";
    crate::fixture::check(
        &RULE,
        common,
        &[
            ("- ping:", unused),
            ("# - copy: src=x/job.sh dest=/a", unused),
            ("- copy: src=x/job.sh dest=/a", ""),
            ("- copy: src=x/ dest=/a", ""),
            ("- copy: {src: 'x/{{ job }}.sh', dest: /a}", ""),
            ("- copy: {src: '{{ job }}', dest: /a}", ""),
            ("- copy: {src: '{{ job }}.py', dest: /a}", unused),
            ("- copy: {src: '{{ item }}', dest: /a}\n  with_fileglob: ['x/*.sh']", ""),
            ("- copy: {src: '{{ item }}', dest: /a}\n  with_fileglob: ['x/*.py']", unused),
            ("- copy: {src: 'x/{{ item }}.sh', dest: /a}\n  loop: [other]", unused),
            (
                "- ping:\n--- roles/a/defaults/main.yml\nbody: \"{{ lookup('file', 'x/' ~ job ~ '.sh') }}\"",
                "",
            ),
            ("- ping:\n--- group_vars/all.yml\njobs: [x/job.sh]", ""),
            ("- ping:\n--- roles/a/tasks/extra.yml\n- copy: src=x/job.sh dest=/a", ""),
            ("- copy: src=job.sh dest=/a\n--- roles/a/files/job.sh", unused),
            (
                "- template: src=t.j2 dest=/a\n- script: x/job.sh\n--- roles/a/templates/t.j2\n{% include part ~ '.inc' %}\n--- roles/a/templates/p.inc",
                "",
            ),
            ("- script: x/job.sh\n- script: bin/one\n--- bin/one\n--- bin/two", "warning bin/two: no task*"),
            (
                "- script: x/job.sh\n--- files/1\n--- files/2\n--- files/3\n--- files/4",
                "warning files: no task deploys any file of this folder: 1, 2, 3, 4",
            ),
            ("- command: {cmd: make, chdir: '{{ role_path }}/files'}", ""),
            ("- copy: src=link dest=/a\n--- roles/a/files/link -> x/job.sh", ""),
            ("- {copy: 'src={{ job }} dest=/a', wen: true}", ""),
        ],
    );
}

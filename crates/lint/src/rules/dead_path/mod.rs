//! Paths and patterns that matched something in Git's history, and match nothing now.

mod mentions;

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::path::Path;

use aplomb_fleet::git::{self, Commit, MAX_COMMITS, Past};
use aplomb_pytext::wildcard::has_wildcard;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use self::mentions::Mention;
use super::{Checked, Rule};
use crate::repository::Repository;
use crate::sources::Form;
use crate::tree::{Tree, folders_of, starting, text_of};
use crate::{Finding, Level, Place, pattern};

pub const RULE: Rule = Rule {
    id: "dead-path",
    summary: "A path or pattern matched something in an earlier commit, and matches nothing now",
    check,
};

/// A file is followed through this many renames.
const MAX_RENAMES: usize = 8;

/// The last thing that a mention matched.
struct Death<'p> {
    /// A file or a folder.
    path: &'p str,
    /// Only the folder that the mention leads into was ever in Git.
    is_of_folder: bool,
    change: usize,
}

struct Coroner<'r> {
    past: &'r Past,
    tree: &'r Tree,
    renames: HashMap<usize, BTreeMap<String, String>>,
    texts_before: HashMap<(usize, String), Option<String>>,
    commits: HashMap<usize, Option<Commit>>,
}

fn check(repository: &Repository, checked: &mut Checked) {
    let Some(past) = &repository.past else {
        return checked.could_not("there is no Git history to compare paths with");
    };
    if past.is_shallow {
        checked.could_not("the Git history is shallow; `git fetch --unshallow` gets the rest");
    } else if past.is_cut {
        checked.could_not(format!("only the last {MAX_COMMITS} commits were read"));
    }
    if past.gone.is_empty() {
        return;
    }
    let folder = past.checkout.file_name().map(|name| name.to_string_lossy().into_owned());
    let project: Vec<String> = folder.into_iter().chain(git::remote_name(&past.checkout)).collect();
    let mut coroner = Coroner {
        past,
        tree: &repository.tree,
        renames: HashMap::new(),
        texts_before: HashMap::new(),
        commits: HashMap::new(),
    };
    for file in &past.present {
        let path = past.checkout.join(file);
        let read = || match repository.tree.files.get(&text_of(&path)) {
            Some(known) => known.text.clone(),
            None => std::fs::read_to_string(&path).unwrap_or_default(),
        };
        let mentions = mentions::of(file, &project, read);
        mentions
            .iter()
            .filter_map(|mention| coroner.examine(file, mention))
            .for_each(|finding| checked.add(finding));
    }
    for (file, mention) in globs_of_tasks(repository, past) {
        coroner.examine(&file, &mention).into_iter().for_each(|finding| checked.add(finding));
    }
}

/// An empty glob is no fault, unless it once had matches.
fn globs_of_tasks(repository: &Repository, past: &Past) -> Vec<(String, Mention)> {
    let from_top = |path: &Path| Some(text_of(path.strip_prefix(&past.checkout).ok()?));
    let mut globs = Vec::new();
    for source in repository.sources.iter().filter(|source| source.form == Form::Glob) {
        let (step, place) = (repository.step_of(source), repository.place(source.written.origin()));
        for name in
            source.names.iter().filter(|name| step.is_linted && !pattern::start(&name.text).is_empty())
        {
            let candidates = source.candidates(&step.task.context, &pattern::shown(&name.text));
            let meanings =
                candidates.iter().filter_map(|path| Some(format!("/{}", from_top(path)?))).collect();
            let mention = Mention {
                line: place.line.unwrap_or(1),
                written: source.written.to_string(),
                meanings,
                excludes: false,
            };
            globs.extend(from_top(&place.file).map(|file| (file, mention)));
        }
    }
    globs
}

/// The part before the first wildcard, without the leading slash.
fn literal_start(meaning: &str) -> &str {
    meaning[1..].split(['*', '?', '[', '\\']).next().unwrap_or_default()
}

fn matcher(meaning: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    let _ = builder.add_line(None, meaning);
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// The file, or the outermost folder of it, that the pattern matches.
fn matched<'p>(matcher: &Gitignore, path: &'p str) -> Option<&'p str> {
    let folder = folders_of(path).filter(|folder| matcher.matched(folder, true).is_ignore()).last();
    folder.or(matcher.matched(path, false).is_ignore().then_some(path))
}

impl<'r> Coroner<'r> {
    fn is_there(&self, path: &str) -> bool {
        self.past.checkout.join(path).symlink_metadata().is_ok()
    }

    /// Of a file or a folder that is no more.
    fn death_of(&self, path: &str, is_of_folder: bool) -> Option<Death<'r>> {
        let inside = starting(&self.past.gone, &format!("{path}/"));
        let itself = self
            .past
            .gone
            .get_key_value(path)
            .filter(|_| !is_of_folder)
            .map(|(path, change)| (path.as_str(), change));
        let (file, change) = inside.chain(itself).min_by_key(|(_, change)| **change)?;
        Some(Death { path: &file[..path.len()], is_of_folder, change: *change })
    }

    /// The gone files that could match, found without a matcher: few patterns have any.
    fn near(&self, meaning: &str) -> Vec<(&'r str, &'r usize)> {
        let pieces = meaning.split('[').next().unwrap_or_default().split(['*', '?', '\\', '/']);
        let longest = pieces.max_by_key(|piece| piece.len()).unwrap_or_default();
        starting(&self.past.gone, literal_start(meaning)).filter(|(path, _)| path.contains(longest)).collect()
    }

    fn death(&self, meaning: &str) -> Option<Death<'r>> {
        let direct = match has_wildcard(meaning) {
            false => self.death_of(meaning.trim_matches('/'), false),
            true => Some(self.near(meaning)).filter(|near| !near.is_empty()).and_then(|near| {
                let matcher = matcher(meaning);
                let death = |(path, change): (&'r str, &usize)| {
                    Some(Death { path: matched(&matcher, path)?, is_of_folder: false, change: *change })
                };
                near.into_iter().filter_map(death).min_by_key(|death| death.change)
            }),
        };
        let lost_folder = || {
            folders_of(literal_start(meaning))
                .take_while(|folder| !self.is_there(folder))
                .find_map(|folder| self.death_of(folder, true))
        };
        direct.or_else(lost_folder)
    }

    fn is_alive(&self, meaning: &str) -> bool {
        let start = literal_start(meaning);
        if !has_wildcard(meaning) {
            return self.is_there(start);
        }
        let near = self.past.present.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        let matcher = matcher(meaning);
        near.take_while(|path| path.starts_with(start)).any(|path| matched(&matcher, path).is_some())
    }

    /// Where a file or a folder went in one change. A folder goes where most of its files went, if they kept their names.
    fn moved(&mut self, path: &str, change: usize) -> Option<String> {
        let renames = self.renames.entry(change).or_insert_with(|| self.past.renames(change));
        let mut votes = BTreeMap::<&str, usize>::new();
        for (old, new) in starting(renames, &format!("{path}/")) {
            new.strip_suffix(&old[path.len()..])
                .into_iter()
                .for_each(|folder| *votes.entry(folder).or_default() += 1);
        }
        let folder = votes.into_iter().max_by_key(|(_, votes)| *votes).map(|(folder, _)| folder.to_owned());
        renames.get(path).cloned().or(folder)
    }

    /// Where it is now, if it was renamed and is still there.
    fn heir(&mut self, death: &Death) -> Option<String> {
        let mut path = self.moved(death.path, death.change)?;
        for _ in 0..MAX_RENAMES {
            if self.is_there(&path) {
                return Some(path).filter(|path| !path.is_empty());
            }
            let change = self.death_of(&path, false)?.change;
            path = self.moved(&path, change)?;
        }
        None
    }

    /// `None` if the file itself was not there yet, or had another name.
    fn was_written_before(&mut self, file: &str, mention: &Mention, change: usize) -> Option<bool> {
        let text = self
            .texts_before
            .entry((change, file.to_owned()))
            .or_insert_with(|| self.past.text_before(change, file));
        let after_variable = mention.written.strip_prefix('$').and_then(|rest| rest.split_once('/'));
        Some(text.as_ref()?.contains(after_variable.map_or(&*mention.written, |(_, path)| path)))
    }

    fn examine(&mut self, file: &str, mention: &Mention) -> Option<Finding> {
        let deaths = mention.meanings.iter().filter_map(|meaning| self.death(meaning));
        let death = deaths.min_by_key(|death| (death.is_of_folder, death.change))?;
        let [absolute, dead] = [file, death.path].map(|path| text_of(&self.past.checkout.join(path)));
        let is_ours = self.tree.holds(&absolute) || self.tree.holds(&dead);
        // What Git ignores is made by a build or brought by each user.
        let is_made = !file.ends_with(".gitignore") && self.tree.is_ignored(&dead);
        if !is_ours || is_made || mention.meanings.iter().any(|meaning| self.is_alive(meaning)) {
            return None;
        }
        // Whoever names a path after it is gone means something else by it.
        let was_written = self
            .was_written_before(file, mention, death.change)
            .unwrap_or_else(|| self.was_moved(file, death.change));
        let heir = was_written.then(|| self.heir(&death))?;
        let level = match (&heir, mention.excludes, death.is_of_folder) {
            (None, true, false) => return None,
            (None, ..) if file.ends_with(".gitignore") => Level::Note,
            _ => Level::Warning,
        };
        let place = Place { file: absolute.into(), line: Some(mention.line) };
        let finding = Finding::new(level, place, self.story(mention, &death, heir.as_deref()));
        Some(finding.related_to(heir.map(|heir| self.past.checkout.join(heir))))
    }

    /// Whether a file came to its name with a change or after it, and so is older than that.
    fn was_moved(&self, file: &str, change: usize) -> bool {
        let name = aplomb_pytext::path::basename(file);
        self.past
            .gone
            .iter()
            .any(|(path, gone)| *gone <= change && aplomb_pytext::path::basename(path) == name)
    }

    fn story(&mut self, mention: &Mention, death: &Death, heir: Option<&str>) -> String {
        let read = || git::commit(&self.past.checkout, self.past.commits[death.change].as_ref()?);
        let commit = self.commits.entry(death.change).or_insert_with(read).as_ref();
        let change = commit.map_or_else(
            || "a change that is not committed yet".to_owned(),
            |commit| format!("commit {:.10} ({})", commit.id, commit.subject),
        );
        let fate = heir.map_or_else(
            || format!("removed {}", death.path),
            |heir| format!("moved {}, which is now {heir}", death.path),
        );
        format!("`{}` matches nothing since {change} {fate}", mention.written)
    }
}

#[test]
fn cases() {
    let common = "--- site.yml\n- hosts: all\n--- old/bin/audit.sh\ndf\n--- old/a.conf\na\n--- junk.pyc\n";
    let case = |file: &str, change: &str| format!("--- {file}\n--- $ commit Start; {change}");
    let renamed = |file: &str| case(file, "git mv old new; commit Rename");
    crate::fixture::check(
        &RULE,
        common,
        &[
            ("", "unchecked: there is no Git history*"),
            (&case(".gitignore\nold/secrets.env\n*.retry", "true"), ""),
            (
                &renamed(".gitignore\n*.retry\nold/secrets.env"),
                "warning .gitignore:2: `old/secrets.env` matches nothing since commit * (Rename) moved old, which is now new",
            ),
            (&renamed(".gitignore\n/old/**/*.key\r\n"), "warning .gitignore:1: `/old/**/*.key` *"),
            (
                &case(".gitignore\nold/secrets.env", "git mv old new"),
                "warning *a change that is not committed yet moved old, which is now new",
            ),
            (
                &case(
                    ".gitignore\nold/secrets.env",
                    "git mv old mid; commit One; git mv mid new; commit Two",
                ),
                "warning *(One) moved old, which is now new",
            ),
            (&case(".gitignore\nold/secrets.env", "git rm -qr old; commit Drop"), "note *(Drop) removed old"),
            (&case(".gitignore", "git rm -q junk.pyc; echo '*.pyc' > .gitignore; commit Tidy"), ""),
            (
                &renamed(
                    ".github/workflows/ci.yml\non: {push: {paths: ['old/**']}}\nrun: shellcheck old/bin/*.sh site.yml",
                ),
                "warning *ci.yml:1: `old/**`*\nwarning *ci.yml:2: `old/bin/*.sh` *now new/bin/audit.sh",
            ),
            (
                &renamed(
                    "seal\n#!/bin/sh\n# old/a.conf\nsops \"$ROOT\"/old/a.conf /etc/old/a.conf\ntar c /root/lab/old",
                ),
                "warning seal:3: `$ROOT/old/a.conf` *\nwarning seal:4: `/root/lab/old` *",
            ),
            (
                &renamed("tools/x.sh\n. \"$(dirname \"$0\")/../old/a.conf\""),
                "warning tools/x.sh:1: `../old/a.conf` *",
            ),
            (
                &case("x.sh\ncd old\nsh bin/audit.sh", "git rm -q old/bin/audit.sh; commit Drop"),
                "warning x.sh:2: *removed old/bin/audit.sh",
            ),
            (&renamed("x.sh\nrm -f old/a.conf\necho never/was.txt"), ""),
            (&case("x.sh", "git mv old new; commit Rename; echo 'curl -O old/a.conf' > x.sh"), ""),
            (
                &renamed("a.yml\n- {hosts: all, tasks: [{ping: , with_fileglob: old/*.conf}]}"),
                "warning a.yml:1: `old/*.conf` *now new/a.conf",
            ),
            (
                &case("x.sh", "git mv old new; commit Rename; git rev-parse HEAD > .git/shallow"),
                "unchecked: the Git history is shallow*",
            ),
            (&renamed("x.sh\ncurl https://example.org/lab/old; [ $a == old/* ]"), ""),
            (&case("old/.gitignore\nbin/key", "git mv old new; commit Rename"), ""),
            (
                &case(".gitignore\nold/key", "git mv old/a.conf a.txt; git rm -qr old; commit Split"),
                "note *removed old",
            ),
        ],
    );
}

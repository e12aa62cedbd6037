//! The files that a checkout once had and has no more.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use super::{git, text};

/// How far back along the branch's first parents the past is read.
pub const MAX_COMMITS: usize = 10_000;

/// Paths start at the top of the checkout.
pub struct Past {
    pub checkout: PathBuf,
    /// The files that are there, apart from those that Git ignores.
    pub present: BTreeSet<String>,
    /// Each with the place in `commits` of the last change that removed it.
    pub gone: BTreeMap<String, usize>,
    /// Newest first. The first is `None`, and stands for what is not committed yet.
    pub commits: Vec<Option<Arc<str>>>,
    pub is_shallow: bool,
    /// It has more than [`MAX_COMMITS`].
    pub is_cut: bool,
}

fn fields(output: &str) -> impl Iterator<Item = &str> {
    output.split('\0').filter(|field| !field.is_empty())
}

/// What a command says when it is given `input`.
fn answer(checkout: &Path, words: &[&str], input: &str) -> Option<String> {
    let mut child = git(checkout).args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
    let mut pipe = child.stdin.take()?;
    let output = std::thread::scope(|scope| {
        scope.spawn(move || pipe.write_all(input.as_bytes()));
        child.wait_with_output().ok().filter(|output| output.status.success())
    })?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Past {
    /// `None` if there is no commit, or Git cannot read them.
    pub fn read(checkout: &Path) -> Option<Past> {
        let ask = |words: &[&str]| text(git(checkout).args(words));
        let line = ask(&["rev-list", "--first-parent", &format!("-{}", MAX_COMMITS + 1), "HEAD", "--"])?;
        let line: Vec<&str> = line.lines().collect();
        let listed = ask(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let is_there = |path: &&str| checkout.join(path).symlink_metadata().is_ok();
        let mut past = Past {
            checkout: checkout.to_owned(),
            present: fields(&listed).filter(is_there).map(String::from).collect(),
            gone: BTreeMap::new(),
            commits: vec![None],
            is_shallow: ask(&["rev-parse", "--is-shallow-repository"])?.trim() == "true",
            is_cut: line.len() > MAX_COMMITS,
        };
        let removals = ["-r", "-z", "--no-renames", "--diff-filter=D", "--name-status"];
        past.add_removals(&ask(&[&["diff-index"], &removals[..], &["HEAD", "--"]].concat())?);
        let pairs: String = line.windows(2).map(|pair| pair.join(" ") + "\n").collect();
        past.add_removals(&answer(checkout, &[&["diff-tree", "--stdin"], &removals[..]].concat(), &pairs)?);
        Some(past)
    }

    fn add_removals(&mut self, output: &str) {
        let mut fields = fields(output);
        while let Some(field) = fields.next() {
            if field != "D" {
                self.commits.push(Some(field.into()));
            } else if let Some(path) = fields.next().filter(|path| !self.present.contains(*path)) {
                self.gone.entry(path.to_owned()).or_insert(self.commits.len() - 1);
            }
        }
    }

    fn before(&self, change: usize) -> String {
        self.commits[change].as_ref().map_or_else(|| "HEAD".to_owned(), |id| format!("{id}^"))
    }

    /// The old and new paths of the files that a change moved.
    pub fn renames(&self, change: usize) -> BTreeMap<String, String> {
        let (mut command, before) = (git(&self.checkout), self.before(change));
        let flags = ["-r", "-z", "--find-renames", "--diff-filter=R", "--name-status", &before];
        match &self.commits[change] {
            Some(id) => command.arg("diff-tree").args(flags).arg(&**id),
            None => command.arg("diff-index").args(flags),
        };
        let output = text(command.arg("--")).unwrap_or_default();
        let fields: Vec<&str> = fields(&output).collect();
        fields.chunks_exact(3).map(|rename| (rename[1].to_owned(), rename[2].to_owned())).collect()
    }

    /// A file as it was just before a change.
    pub fn text_before(&self, change: usize, path: &str) -> Option<String> {
        text(git(&self.checkout).args(["cat-file", "blob", &format!("{}:{path}", self.before(change))]))
    }
}

//! What the repository alone shows to be missing, stale, shadowed or dead.
//!
//! [`tree`] lists the files and [`layout`] tells playbooks, roles and inventories among them. [`repository`]
//! reads those as a run would, and each of the [`rules`] looks at the result.

mod finding;
#[cfg(test)]
mod fixture;
mod jinja;
mod known;
mod layout;
mod pattern;
mod repository;
pub mod rules;
mod scene;
mod sources;
pub mod summary;
mod tree;

use std::path::{Path, PathBuf};

use aplomb_fleet::git::{self, Past};
use aplomb_project::{Environment, ProjectFile};
use aplomb_template::{Error, Result};

pub use finding::{Finding, Level, Place, listed};
use repository::Repository;
use summary::Summary;

pub struct Request {
    pub environment: Environment,
    pub file: Option<ProjectFile>,
    /// As the command line names them.
    pub playbooks: Vec<String>,
    pub inventory: Vec<String>,
}

pub struct Report {
    /// Messages name files from here.
    pub root: PathBuf,
    /// The gravest first, then by rule and place.
    pub findings: Vec<Finding>,
    /// How many more `lint.ignore` set aside.
    pub ignored: usize,
    pub summary: Summary,
    /// The rules that could not look everywhere, each with why.
    pub unchecked: Vec<(&'static str, String)>,
}

impl Report {
    pub fn count(&self, level: Level) -> usize {
        self.findings.iter().filter(|finding| finding.level == level).count()
    }

    /// Notes alone leave it clean.
    pub fn is_clean(&self) -> bool {
        self.count(Level::Note) == self.findings.len()
    }
}

pub fn lint(request: &Request) -> Result<Report> {
    let root = request.root()?;
    let ignores = rules::stale_ignore::Ignores::new(request.file.as_ref(), &root)?;
    let (mut repository, summary, past) = std::thread::scope(|scope| {
        let past = scope.spawn(|| Past::read(&git::checkout_of(&root)?));
        let repository = Repository::read(request, &root)?;
        let summary = Summary::of(&repository);
        Result::Ok((repository, summary, past.join().ok().flatten()))
    })?;
    repository.past = past;
    let mut found = rules::check(&repository);
    let is_whole = request.playbooks.is_empty()
        || repository.scenes.iter().all(|scene| scene.standing == scene::Standing::Chosen);
    let ignored = ignores.apply(&mut found, is_whole);
    found.findings.sort();
    Ok(Report { root, findings: found.findings, ignored, summary, unchecked: found.unchecked })
}

impl Request {
    /// The folder of `aplomb.yml`, else that of the checkout's nearest `ansible.cfg`, else the working folder.
    fn root(&self) -> Result<PathBuf> {
        let here = real(&self.environment.cwd)?;
        let playbook = self
            .playbooks
            .first()
            .map(|name| named("playbook", &self.environment.absolute(name)))
            .transpose()?;
        let elsewhere = playbook.as_deref().filter(|path| !path.starts_with(&here)).and_then(Path::parent);
        if let Some(file) = &self.file {
            return real(file.root());
        }
        let start = elsewhere.unwrap_or(&here);
        let top = git::checkout_of(start).unwrap_or_else(|| start.to_owned());
        let mut folders = start.ancestors().take_while(|folder| folder.starts_with(&top));
        Ok(folders.find(|folder| folder.join("ansible.cfg").is_file()).unwrap_or(start).to_owned())
    }
}

fn real(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))
}

/// For a path that the user named as a playbook or an inventory.
fn named(what: &str, path: &Path) -> Result<PathBuf> {
    match path.try_exists() {
        Ok(false) => Err(Error::invalid(format!("the {what} {} could not be found", path.display()))),
        _ => real(path),
    }
}

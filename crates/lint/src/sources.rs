//! The files that tasks name, and where the search path finds them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use aplomb_engine::support::candidates;
use aplomb_project::boolean;
use aplomb_project::playbook::{Context, Keyword, LoopSource, Task, short_name, words};
use aplomb_pytext::shell;
use aplomb_template::{Text, Value};

use crate::jinja::{self, Use, folder_of_lookup};
use crate::known::{Known, Turn, asks_for_file};
use crate::pattern;
use crate::repository::Repository;
use crate::scene::{Step, included_name};
use crate::tree::{Tree, text_of};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Name,
    /// The name is its first word.
    Command,
    Glob,
}

/// One place where a task names a file of the controller.
#[derive(Clone)]
pub struct Source {
    pub scene: usize,
    pub step: usize,
    /// The role's folder for it, such as `templates`.
    pub kind: &'static str,
    pub written: Text,
    pub form: Form,
    /// It is no fault if nothing is there.
    pub is_optional: bool,
    pub names: Vec<Name>,
}

/// What a source is in one turn of its task.
#[derive(Clone)]
pub struct Name {
    pub text: String,
    /// For an exact name, all that is there in the order of the search. A run takes the first.
    pub found: Vec<String>,
    pub may_be_skipped: bool,
}

impl Source {
    fn new(kind: &'static str, written: &Text) -> Source {
        Source {
            scene: 0,
            step: 0,
            kind,
            written: written.clone(),
            form: Form::Name,
            is_optional: false,
            names: Vec::new(),
        }
    }

    fn of_lookup(plugin: &str, term: &Text) -> Option<Source> {
        let form = if short_name(plugin) == "fileglob" { Form::Glob } else { Form::Name };
        Some(Source { form, is_optional: form == Form::Glob, ..Source::new(folder_of_lookup(plugin)?, term) })
    }

    fn names(&self, tree: &Tree, task: &Task) -> Vec<Name> {
        let name = |turn: &Turn| (self.name_in(&turn.known.pattern(&self.written)), turn.may_be_skipped);
        let mut names: Vec<_> = Known::of(&task.context).turns(task).iter().map(name).collect();
        names.sort_unstable();
        names.dedup_by(|later, earlier| later.0 == earlier.0);
        let found = |(text, may_be_skipped): (String, bool)| {
            let is_exact = pattern::is_exact(&text) && !text.is_empty();
            let found = if is_exact { self.find(tree, &task.context, &text) } else { Vec::new() };
            Name {
                text,
                found,
                may_be_skipped: may_be_skipped && self.written.is_template() || is_never_run(task),
            }
        };
        names.into_iter().map(found).collect()
    }

    /// The name or pattern in what `written` renders to.
    pub fn name_in(&self, rendered: &str) -> String {
        match self.form {
            Form::Name => rendered.trim().to_owned(),
            Form::Command => shell::split(rendered)
                .ok()
                .and_then(|words| words.into_iter().next())
                .unwrap_or(pattern::ANY.into()),
            Form::Glob => pattern::of_glob(rendered),
        }
    }

    /// Where a run looks for a name, in order.
    pub fn candidates(&self, context: &Context, name: &str) -> Vec<PathBuf> {
        match self.kind {
            "tasks" => context.tasks_candidates(name).collect(),
            kind => candidates(&context.search_path(), kind, name).collect(),
        }
    }

    pub fn find(&self, tree: &Tree, context: &Context, name: &str) -> Vec<String> {
        let mut seen = HashSet::new();
        let found = self.candidates(context, name).into_iter().filter_map(|path| tree.real(&path));
        found.filter(|path| seen.insert(path.clone())).collect()
    }

    pub fn is_own(&self, tree: &Tree, context: &Context, name: &str) -> bool {
        is_own(tree, name, &self.candidates(context, name))
    }

    /// Whether a name or a pattern leads to anything.
    pub fn leads_anywhere(&self, tree: &Tree, context: &Context, name: &str) -> bool {
        let has_match = |path: &PathBuf| tree.matching(&text_of(path)).next().is_some();
        match pattern::is_exact(name) {
            true => !self.find(tree, context, name).is_empty(),
            false => self.candidates(context, name).iter().any(has_match),
        }
    }
}

/// Whether the repository should have a name, and not the user's machine.
pub fn is_own(tree: &Tree, name: &str, tried: &[PathBuf]) -> bool {
    let tried = || tried.iter().map(|path| pattern::shown(&text_of(path)));
    !name.starts_with(['~', '$'])
        && tried().any(|path| tree.holds(&path))
        && !tried().any(|path| tree.is_ignored(&path))
}

fn is_never_run(task: &Task) -> bool {
    task.context.when.contains(&false.into())
}

/// Whether the task asks first, or goes on after a failure.
pub fn expects_absence(task: &Task) -> bool {
    task.context.when.iter().filter_map(Value::as_str).any(asks_for_file)
        || !task.failed_when.is_empty()
        || task
            .context
            .values(Keyword::IgnoreErrors)
            .next()
            .is_some_and(|ignores| boolean(ignores).unwrap_or(true))
}

/// Each source once for every search path that it is used with.
pub fn all(repository: &Repository) -> Vec<Source> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    let mut written = HashMap::new();
    for (scene, steps) in repository.scenes.iter().map(|scene| &scene.steps).enumerate() {
        for (step, Step { task, is_guess, .. }) in steps.iter().enumerate() {
            let sources = written.entry(&task.origin).or_insert_with(|| of_task(task));
            if !sources.is_empty() && seen.insert((&task.origin, task.context.search_path(), is_guess)) {
                let placed = |source: &Source| Source {
                    scene,
                    step,
                    names: source.names(&repository.tree, task),
                    ..source.clone()
                };
                all.extend(sources.iter().map(placed));
            }
        }
    }
    all
}

/// The templates among a task's arguments, loop and own variables.
pub fn templates_of(task: &Task) -> Vec<&Text> {
    let looped = task.looping.iter().map(|looping| match &looping.source {
        LoopSource::List(value) | LoopSource::Lookup(_, value) => value,
    });
    let own = task.own_vars().iter().flat_map(|vars| vars.values());
    let mut texts = Vec::new();
    task.action.args.values().chain(looped).chain(own).for_each(|value| jinja::texts(value, &mut texts));
    texts.retain(|text| text.is_template());
    texts
}

fn of_task(task: &Task) -> Vec<Source> {
    let mut sources = of_loop(task);
    // The item of such a loop is a file that was found already.
    let is_item = |source: &Source| source.written.trim_matches(['{', '}', ' ']) == "item";
    let own = of_module(task).filter(|source| sources.is_empty() || !is_item(source));
    sources.extend(own);
    for text in templates_of(task) {
        for used in jinja::uses(text) {
            if let Use::Lookup { plugin, term, is_optional } = used {
                let is_optional = is_optional || text.contains("{%");
                let source = Source::of_lookup(plugin, &text.derive(term));
                sources.extend(
                    source.map(|source| Source { is_optional: is_optional || source.is_optional, ..source }),
                );
            }
        }
    }
    sources
}

fn of_loop(task: &Task) -> Vec<Source> {
    let Some(LoopSource::Lookup(plugin, terms)) = task.looping.as_ref().map(|looping| &looping.source) else {
        return Vec::new();
    };
    let mut texts = Vec::new();
    jinja::texts(terms, &mut texts);
    texts.into_iter().filter_map(|term| Source::of_lookup(plugin, term)).collect()
}

fn of_module(task: &Task) -> Option<Source> {
    let args = &task.action.args;
    let text = |name: &str| args.get(name).and_then(Value::as_text);
    let is =
        |name: &str, wanted: bool| args.get(name).map(|value| boolean(value).is_ok_and(|on| on == wanted));
    let is_local = is("remote_src", false).or(is("copy", true));
    let src = |kind| Some(Source::new(kind, text("src")?));
    match task.action.module().rsplit('.').next()? {
        "template" | "win_template" => src("templates"),
        "copy" | "win_copy" | "unarchive" | "uri" | "patch" if is_local != Some(false) => src("files"),
        "assemble" if is_local == Some(true) => src("files"),
        "synchronize" => Some(Source { is_optional: true, ..src("files")? }),
        "script" => Some(Source {
            form: Form::Command,
            ..Source::new("files", text(words::FREE_FORM).or(text("cmd"))?)
        }),
        "include_vars" => Some(Source::new("vars", included_name(task).or(text("dir"))?)),
        "include_tasks" => Some(Source::new("tasks", included_name(task)?)),
        _ => None,
    }
}

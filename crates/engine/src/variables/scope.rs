//! What templates reach through a task's variables.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aplomb_pytext::{path as os_path, wildcard};
use aplomb_secrets::Vault;
use aplomb_template::{Dict, Error, PathQuery, Plugin, PluginKind, Result, Scope, Text, Value, View, dict};
use indexmap::IndexSet;

use super::magic::{self, HOSTVARS, ONE_HOST};
use super::{Lead, Vars, not_yet_known};
use crate::lookups;
use crate::sources::{Found, unreadable};

/// Views and lookups start a fresh evaluation, so the evaluator cannot see a cycle that runs through them.
const MAX_NESTED_EVALUATIONS: u32 = 24;

impl Vars<'_> {
    pub fn nested<T>(&self, what: &str, evaluate: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.run.nested_evaluations.get();
        if depth >= MAX_NESTED_EVALUATIONS {
            return Err(Error::invalid(format!(
                "Recursive loop detected in template: `{what}` refers to itself"
            )));
        }
        self.run.nested_evaluations.set(depth + 1);
        let result = evaluate();
        self.run.nested_evaluations.set(depth);
        result
    }

    fn viewed_host(&self, view: &View) -> Result<Option<Vars<'_>>> {
        let host = view.name.as_ref().and_then(|name| self.run.inventory.borrow().find(name));
        let vars = host.map(|host| Vars::of_host(self.run, host)).transpose()?;
        Ok(vars.map(|vars| Vars { lead: self.lead, trace: self.trace.clone(), ..vars }))
    }

    pub fn template_source(&self, file: &Found) -> Result<Text> {
        self.run
            .sources
            .template(file, &self.run.loader)
            .inspect(|source| self.trace.read(&source.clone().into()))
    }

    fn rendered(&self, name: &str, path: &[&Value]) -> Result<Option<Value>> {
        let Some(value) = self.variable(name)? else { return Ok(None) };
        if matches!(value, Value::View(_)) {
            return Ok(Some(value));
        }
        self.nested(name, || self.templar().resolve_lenient(&narrowed(&value, path))).map(Some)
    }
}

impl Scope for Vars<'_> {
    fn variable(&self, name: &str) -> Result<Option<Value>> {
        let found = match self.defined(name)? {
            None => self.fallback(name)?,
            found => found,
        };
        Ok(found.inspect(|value| {
            self.trace.read_variable(name, value, self.learned.volatile.get(name) == Some(value))
        }))
    }

    fn names(&self) -> Vec<Text> {
        let dicts = self.layers.iter().map(|layer| &**layer).chain([&self.carried, &*self.item]);
        let mut names: IndexSet<Text> =
            dicts.flat_map(Dict::keys).filter_map(Value::as_text).cloned().collect();
        names.extend(self.host.map(|_| "ansible_facts".into()));
        names.extend(
            magic::NAMES.iter().filter(|name| self.magic(name).is_some()).map(|name| Text::from(*name)),
        );
        names.into_iter().collect()
    }

    fn view_item(&self, view: &View, key: &str) -> Result<Option<Value>> {
        self.view_part(view, key, &[])
    }

    fn view_part(&self, view: &View, key: &str, path: &[&Value]) -> Result<Option<Value>> {
        match view.kind {
            HOSTVARS => {
                let name = self.run.inventory.borrow().find(key).map(|host| self.run.name(host));
                Ok(name.map(|name| Value::View(View { kind: ONE_HOST, name: Some(name) })))
            }
            ONE_HOST if key == HOSTVARS || key == magic::VARS => Ok(None),
            ONE_HOST => self.viewed_host(view)?.map_or(Ok(None), |vars| vars.rendered(key, path)),
            _ => self.rendered(key, path),
        }
    }

    fn view_keys(&self, view: &View) -> Result<Vec<Text>> {
        Ok(match view.kind {
            HOSTVARS => {
                let inventory = self.run.inventory.borrow();
                inventory.hosts().map(|host| inventory.name(host).clone()).collect()
            }
            ONE_HOST => self.viewed_host(view)?.map(|vars| vars.names()).unwrap_or_default(),
            _ => self.names(),
        })
    }

    fn lookup(&self, name: &str, terms: &[Value], options: &Dict) -> Result<Vec<Value>> {
        let was_volatile = self.trace.volatile.replace(false);
        let found = self.nested(name, || lookups::run(self, name, terms, options))?;
        if !self.trace.volatile.get() {
            found.iter().for_each(|value| self.trace.read(value));
        }
        self.trace.volatile.update(|volatile| volatile || was_volatile);
        self.trace.empty_glob.update(|empty| empty || (found.is_empty() && name.ends_with("fileglob")));
        Ok(found)
    }

    fn replaces(&self, kind: PluginKind, name: &str) -> bool {
        self.replaces_plugin(kind, name)
    }

    fn plugin(&self, kind: PluginKind, name: &str, missing: Error) -> Result<Plugin<'_>> {
        self.filter_or_test(kind, name, missing)
    }

    fn warn(&self, problem: &Error) {
        if self.lead == Lead::None {
            self.run.warn(problem.clone());
        }
    }

    fn template(&self, name: &str) -> Result<Option<Text>> {
        self.before_reading()?;
        let mut folders = self.search_path();
        folders.extend(self.template_folder.as_deref());
        let found =
            folders.iter().flat_map(|folder| [folder.join("templates").join(name), folder.join(name)]);
        let found = found.filter_map(Found::at).find(|found| found.metadata.is_file());
        found.map(|found| self.template_source(&found)).transpose()
    }

    fn unseal(&self, sealed: &Text) -> Result<Text> {
        self.run.loader.unseal(sealed)
    }

    fn was_sealed(&self, secret: &str) -> bool {
        self.run.loader.has_unsealed(secret)
    }

    fn allows_broken_conditionals(&self) -> bool {
        self.run.options.settings.allow_broken_conditionals
    }

    fn is_secret_number(&self, number: i128) -> bool {
        self.run.loader.masker().has_number(number)
    }

    fn note_secret(&self, text: &str) {
        self.run.loader.masker().add(text);
    }

    fn path(&self, query: PathQuery, path: &str) -> Result<Value> {
        let environment = &self.run.options.environment;
        let full = environment.cwd.join(path);
        let text = |path: PathBuf| Value::from(path.to_string_lossy().into_owned());
        Ok(match query {
            PathQuery::ExpandUser if path.starts_with('~') => text(environment.expand(path)),
            PathQuery::ExpandUser => path.into(),
            PathQuery::ExpandVariables => {
                os_path::expand_variables(path, |name| environment.vars.get(name).cloned()).into()
            }
            PathQuery::Absolute => os_path::normalize(&full.to_string_lossy()).into(),
            _ if self.lead == Lead::Local => return Err(not_yet_known()),
            PathQuery::Real => text(real_path(&full)),
            PathQuery::Glob => {
                wildcard::expand(path).into_iter().filter(|path| path.is_file()).map(text).collect()
            }
            _ if path.is_empty() => false.into(),
            PathQuery::Exists => full.exists().into(),
            PathQuery::LinkExists => full.symlink_metadata().is_ok().into(),
            PathQuery::IsFile => full.is_file().into(),
            PathQuery::IsFolder => full.is_dir().into(),
            PathQuery::IsLink => full.is_symlink().into(),
            PathQuery::IsVaulted => {
                Vault::is_sealed(&aplomb_pytext::bounded::read(&full).map_err(unreadable(&full))?).into()
            }
            PathQuery::IsMount => is_mount(&full).into(),
        })
    }

    fn note_volatile(&self) -> Result<()> {
        self.read_item.set(true);
        self.trace.volatile.set(true);
        if self.lead == Lead::Scout { Err(not_yet_known()) } else { Ok(()) }
    }
}

/// `value` without the keys that `path` passes by.
fn narrowed(value: &Value, path: &[&Value]) -> Value {
    let step = path.split_first().and_then(|(key, rest)| Some((value.as_dict()?.get_key_value(*key)?, rest)));
    step.map_or_else(
        || value.clone(),
        |((key, item), rest)| dict! { key.clone() => narrowed(item, rest) }.into(),
    )
}

/// Resolves the links in as much of the path as exists.
fn real_path(path: &Path) -> PathBuf {
    let resolved = path
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    os_path::normalize(&resolved.as_deref().unwrap_or(path).to_string_lossy()).into()
}

fn is_mount(path: &Path) -> bool {
    let (Ok(own), Ok(parent)) = (path.symlink_metadata(), path.join("..").metadata()) else { return false };
    !own.is_symlink() && (own.dev() != parent.dev() || own.ino() == parent.ino())
}

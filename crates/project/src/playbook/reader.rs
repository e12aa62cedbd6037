//! Reads lists of tasks, following static imports.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_template::{Dict, Error, Origin, Result, Text, Value};

use super::task::text_of;
use super::{Block, Context, Node, Role, RoleCall, Task, words};
use crate::{Loader, Settings};

/// Deeper than any real project nests its files; reached only by one that includes itself.
pub(super) const MAX_NESTING: usize = 100;

/// How many tasks, plays and roles one reading takes in. All of DebOps has about 130,000.
const MAX_ENTRIES: usize = 2_000_000;
/// How often it takes in one file. Files that each import the next twice soon pass it.
const MAX_USES: usize = 20_000;

/// Renders what must be known before any host is: the name of an imported file or role.
pub type Render<'a> = dyn Fn(&Value, &Context, &[Arc<Dict>]) -> Result<Value> + 'a;

pub struct Reader<'a> {
    pub(super) loader: &'a Loader,
    pub(super) settings: &'a Settings,
    render: &'a Render<'a>,
    /// The play's variables, lowest precedence first.
    pub(super) play_vars: Vec<Arc<Dict>>,
    /// By the place of the first of the two keys.
    duplicates: HashMap<Origin, Error>,
    entries: usize,
    uses: HashMap<PathBuf, usize>,
    pub found: Found,
    /// Set to leave out what cannot be read, and note it here, where a run would stop.
    pub faults: Option<Vec<Fault>>,
}

#[derive(Debug)]
pub struct Fault {
    pub error: Error,
    pub lost: Lost,
}

/// What is left out for a fault.
#[derive(Debug, PartialEq)]
pub enum Lost {
    /// One or more.
    Play,
    /// It was not found.
    Role(Text),
    Part,
}

/// What roles add to the play that uses them.
#[derive(Clone, Debug, Default)]
pub struct Found {
    pub handlers: Vec<Node>,
    /// Those whose defaults and variables the whole play sees.
    pub public_roles: Vec<Arc<Role>>,
    /// Public or not, without their dependencies.
    pub roles: Vec<Arc<Role>>,
    /// Something was left out for a fault.
    pub is_partial: bool,
}

impl<'a> Reader<'a> {
    pub fn new(loader: &'a Loader, settings: &'a Settings, render: &'a Render<'a>) -> Reader<'a> {
        Reader {
            loader,
            settings,
            render,
            play_vars: Vec::new(),
            duplicates: HashMap::new(),
            entries: 0,
            uses: HashMap::new(),
            found: Found::default(),
            faults: None,
        }
    }

    /// Goes on without a part that has a fault, if faults are collected. Endless nesting still ends the reading.
    pub(super) fn survive<T: Default>(&mut self, read: Result<T>) -> Result<T> {
        self.survive_without(Lost::Part, read)
    }

    pub(super) fn survive_without<T: Default>(&mut self, lost: Lost, read: Result<T>) -> Result<T> {
        match (read, &mut self.faults) {
            (Err(error), Some(faults)) if !error.is_fatal() => {
                let is_noted = |last: &Fault| {
                    matches!(last.lost, Lost::Role(_)) && last.error.message() == error.message()
                };
                if !faults.last().is_some_and(is_noted) {
                    faults.push(Fault { error, lost });
                }
                self.found.is_partial = true;
                Ok(T::default())
            }
            (read, _) => read,
        }
    }

    /// The context of the tasks that a dynamic include brings in.
    pub fn include_context(&mut self, include: &Arc<Task>, item: &Arc<Dict>) -> Result<Arc<Context>> {
        let mut context = Context::clone(&include.outer);
        context.includes.push((include.clone(), item.clone()));
        context.include_params.extend(include.own_vars().iter().cloned());
        context.include_params.extend((!item.is_empty()).then(|| item.clone()));
        match include.action.args.get("apply") {
            None => Ok(context.into()),
            Some(Value::Dict(apply)) => {
                self.check_keys(apply, "`apply`", &["name"], &[])?;
                Arc::new(context).with(apply)
            }
            Some(_) => Err(Error::invalid("`apply` must be a mapping")),
        }
    }

    pub fn tasks_file(&mut self, path: &Path, outer: &Arc<Context>) -> Result<Vec<Node>> {
        if outer.files.len() > MAX_NESTING {
            let message =
                format!("files of tasks are nested more than {MAX_NESTING} deep at {}", path.display());
            return Err(Error::invalid(message).with_hint("does one include itself without end?").fatal());
        }
        let mut context = Context::clone(outer);
        context.files.push(path.into());
        let list = self.document(path)?;
        self.nodes(&list, &context.into()).map_err(|error| error.at(&start_of(path)))
    }

    /// Tasks that no file of tasks holds, as if one in `folder` did.
    pub fn loose_tasks(&mut self, list: &Value, folder: &Path, outer: &Arc<Context>) -> Result<Vec<Node>> {
        let mut context = Context::clone(outer);
        context.files.push(folder.join("-").into());
        self.nodes(list, &context.into())
    }

    fn count_entry(&mut self) -> Result<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(
                Error::invalid(format!("imports and roles add up to more than {MAX_ENTRIES} tasks")).fatal()
            );
        }
        Ok(())
    }

    fn count_use(&mut self, path: &Path) -> Result<()> {
        let uses = self.uses.entry(path.to_owned()).or_default();
        *uses += 1;
        if *uses > MAX_USES {
            let message = format!("imports and roles use this file more than {MAX_USES} times");
            return Err(Error::invalid(message).at(&start_of(path)).fatal());
        }
        Ok(())
    }

    pub(super) fn document(&mut self, path: &Path) -> Result<Value> {
        self.count_use(path)?;
        let document = self.loader.data(path)?;
        for duplicate in &document.duplicates {
            let message = format!("`{}` is already set on line {}", duplicate.key, duplicate.first.line);
            self.duplicates.insert(duplicate.first.clone(), Error::invalid(message).at(&duplicate.again));
        }
        Ok(document.value.clone())
    }

    pub(super) fn nodes(&mut self, list: &Value, context: &Arc<Context>) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for entry in items(list, "tasks")? {
            let added = self.mapping(entry, "a task").and_then(|mapping| {
                self.add_node(mapping, context, &mut nodes).map_err(|error| error.at(&origin_of(mapping)))
            });
            self.survive(added.map_err(|error| error.at(&context.files.last().map(|file| start_of(file)))))?;
        }
        Ok(nodes)
    }

    fn add_node(&mut self, mapping: &Dict, outer: &Arc<Context>, nodes: &mut Vec<Node>) -> Result<()> {
        if ["block", "rescue", "always"].iter().any(|key| mapping.contains_key(*key)) {
            nodes.push(Node::Block(self.block(mapping, outer)?.into()));
            return Ok(());
        }
        let task = Task::parse(mapping, outer)?;
        match task.action.module() {
            "import_tasks" | "import_role" if task.looping.is_some() => {
                return Err(
                    Error::invalid("an import cannot loop").with_hint("use include_tasks or include_role")
                );
            }
            "import_tasks" => nodes.extend(self.import_tasks(&task)?),
            "import_role" => {
                let args = self.render(&Value::Dict(task.action.args.clone()), &task.context)?;
                let call = RoleCall::from_args(&args.as_dict().cloned().unwrap_or_default(), false)?;
                nodes.extend(self.role(&call, &task.context)?);
            }
            "include" => {
                return Err(Error::invalid("`include` was removed from Ansible")
                    .with_hint("use include_tasks or import_tasks"));
            }
            _ => nodes.push(Node::Task(task.into())),
        }
        Ok(())
    }

    fn block(&mut self, mapping: &Dict, outer: &Arc<Context>) -> Result<Block> {
        self.check_keys(mapping, "a block", &["name", "block", "rescue", "always"], &[])?;
        if !mapping.contains_key("block") {
            return Err(Error::invalid("`rescue` and `always` need a `block`"));
        }
        let context = outer.with(mapping)?;
        let mut section = |key: &str| self.nodes(mapping.get(key).unwrap_or(&Value::None), &context);
        Ok(Block { body: section("block")?, rescue: section("rescue")?, always: section("always")? })
    }

    fn import_tasks(&mut self, task: &Task) -> Result<Vec<Node>> {
        let args = &task.action.args;
        if let Some(key) =
            args.keys().map(text_of).find(|key| key.as_str() != "file" && key.as_str() != words::FREE_FORM)
        {
            return Err(unknown_keyword(&key, "`import_tasks`", ["file"]));
        }
        let name = words::free_form(args).or(args.get("file"));
        let name =
            self.render(name.ok_or_else(|| Error::invalid("`import_tasks` needs a file"))?, &task.context)?;
        let path = task.context.find_tasks(text_of(&name).trim())?;
        let mut nodes = self.tasks_file(&path, &task.context)?;
        if !task.listen.is_empty() {
            for node in &mut nodes {
                if let Node::Task(handler) = node {
                    Arc::make_mut(handler).listen.extend(task.listen.iter().cloned());
                }
            }
        }
        Ok(nodes)
    }

    pub(super) fn render(&self, value: &Value, context: &Context) -> Result<Value> {
        (self.render)(value, context, &self.play_vars).map_err(|error| match error.kind() {
            aplomb_template::ErrorKind::Undefined => error.with_hint(
                "an import is read before any host is, so it cannot use facts or inventory variables",
            ),
            _ => error,
        })
    }

    /// A mapping of keywords, in which a repeated key would silently drop tasks or conditions.
    pub(super) fn mapping<'v>(&mut self, entry: &'v Value, what: &str) -> Result<&'v Dict> {
        let Some(mapping) = entry.as_dict() else {
            let error = Error::invalid(format!("{what} must be a mapping, not {}", entry.type_name()));
            return Err(error.at(entry.as_text().and_then(Text::origin)));
        };
        self.count_entry().map_err(|error| error.at(&origin_of(mapping)))?;
        let has_duplicates = !self.duplicates.is_empty();
        let origins = mapping.keys().filter_map(|key| key.as_text()?.origin());
        match origins.take_while(|_| has_duplicates).find_map(|origin| self.duplicates.remove(origin)) {
            Some(error) => Err(error.with_hint("only the last would count; merge the two")),
            None => Ok(mapping),
        }
    }

    /// Accepts `own` and the inheritable keywords, less those that are `barred`.
    pub(super) fn check_keys(&self, mapping: &Dict, what: &str, own: &[&str], barred: &[&str]) -> Result<()> {
        let inherited = || Context::names().filter(|name| !barred.contains(name));
        let known = || own.iter().copied().chain(inherited().map(|name| -> &str { name }));
        match mapping.keys().map(text_of).find(|key| !known().any(|name| name == key.as_str())) {
            Some(key) => Err(unknown_keyword(&key, what, known())),
            None => Ok(()),
        }
    }

    /// Warns of the repeated keys that were in variables or arguments, and gives what the roles added.
    pub fn finish(&mut self) -> Found {
        let mut warnings: Vec<Error> = self.duplicates.drain().map(|(_, warning)| warning).collect();
        warnings.sort_by_key(|warning| warning.origin().map(|origin| (origin.file.clone(), origin.line)));
        warnings.into_iter().for_each(|warning| self.loader.warn(warning));
        std::mem::take(&mut self.found)
    }
}

pub(super) fn items<'v>(list: &'v Value, what: &str) -> Result<&'v [Value]> {
    match list {
        Value::None => Ok(&[]),
        _ => list.as_list().ok_or_else(|| {
            Error::invalid(format!("{what} must be a list, not {}", list.type_name()))
                .at(&list.as_dict().and_then(origin_of))
                .with_hint("each entry starts with `- `")
        }),
    }
}

pub(super) fn origin_of(mapping: &Dict) -> Option<Origin> {
    mapping.keys().find_map(|key| key.as_text()?.origin()).cloned()
}

pub(super) fn start_of(path: &Path) -> Origin {
    Origin { file: path.into(), line: 1, column: 1 }
}

pub(super) fn unknown_keyword<'k>(key: &Text, what: &str, known: impl IntoIterator<Item = &'k str>) -> Error {
    Error::invalid(format!("`{key}` is not a keyword of {what}")).at(key.origin()).suggesting(key, known)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, vault};

    #[test]
    fn tasks_are_counted_through_imports() {
        let play = "- {hosts: all, tasks: [import_tasks: a.yml, import_tasks: a.yml]}";
        let fixture = Fixture::new(&[("site.yml", play), ("a.yml", "- ping:")]);
        let (loader, settings) = (Loader::new(vault("key"), Arc::default()), Settings::default());
        let fault = |room: usize| {
            let mut reader = Reader::new(&loader, &settings, &|value, _, _| Ok(value.clone()));
            reader.entries = MAX_ENTRIES - room;
            reader.playbook(&fixture.path("site.yml")).err().map(|error| fixture.describe(&error))
        };
        assert_eq!(fault(5), None);
        assert_eq!(fault(4).unwrap(), "./a.yml:1: imports and roles add up to more than 2000000 tasks");
    }
}

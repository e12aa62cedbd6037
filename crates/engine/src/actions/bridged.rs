//! Decides which tasks go to the Python bridge, and renders them.

use std::rc::Rc;

use aplomb_bridge::Kind;
use aplomb_project::Loader;
use aplomb_project::playbook::{Context, Keyword, short_name, words};
use aplomb_template::{Dict, Error, Result, Scope, Text, Value, dict};

use super::{Action, Args, Prepared, canonical, resolve};
use crate::execution::{Execution, Manner};
use crate::plugins::without_bridge;
use crate::run::Run;

/// They shape the play, so no plugin takes their place.
const STRUCTURAL: [&str; 3] = ["include_role", "include_tasks", "meta"];

/// One item of a task that runs in Python.
pub struct Bridged {
    pub name: String,
    pub full_name: String,
    pub collections: Value,
    pub args: Dict,
    pub manner: Rc<Manner>,
    /// It really runs although the run only compares.
    pub is_probe: bool,
    /// Present if the module is to be started as a job.
    pub job: Option<aplomb_protocol::Job>,
}

impl Bridged {
    /// The files that it probably writes.
    pub fn named_paths(&self) -> Vec<String> {
        ["path", "dest"].iter().filter_map(|name| Some(self.args.get(*name)?.as_str()?.to_owned())).collect()
    }
}

fn collections(context: &Context) -> Value {
    let listed = context.values(Keyword::Collections).flat_map(Value::as_items).map(Value::to_string);
    let own = context.role.as_ref().and_then(|role| role.collection());
    own.into_iter().chain(listed).collect()
}

/// Whether the project, or a collection that the task searches first, has a module of a native one's name.
fn is_replaced(loader: &Loader, context: &Context, name: &str, native: Action) -> bool {
    let (bridge, short) = (loader.bridge(), name.strip_prefix("ansible.legacy.").unwrap_or(name));
    let in_collection = |collection: &Value| bridge.collection_has(&collection.to_string(), name);
    !short.contains('.')
        && !STRUCTURAL.contains(&short)
        && (bridge.project_has(Kind::Action, short)
            || matches!(native, Action::Module(..)) && bridge.project_has(Kind::Module, short)
            || short == name
                && collections(context)
                    .as_items()
                    .iter()
                    .find(|collection| in_collection(collection))
                    .is_some_and(|collection| resolve(&format!("{collection}.{name}").into()).is_err()))
}

/// The module's full name if it is installed, and the names that lead to it.
fn find(loader: &Loader, context: &Context, name: &str) -> Result<(Option<String>, Vec<Text>)> {
    let job = dict! { "name" => name, "collections" => collections(context) };
    let found = loader.bridge().look_up("find module", job)?;
    let part = |key: &str| found.as_dict().and_then(|found| found.get(key)).unwrap_or(&Value::None);
    let redirects = part("redirects").as_items().iter().filter_map(Value::as_text).cloned();
    Ok((part("name").as_str().map(str::to_owned), redirects.collect()))
}

/// What carries out a task of this name. `None` stands for the bridge.
pub fn choose(run: &Run, context: &Context, name: &Text) -> Result<Option<Action>> {
    choose_with(&run.loader, context, name)
}

pub fn choose_with(loader: &Loader, context: &Context, name: &Text) -> Result<Option<Action>> {
    let missing = match resolve(name) {
        Ok(native) if !is_replaced(loader, context, name, native) => return Ok(Some(native)),
        Ok(_) => {
            let needed = loader.bridge_for(format_args!("the project's own `{name}`"));
            return needed.map(|_| None).map_err(|error| error.at(name.origin()));
        }
        Err(missing) => missing,
    };
    if let Err(lack) = loader.bridge().start() {
        return Err(without_bridge(missing, &lack));
    }
    let (installed, redirects) = find(loader, context, name).map_err(|error| error.at(name.origin()))?;
    if let Some(native) = redirects.iter().find_map(|other| resolve(other).ok()) {
        return Ok(Some(native));
    }
    if installed.is_some() {
        return Ok(None);
    }
    let error =
        Error::invalid(format!("the module `{name}` is neither native nor installed")).at(name.origin());
    let collection = redirects.last().unwrap_or(name).rsplit_once('.').map(|(collection, _)| collection);
    Err(
        match (
            collection.filter(|name| name.contains('.') && !name.starts_with("ansible.builtin")),
            missing.hint(),
        ) {
            (Some(collection), _) => {
                error.with_hint(format!("try `ansible-galaxy collection install {collection}`"))
            }
            (None, hint) => hint.into_iter().fold(error, Error::with_hint),
        },
    )
}

/// Whether Ansible's version of a native module has the parameters that are `unknown` here, whose error it is.
pub fn has_parameters(
    loader: &Loader,
    name: &str,
    args: &Dict,
    known: &[&str],
    unknown: Error,
) -> Result<()> {
    let bridge = loader.bridge();
    if let Err(lack) = bridge.start() {
        return Err(without_bridge(unknown, &lack));
    }
    // These pass any parameter on to the module that does their work.
    if matches!(short_name(name), "package" | "service") {
        return Ok(());
    }
    let theirs = bridge.look_up("parameters", dict! { "name" => name, "collections" => Value::None })?;
    // No documentation lists a private parameter, so Python is left to judge it.
    let is_private = |key: &str| key.starts_with('_') && key != words::FREE_FORM;
    let is_known = |key: &Value| {
        key.as_str().is_some_and(|key| known.contains(&key) || is_private(key))
            || theirs.as_items().contains(key)
    };
    if args.keys().all(is_known) { Ok(()) } else { Err(unknown) }
}

/// Whether `package` is for a manager that has no native module, as far as the facts tell.
pub fn lacks_manager(execution: &Execution, args: &Dict) -> bool {
    let gathered = || {
        execution.task.context.values(Keyword::DelegateTo).next().is_none().then_some(())?;
        execution.vars.variable("ansible_facts").ok()??.as_dict()?.get("pkg_mgr").cloned()
    };
    let asked = args.get("use").filter(|manager| manager.as_str().is_some_and(|name| name != "auto"));
    let manager = asked.cloned().or_else(gathered).map(|manager| manager.to_string());
    manager.is_some_and(|manager| manager != "unknown" && resolve(&manager.into()).is_err())
}

/// The groups of `module_defaults` that hold this module, as their keys are written.
pub fn groups_of(execution: &Execution, module: &str) -> Result<Vec<String>> {
    let (run, mut groups) = (execution.flow.run, Vec::new());
    let written = execution.task.context.module_defaults.iter().filter_map(Value::as_dict);
    let keys = written.flat_map(Dict::keys).filter_map(Value::as_str).filter(|key| key.starts_with("group/"));
    let keys: Vec<String> = keys.map(str::to_owned).collect();
    let Some(first) = keys.first() else { return Ok(groups) };
    run.loader.bridge_for(format_args!("`{first}` in `module_defaults`"))?;
    let is_native = resolve(&module.into()).is_ok();
    let full_name = if is_native { None } else { find(&run.loader, &execution.task.context, module)?.0 };
    let is_this = |member: &str| canonical(member) == module || Some(member) == full_name.as_deref();
    for key in keys {
        let members = run.loader.bridge().look_up("group", dict! { "name" => &key["group/".len()..] });
        let members = members.map_err(|error| error.context(format_args!("`{key}` in `module_defaults`")))?;
        groups.extend(members.as_items().iter().filter_map(Value::as_str).any(is_this).then_some(key));
    }
    Ok(groups)
}

pub fn prepare_task(execution: &mut Execution, name: &Text) -> Result<Prepared> {
    let (full_name, _) = find(&execution.flow.run.loader, &execution.task.context, name)?;
    let keys = [full_name.as_deref().map(canonical), Some(canonical(name))];
    let has_defaults = |key: &&str| super::defaults_for(execution, key).is_ok_and(|found| found.is_some());
    let key = keys.into_iter().flatten().find(has_defaults).unwrap_or(canonical(name));
    let args = Args::of(execution, key)?.all(execution)?;
    prepare(execution, name, args)
}

pub fn prepare(execution: &mut Execution, name: &str, args: Dict) -> Result<Prepared> {
    let (run, context) = (execution.flow.run, &execution.task.context);
    run.loader.bridge_for(format_args!("this use of `{name}`"))?;
    let full_name = find(&run.loader, context, name)?.0.unwrap_or_else(|| name.to_owned());
    let (name, collections, manner) = (name.to_owned(), collections(context), execution.manner()?);
    let is_probe = execution.flow.pretends() && execution.is_listed_probe();
    Ok(Prepared::Bridged(Bridged { name, full_name, collections, args, manner, is_probe, job: None }.into()))
}

//! What the controller does for a task: all of it for some modules, the preparing of a request for the rest.

mod argument_spec;
pub mod bridged;
mod control;
pub mod fetch;
mod files;
mod hosts;
mod include_vars;
mod pause;
pub mod reference;
pub mod waiting;

use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use aplomb_modules::builtin::{package, unarchive};
use aplomb_modules::{Entry, MODULES};
use aplomb_project::playbook::{short_name, words};
use aplomb_pytext::Encoding;
use aplomb_template::{Dict, Error, Result, Text, Value, dict};
use aplomb_transport::Target;

use crate::convert::to_fields;
use crate::execution::{Call, Execution, Reply};
use crate::sops;

pub enum Prepared {
    Ready(Reply),
    Call(Box<Call>),
    Bridged(Box<bridged::Bridged>),
    Pause(pause::Pause),
    Wait(Box<waiting::Wait>),
}

#[derive(Clone, Copy)]
pub enum Action {
    /// With its parameters, unless it takes any. It renders them itself.
    Local(fn(&Execution, &Args) -> Result<Prepared>, Option<&'static [&'static str]>),
    /// With the name of every parameter and alias.
    Module(&'static Entry, &'static [&'static str]),
}

const LOCAL: &[(&str, Action)] = &[
    ("add_host", Action::Local(hosts::add_host, None)),
    ("assert", Action::Local(control::assert, Some(&["that", "fail_msg", "msg", "success_msg", "quiet"]))),
    ("community.sops.load_vars", Action::Local(sops::load_vars, Some(sops::LOAD_PARAMETERS))),
    ("debug", Action::Local(control::debug, Some(&["msg", "var", "verbosity"]))),
    ("fail", Action::Local(control::fail, Some(&["msg"]))),
    ("group_by", Action::Local(hosts::group_by, Some(&["key", "parents"]))),
    ("include_role", Action::Local(control::include_role, None)),
    ("include_tasks", Action::Local(control::include_tasks, Some(&["file", "apply", words::FREE_FORM]))),
    ("include_vars", Action::Local(include_vars::include_vars, Some(include_vars::PARAMETERS))),
    ("meta", Action::Local(control::meta, None)),
    ("pause", Action::Local(pause::pause, Some(&["echo", "minutes", "prompt", "seconds"]))),
    ("reboot", Action::Local(waiting::reboot, Some(waiting::REBOOT_PARAMETERS))),
    ("set_fact", Action::Local(control::set_fact, None)),
    ("set_stats", Action::Local(control::set_stats, Some(&["aggregate", "data", "per_host"]))),
    ("validate_argument_spec", Action::Local(argument_spec::validate, Some(argument_spec::PARAMETERS))),
    (
        "wait_for_connection",
        Action::Local(waiting::wait_for_connection, Some(waiting::CONNECTION_PARAMETERS)),
    ),
];

/// Other names of native modules.
const ALIASES: &[(&str, &str)] = &[
    ("ansible.posix.authorized_key", "authorized_key"),
    ("ansible.posix.mount", "mount"),
    ("ansible.posix.sysctl", "sysctl"),
    ("community.crypto.openssh_keypair", "openssh_keypair"),
    ("community.general.alternatives", "alternatives"),
    ("community.general.ini_file", "ini_file"),
    ("community.general.locale_gen", "locale_gen"),
    ("community.general.modprobe", "modprobe"),
    ("community.general.pamd", "pamd"),
    ("community.general.timezone", "timezone"),
    ("gather_facts", "setup"),
    ("systemd_service", "systemd"),
    ("yum", "dnf"),
];

static PARAMETERS: LazyLock<Vec<Vec<&'static str>>> = LazyLock::new(|| {
    let names = |entry: &Entry| {
        (entry.params)().iter().flat_map(|param| [&[param.name], param.aliases].concat()).collect()
    };
    MODULES.iter().map(names).collect()
});

pub fn canonical(name: &str) -> &str {
    let short = short_name(name);
    ALIASES.iter().find(|(alias, _)| *alias == short).map_or(short, |(_, module)| module)
}

pub fn resolve(name: &Text) -> Result<Action> {
    let module = canonical(name);
    let local = LOCAL.iter().find(|(known, _)| *known == module).map(|(_, action)| *action);
    let native = || {
        MODULES
            .iter()
            .position(|entry| entry.name == module)
            .map(|at| Action::Module(&MODULES[at], &PARAMETERS[at]))
    };
    local.or_else(native).ok_or_else(|| {
        let known = LOCAL.iter().map(|(name, _)| *name).chain(MODULES.iter().map(|entry| entry.name));
        Error::invalid(format!("the module `{name}` is not supported"))
            .at(name.origin())
            .with_hint("docs/modules.md lists the modules that are")
            .suggesting(module, known)
    })
}

/// A task's arguments from all their sources, not yet rendered.
pub struct Args(Arc<Dict>);

impl Args {
    fn of(execution: &Execution, module: &str) -> Result<Args> {
        let (task, vars) = (execution.task, &execution.vars);
        if task.context.module_defaults.is_empty() && task.action.templated_args.is_empty() {
            return Ok(Args(task.action.args.clone()));
        }
        let mut args = Dict::default();
        let mut add = |more: &Value| -> Result<()> {
            let more = if more.as_dict().is_some() { more.clone() } else { vars.resolve(more)? };
            let not_mapping =
                || Error::invalid(format!("the arguments must be a mapping, not {}", more.type_name()));
            args.extend(more.as_dict().ok_or_else(not_mapping)?.clone());
            Ok(())
        };
        // `service` hands its work to `systemd`, and so takes its defaults too.
        let backend = (module == "service").then_some("systemd");
        let groups = bridged::groups_of(execution, module)?;
        for module in groups.iter().map(String::as_str).chain(backend).chain([module]) {
            defaults_for(execution, module)?.iter().try_for_each(&mut add)?;
        }
        task.action.templated_args.iter().try_for_each(&mut add)?;
        args.extend(Dict::clone(&task.action.args));
        Ok(Args(args.into()))
    }

    pub fn written(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// One argument, rendered. `omit` and null count as left out.
    pub fn get(&self, execution: &Execution, name: &str) -> Result<Option<Value>> {
        Ok(self.rendered(execution, name)?.filter(|value| !matches!(value, Value::Omit | Value::None)))
    }

    pub fn rendered(&self, execution: &Execution, name: &str) -> Result<Option<Value>> {
        self.written(name).map(|value| execution.vars.resolve(value).map_err(in_argument(name))).transpose()
    }

    pub fn text(&self, execution: &Execution, name: &str) -> Result<Option<String>> {
        Ok(self.get(execution, name)?.map(|value| value.to_string()))
    }

    pub fn flag(&self, execution: &Execution, name: &str) -> Result<Option<bool>> {
        self.get(execution, name)?.as_ref().map(aplomb_project::boolean).transpose()
    }

    pub fn all(&self, execution: &Execution) -> Result<Dict> {
        let templar = execution.vars.templar();
        let mut all = Dict::with_capacity_and_hasher(self.0.len(), Default::default());
        for (name, value) in self.0.iter() {
            let value = templar.resolve(value).map_err(in_argument(name))?;
            all.extend((!matches!(value, Value::Omit)).then(|| (name.clone(), value)));
        }
        Ok(all)
    }
}

fn in_argument(name: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| error.rendering("template").within(format_args!("Error while resolving value for '{name}'"))
}

/// The innermost defaults for a module replace the outer ones.
fn defaults_for(execution: &Execution, module: &str) -> Result<Option<Value>> {
    let mut defaults = None;
    for written in &execution.task.context.module_defaults {
        let by_module =
            if written.as_dict().is_some() { written.clone() } else { execution.vars.resolve(written)? };
        let entries = by_module.as_items().iter().filter_map(Value::as_dict).flatten();
        let own = entries.filter(|(name, _)| name.as_str().map(canonical) == Some(module));
        defaults = own.map(|(_, args)| args.clone()).next_back().or(defaults);
    }
    Ok(defaults)
}

/// Only the host knows which manager `package` uses, so it gets the defaults of each.
fn add_manager_defaults(execution: &Execution, args: &mut Dict) -> Result<()> {
    for manager in package::MANAGERS {
        if let Some(defaults) = defaults_for(execution, manager)? {
            args.insert(package::defaults_key(manager).into(), execution.vars.resolve(&defaults)?);
        }
    }
    Ok(())
}

pub fn check_parameters(module: &str, args: &Dict, known: &[&str]) -> Result<()> {
    let Some(name) = args.keys().find(|name| !known.contains(&name.as_str().unwrap_or_default())) else {
        return Ok(());
    };
    let public = || known.iter().filter(|name| !name.starts_with('_'));
    let message = match module {
        "include_vars" => format!("{name} is not a valid option in include_vars"),
        _ => format!("Unsupported parameters for ({module}) module: {name}"),
    };
    Err(Error::invalid(message)
        .at(name.as_text().and_then(Text::origin))
        .with_hint(format!("it takes {}", public().copied().collect::<Vec<_>>().join(", ")))
        .suggesting(&name.to_string(), public()))
}

/// Renders the current item of a task whose condition holds.
pub fn prepare(execution: &mut Execution) -> Prepared {
    let refusal = |error| Prepared::Ready(Reply { refused: true, ..Reply::of_error(error) });
    let written = &execution.task.action.name;
    let name = match execution.vars.resolve(&written.clone().into()) {
        Ok(name) if written.is_template() => Text::trusted(name.to_string(), written.origin().cloned()),
        Ok(_) => written.clone(),
        Err(error) => return Prepared::Ready(Reply::of_error(error)),
    };
    let prepared = match bridged::choose(execution.flow.run, &execution.task.context, &name) {
        Err(error) => return refusal(error),
        Ok(None) => bridged::prepare_task(execution, &name),
        Ok(Some(action)) => Args::of(execution, canonical(&name)).and_then(|args| match action {
            Action::Local(act, known) => {
                waiting::refuse_async(execution, canonical(&name))?;
                known.map_or(Ok(()), |known| check_parameters(canonical(&name), &args.0, known))?;
                act(execution, &args)
            }
            Action::Module(entry, known) => prepare_call(execution, &name, entry, known, &args),
        }),
    };
    let prepared = prepared.and_then(|prepared| waiting::arrange(execution, prepared));
    prepared.unwrap_or_else(|error| Prepared::Ready(Reply::of_error(error)))
}

pub fn is_command(module: &str) -> bool {
    matches!(module, "command" | "shell" | "raw" | "script")
}

/// Whether a parameter has a value that only Ansible's own module can handle.
pub fn lacks_value(module: &str, args: &Dict) -> bool {
    let starts =
        |name, start| args.get(name).and_then(Value::as_str).is_some_and(|text| text.starts_with(start));
    let mut options = args.get("extra_opts").into_iter().flat_map(Value::as_items);
    let lacks_encoding = |name| {
        let encoding = args.get(name).and_then(Value::as_str).filter(|encoding| !encoding.is_empty());
        encoding.is_some_and(|encoding| Encoding::named(encoding).is_err())
    };
    match module {
        "blockinfile" | "find" | "lineinfile" | "replace" => lacks_encoding("encoding"),
        "template" => lacks_encoding("output_encoding"),
        "apt_repository" => starts("repo", "ppa:"),
        "get_url" | "uri" => starts("url", "ftp:") || starts("body_format", "form-multipart"),
        "openssh_keypair" => starts("type", "rsa1") || starts("type", "mldsa"),
        "unarchive" => {
            starts("src", "ftp:") || options.any(|word| !unarchive::takes_option(&word.to_string()))
        }
        _ => false,
    }
}

/// A command with a guard is known to write, and can be compared without running it.
pub fn is_guarded(args: &Dict) -> bool {
    ["creates", "removes"].iter().any(|guard| args.get(*guard).is_some_and(|path| !path.is_none()))
}

/// A request can if it only reads.
pub fn can_be_probe(module: &str, args: &Dict) -> bool {
    let given = |name| args.get(name).filter(|value| !value.is_none());
    let reads =
        || given("method").is_none_or(|method| matches!(&*method.to_string().to_uppercase(), "GET" | "HEAD"));
    is_command(module) || (module == "uri" && reads() && given("dest").is_none())
}

fn prepare_call(
    execution: &mut Execution,
    name: &str,
    entry: &Entry,
    known: &[&str],
    args: &Args,
) -> Result<Prepared> {
    let mut args = args.all(execution)?;
    if let Err(unknown) = check_parameters(entry.name, &args, known) {
        bridged::has_parameters(&execution.flow.run.loader, name, &args, known, unknown)?;
        return bridged::prepare(execution, name, args);
    }
    if lacks_value(entry.name, &args) || (entry.name == "package" && bridged::lacks_manager(execution, &args))
    {
        return bridged::prepare(execution, name, args);
    }
    if waiting::NEVER_DETACHED.contains(&entry.name) {
        waiting::refuse_async(execution, entry.name)?;
    }
    let mut call = Call::new(entry.name, execution.manner()?);
    match entry.name {
        "copy" => files::copy(execution, &mut args, &mut call)?,
        "template" => files::template(execution, &args, &mut call)?,
        "script" => files::script(execution, &args, &mut call)?,
        "assemble" => files::assemble(execution, &args, &mut call)?,
        "unarchive" => files::unarchive(execution, &args, &mut call)?,
        "uri" => files::uri(execution, &mut args, &mut call)?,
        "package" => add_manager_defaults(execution, &mut args)?,
        "file" => files::check_removal(&args)?,
        "openssh_keypair" => call.request.secret = true,
        "fetch" if call.request.check => {
            return Ok(Prepared::Ready(Reply::skipped(
                dict! { "msg" => "check mode not (yet) supported for this module" },
            )));
        }
        "fetch" => call.download = Some(fetch::Download::plan(execution, &mut args)?),
        "shell" if args.get("executable").is_none_or(Value::is_none) => {
            args.insert("executable".into(), call.manner.access.shell.as_str().into());
        }
        "setup" | "pip" => {
            args.extend(call.manner.access.python.as_deref().map(|python| ("_python".into(), python.into())))
        }
        _ => {}
    }
    if matches!(entry.name, "raw" | "script") && matches!(call.manner.access.route.target, Target::Ssh(_)) {
        args.insert("_terminal".into(), true.into());
    }
    call.tells_secret |= args.values().any(Value::holds_secret);
    call.request.secret |= args.values().any(Value::holds_secret);
    call.request.args = to_fields(&args);
    call.can_be_probe = can_be_probe(entry.name, &args) && !is_guarded(&args);
    if call.request.pretend && call.can_be_probe && execution.is_probe(&call.manner) {
        (call.is_probe, call.request.check, call.request.pretend) = (true, false, false);
    }
    let is_recorded = call.manner.check_mode != Some(true);
    execution.endorse(&mut call, is_recorded);
    Ok(Prepared::Call(call.into()))
}

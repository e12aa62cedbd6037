//! The `stacks` and `snapshots` sections.

mod order;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aplomb_template::{Dict, Error, Origin, Result, Text, Value};

use super::RolloutRules;
use super::section::{Section, place_of};

const STACK_KEYS: &[&str] = &[
    "name",
    "dir",
    "program",
    "files",
    "inventory",
    "volatile",
    "used_by",
    "timeout",
    "instances",
    "rollout",
];
/// A stack can give these to all of its instances.
const INSTANCE_KEYS: &[&str] = &[
    "vars",
    "var_files",
    "needs",
    "backend",
    "workspace",
    "credentials",
    "pass_env",
    "account",
    "environment",
];
const ROLLOUT_KEYS: &[&str] = &["waves", "apart", "gates", "settle", "soak"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const DEFAULT_KEPT: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// Each after those that it needs.
    pub instances: Vec<StackEntry>,
    /// By stack, for those that have `instances`.
    pub rollouts: HashMap<String, RolloutRules>,
    pub snapshots: SnapshotRules,
}

/// One instance of a stack. A stack without `instances` is its own only one. Paths are absolute.
#[derive(Clone, Debug, PartialEq)]
pub struct StackEntry {
    /// `STACK` or `STACK/INSTANCE`.
    pub name: Text,
    pub stack: String,
    pub instance: Option<String>,
    pub dir: PathBuf,
    pub program: Option<PathBuf>,
    /// What it rests on besides its configuration.
    pub files: Vec<PathBuf>,
    /// The output that lists its hosts.
    pub inventory: Option<Text>,
    /// Wildcards for attributes that change by themselves.
    pub volatile: Vec<Text>,
    pub used_by: Option<Text>,
    /// For each command that only reads.
    pub timeout: Duration,
    pub vars: Dict,
    pub var_files: Vec<PathBuf>,
    pub needs: Vec<Need>,
    /// Stacks of one layer do not need each other.
    pub layer: usize,
    pub backend: Vec<BackendSetting>,
    pub workspace: Option<String>,
    pub credentials: Option<Credentials>,
    pub pass_env: Vec<Text>,
    /// Objects of different accounts are different, whatever their ids.
    pub account: Option<Text>,
    /// What policies know it by, such as `production`.
    pub environment: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    /// The name of an instance.
    pub on: Text,
    pub passing: Passing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Passing {
    /// Each output goes to the variable of its name, if there is one.
    ByName,
    /// Variables, each with its output.
    Listed(Vec<(Text, Text)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BackendSetting {
    File(PathBuf),
    Pair(String, String),
}

/// Sealed files of environment variables.
#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub read: Option<PathBuf>,
    pub write: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct SnapshotRules {
    pub recipients: Vec<Text>,
    pub dir: Option<PathBuf>,
    pub keep: usize,
}

impl Stacks {
    /// Those of another version of the project file at `path`.
    pub fn of_text(text: &str, path: &Path) -> Result<Stacks> {
        let document = aplomb_template::yaml::load(text.trim_start_matches('\u{feff}'), None, true)?;
        let top = Section::new(&document.value, super::ProjectFile::NAME, None, super::KEYS)?;
        read(&top, path.parent().unwrap_or(path))
    }
}

pub fn read(top: &Section, root: &Path) -> Result<Stacks> {
    let mut stacks = Stacks { snapshots: snapshots(top.entry("snapshots"), root)?, ..Stacks::default() };
    let keys = [STACK_KEYS, INSTANCE_KEYS].concat();
    let mut names = std::collections::HashSet::new();
    for entry in top.items("stacks") {
        let section = Section::new(entry, "a stack", top.entry("stacks").1, &keys)?;
        let stack = stack(&section, root)?;
        if !names.insert(stack.stack.clone()) {
            return Err(section.fault("name", &format!("is `{}` for two stacks", stack.stack)));
        }
        match section.entry("instances").0 {
            Value::None if section.entry("rollout").0.is_none() => stacks.instances.push(stack),
            Value::None => return Err(section.fault("rollout", "is for a stack with `instances`")),
            Value::Dict(instances) if !instances.is_empty() => {
                let rules = section.entry("rollout");
                Section::new(rules.0, "a stack's `rollout`", rules.1, ROLLOUT_KEYS)?;
                stacks.rollouts.insert(stack.stack.clone(), super::rollout::read(rules, root)?);
                for (name, body) in instances.iter() {
                    stacks.instances.push(instance(&stack, name, body, root)?);
                }
            }
            _ => return Err(section.fault("instances", "must map names to their settings")),
        }
    }
    refuse_shared_state(&stacks.instances)?;
    order::arrange(&mut stacks.instances)?;
    Ok(stacks)
}

fn stack(section: &Section, root: &Path) -> Result<StackEntry> {
    let name = section.text("name")?.ok_or_else(|| section.fault("name", "is required for a stack"))?;
    let dir = section.text("dir")?.ok_or_else(|| section.fault("dir", "is required for a stack"))?;
    let program = |name: Text| if name.contains('/') { absolute(root, &name) } else { name.as_str().into() };
    let stack = StackEntry {
        stack: valid_name(&name)?,
        name,
        dir: absolute(root, &dir),
        program: section.text("program")?.map(program),
        files: paths(section, "files", root)?,
        inventory: section.text("inventory")?,
        volatile: section.texts("volatile")?,
        used_by: section.text("used_by")?,
        timeout: section.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
        instance: None,
        vars: Dict::default(),
        var_files: Vec::new(),
        needs: Vec::new(),
        layer: 0,
        backend: Vec::new(),
        workspace: None,
        credentials: None,
        pass_env: Vec::new(),
        account: None,
        environment: None,
    };
    laid_over(stack, section, root)
}

fn instance(stack: &StackEntry, name: &Value, body: &Value, root: &Path) -> Result<StackEntry> {
    let own = Text::untrusted(name.to_string(), place_of(name).or(stack.name.origin()).cloned());
    let section = Section::new(body, &format!("the instance `{own}`"), own.origin(), INSTANCE_KEYS)?;
    let entry = StackEntry {
        name: own.derive(format!("{}/{own}", stack.stack)),
        instance: Some(valid_name(&own)?),
        ..stack.clone()
    };
    let mut entry = laid_over(entry, &section, root)?;
    if entry.workspace.is_none() && section.entry("backend").0.is_none() {
        entry.workspace.clone_from(&entry.instance);
    }
    Ok(entry)
}

fn laid_over(mut entry: StackEntry, section: &Section, root: &Path) -> Result<StackEntry> {
    match section.entry("vars").0 {
        Value::None => {}
        vars if vars.holds_secret() => {
            let hint = "put it in the sealed files of `credentials`, as TF_VAR_name or PKR_VAR_name";
            return Err(section.fault("vars", "cannot hold a sealed value").with_hint(hint));
        }
        Value::Dict(vars) => {
            entry.vars.extend(vars.iter().map(|(name, value)| (name.clone(), value.clone())))
        }
        _ => return Err(section.fault("vars", "must map variables to their values")),
    }
    entry.var_files.extend(paths(section, "var_files", root)?);
    entry.pass_env.extend(section.texts("pass_env")?);
    for need in section.items("needs") {
        entry.needs.extend(needs(section, need)?);
    }
    for setting in section.items("backend") {
        entry.backend.extend(backend(section, setting, root)?);
    }
    entry.workspace = section.text("workspace")?.as_ref().map(valid_name).transpose()?.or(entry.workspace);
    entry.credentials = credentials(section.entry("credentials"), root)?.or(entry.credentials);
    entry.account = section.text("account")?.or(entry.account);
    entry.environment = section.text("environment")?.or(entry.environment);
    Ok(entry)
}

/// Names become those of folders and of workspaces.
fn valid_name(name: &Text) -> Result<String> {
    let is_valid = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    let error = || {
        Error::invalid(format!("`{name}` cannot be a name"))
            .at(name.origin())
            .with_hint("start with a letter or a digit, and go on with those, `-`, `_` and `.`")
    };
    is_valid.then(|| name.to_string()).ok_or_else(error)
}

fn absolute(root: &Path, name: &str) -> PathBuf {
    aplomb_pytext::path::normalize(&root.join(name).to_string_lossy()).into()
}

fn paths(section: &Section, key: &str, root: &Path) -> Result<Vec<PathBuf>> {
    Ok(section.texts(key)?.iter().map(|name| absolute(root, name)).collect())
}

fn needs(section: &Section, need: &Value) -> Result<Vec<Need>> {
    let listed = |(stack, variables): (&Value, &Value)| {
        let pair =
            |(variable, output): (&Value, &Value)| variable.as_text().cloned().zip(output.as_text().cloned());
        let pairs = variables.as_dict()?.iter().map(pair).collect::<Option<_>>()?;
        Some(Need { on: stack.as_text()?.clone(), passing: Passing::Listed(pairs) })
    };
    let read = match need {
        Value::Str(stack) => Some(vec![Need { on: stack.clone(), passing: Passing::ByName }]),
        Value::Dict(stacks) => stacks.iter().map(listed).collect(),
        _ => None,
    };
    read.ok_or_else(|| section.fault("needs", "takes names of stacks, or `STACK: {VARIABLE: OUTPUT}`"))
}

fn backend(section: &Section, setting: &Value, root: &Path) -> Result<Vec<BackendSetting>> {
    let pair = |(key, value): (&Value, &Value)| match value {
        Value::Str(_) | Value::Int(_) => Some(BackendSetting::Pair(key.to_string(), value.to_string())),
        Value::Bool(flag) => Some(BackendSetting::Pair(key.to_string(), flag.to_string())),
        _ => None,
    };
    let read = match setting {
        Value::Str(file) => Some(vec![BackendSetting::File(absolute(root, file))]),
        Value::Dict(pairs) => pairs.iter().map(pair).collect(),
        _ => None,
    };
    read.ok_or_else(|| section.fault("backend", "takes files, or settings with plain values"))
}

fn credentials((value, origin): (&Value, Option<&Origin>), root: &Path) -> Result<Option<Credentials>> {
    let section = Section::new(value, "`credentials`", origin, &["read", "write"])?;
    let file = |key| Ok::<_, Error>(section.text(key)?.map(|name| absolute(root, &name)));
    let (read, write) = (file("read")?, file("write")?);
    if read.is_some() && read == write {
        return Err(section.fault("write", "names the file of `read`, so `drift` could write"));
    }
    Ok((!value.is_none()).then_some(Credentials { read, write }))
}

/// Each would destroy what the other made.
fn refuse_shared_state(entries: &[StackEntry]) -> Result<()> {
    let mut seen = HashMap::new();
    for entry in entries {
        let workspace = entry.workspace.as_deref().unwrap_or("default");
        if let Some(other) = seen.insert((&entry.dir, &entry.backend, workspace), &entry.name) {
            return Err(Error::invalid(format!("`{other}` and `{}` would share one state", entry.name))
                .at(entry.name.origin())
                .with_hint(
                    "make them `instances` of one stack, or give each its own `workspace` or `backend`",
                ));
        }
    }
    Ok(())
}

fn snapshots((value, origin): (&Value, Option<&Origin>), root: &Path) -> Result<SnapshotRules> {
    let section = Section::new(value, "`snapshots`", origin, &["recipients", "dir", "keep"])?;
    let keep = match section.entry("keep").0 {
        Value::None => DEFAULT_KEPT,
        Value::Int(count @ 2..) => usize::try_from(*count).unwrap_or(usize::MAX),
        _ => return Err(section.fault("keep", "takes a number of at least 2")),
    };
    let recipients = section.texts("recipients")?;
    // Not quoted, since it may be the secret half.
    if recipients.iter().any(|key| !aplomb_secrets::envelope::is_recipient(key)) {
        let line = section.entry("recipients").1.map(|at| format!(" on line {}", at.line));
        return Err(Error::invalid(format!(
            "`recipients`{} takes age public keys",
            line.unwrap_or_default()
        )));
    }
    Ok(SnapshotRules { recipients, dir: section.text("dir")?.map(|name| absolute(root, &name)), keep })
}

//! What a task inherits from its play, roles, blocks and includes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_template::{Dict, Error, Result, Text, Value};

use super::{Role, Task};

/// A keyword whose innermost value wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    AnyErrorsFatal,
    Become,
    BecomeExe,
    BecomeFlags,
    BecomeMethod,
    BecomeUser,
    CheckMode,
    Collections,
    Connection,
    DelegateFacts,
    DelegateTo,
    Diff,
    IgnoreErrors,
    IgnoreUnreachable,
    NoLog,
    Notify,
    Port,
    RemoteUser,
    RunOnce,
    Throttle,
    Timeout,
}

const KEYWORDS: &[(&str, Keyword)] = &[
    ("any_errors_fatal", Keyword::AnyErrorsFatal),
    ("become", Keyword::Become),
    ("become_exe", Keyword::BecomeExe),
    ("become_flags", Keyword::BecomeFlags),
    ("become_method", Keyword::BecomeMethod),
    ("become_user", Keyword::BecomeUser),
    ("check_mode", Keyword::CheckMode),
    ("collections", Keyword::Collections),
    ("connection", Keyword::Connection),
    ("delegate_facts", Keyword::DelegateFacts),
    ("delegate_to", Keyword::DelegateTo),
    ("diff", Keyword::Diff),
    ("ignore_errors", Keyword::IgnoreErrors),
    ("ignore_unreachable", Keyword::IgnoreUnreachable),
    ("no_log", Keyword::NoLog),
    ("notify", Keyword::Notify),
    ("port", Keyword::Port),
    ("remote_user", Keyword::RemoteUser),
    ("run_once", Keyword::RunOnce),
    ("throttle", Keyword::Throttle),
    ("timeout", Keyword::Timeout),
];

/// Keywords whose values add up from the outside in, and `debugger`.
const ACCUMULATED: &[&str] = &["debugger", "environment", "module_defaults", "tags", "vars", "when"];

impl Keyword {
    pub fn name(self) -> &'static str {
        KEYWORDS[self as usize].0
    }
}

/// Every list runs from the outermost definition to the innermost.
#[derive(Clone, Debug)]
pub struct Context {
    keywords: Vec<(Keyword, Value)>,
    pub when: Vec<Value>,
    pub tags: Vec<Value>,
    pub environment: Vec<Value>,
    pub module_defaults: Vec<Value>,
    /// Of blocks, imports and the task.
    pub vars: Vec<Arc<Dict>>,
    /// Of dynamic includes. Unlike `vars` they outrank facts that were set.
    pub include_params: Vec<Arc<Dict>>,
    /// The dynamic includes on the way here, each with its loop's variables.
    pub includes: Vec<(Arc<Task>, Arc<Dict>)>,
    pub role: Option<Arc<Role>>,
    /// The playbook, then each file of tasks on the way here.
    pub files: Vec<Arc<Path>>,
}

impl Context {
    pub fn of_playbook(playbook: &Path) -> Context {
        Context {
            keywords: Vec::new(),
            when: Vec::new(),
            tags: Vec::new(),
            environment: Vec::new(),
            module_defaults: Vec::new(),
            vars: Vec::new(),
            include_params: Vec::new(),
            includes: Vec::new(),
            role: None,
            files: vec![playbook.into()],
        }
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        KEYWORDS.iter().map(|(name, _)| *name).chain(ACCUMULATED.iter().copied())
    }

    pub fn is_keyword(name: &str) -> bool {
        Context::names().any(|known| known == name)
    }

    /// The values of a keyword, innermost first. One that renders to `omit` gives way to the next.
    pub fn values(&self, keyword: Keyword) -> impl Iterator<Item = &Value> {
        self.keywords.iter().rev().filter(move |(known, _)| *known == keyword).map(|(_, value)| value)
    }

    pub fn set(&mut self, keyword: Keyword, value: Value) {
        self.keywords.push((keyword, value));
    }

    pub fn playbook_dir(&self) -> &Path {
        folder_of(&self.files[0])
    }

    /// The current role, then those that depend on it or include it.
    pub fn roles(&self) -> impl Iterator<Item = &Arc<Role>> {
        std::iter::successors(self.role.as_ref(), |role| role.parent.as_ref())
    }

    /// Where a relative `src` is looked for, in order.
    pub fn search_path(&self) -> Vec<&Path> {
        let mut folders: Vec<&Path> = self.roles().map(|role| role.path.as_path()).collect();
        for folder in self.files.last().map(|file| folder_of(file)).into_iter().chain([self.playbook_dir()]) {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders
    }

    /// Finds a file of tasks to import or include.
    pub fn find_tasks(&self, name: &str) -> Result<PathBuf> {
        let candidates = self.tasks_candidates(name);
        candidates.clone().find(|path| path.is_file()).ok_or_else(|| not_found(name, candidates))
    }

    /// Where a file of tasks is looked for, in order.
    pub fn tasks_candidates(&self, name: &str) -> impl Iterator<Item = PathBuf> + Clone {
        let including = self.files[1..].iter().rev().map(|file| folder_of(file).to_owned());
        let role = self.role.iter().flat_map(|role| [role.path.join("tasks"), role.path.clone()]);
        including.chain(role).chain([self.playbook_dir().to_owned()]).map(move |folder| folder.join(name))
    }

    /// This context with the inheritable keywords of `mapping` added. Other keys are the caller's business.
    pub(super) fn with(self: &Arc<Self>, mapping: &Dict) -> Result<Arc<Context>> {
        let mut context = self.clone();
        for (key, value) in mapping {
            if let Some(key) = key.as_text().filter(|key| Context::is_keyword(key) && !value.is_none()) {
                Arc::make_mut(&mut context).add(key, value).map_err(|error| error.at(key.origin()))?;
            }
        }
        Ok(context)
    }

    fn add(&mut self, key: &Text, value: &Value) -> Result<()> {
        match key.as_str() {
            "when" => self.when.extend_from_slice(value.as_items()),
            "environment" => self.environment.extend_from_slice(value.as_items()),
            "module_defaults" => self.module_defaults.extend_from_slice(value.as_items()),
            "tags" => self.tags.extend(tags(value)),
            "vars" => self.vars.push(variables(value)?),
            "debugger" if value.as_str() == Some("never") => {}
            "debugger" => return Err(Error::invalid("the task debugger is not supported")),
            name => {
                let keyword = KEYWORDS.iter().filter(|(known, _)| *known == name);
                self.keywords.extend(keyword.map(|(_, keyword)| (*keyword, value.clone())));
            }
        }
        Ok(())
    }
}

pub fn not_found(name: &str, tried: impl Iterator<Item = PathBuf>) -> Error {
    let mut tried: Vec<_> = tried.map(|path| path.display().to_string()).collect();
    tried.dedup();
    Error::invalid(format!("Could not find or access '{name}' on the controller"))
        .with_hint(format!("looked for {}", tried.join(", ")))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn tags(value: &Value) -> Vec<Value> {
    match value {
        Value::Str(text) if !text.is_template() => text.split(',').map(|tag| tag.trim().into()).collect(),
        _ => value.as_items().to_vec(),
    }
}

pub(super) fn variables(value: &Value) -> Result<Arc<Dict>> {
    let Value::Dict(vars) = value else {
        return Err(Error::invalid(format!("`vars` must be a mapping, not {}", value.type_name())));
    };
    vars.keys().try_for_each(check_variable_name)?;
    Ok(vars.clone())
}

pub fn check_variable_name(name: &Value) -> Result<()> {
    let valid = name.as_str().is_some_and(|name| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !["true", "false", "none", "True", "False", "None", "not"].contains(&name)
    });
    if valid {
        return Ok(());
    }
    Err(Error::invalid(format!("Invalid variable name {}", name.repr()))
        .at(name.as_text().and_then(Text::origin))
        .with_hint("use letters, digits and underscores, and do not start with a digit"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn keywords_are_listed_in_the_order_of_their_enum() {
        for (name, keyword) in super::KEYWORDS {
            assert_eq!(keyword.name(), *name);
        }
    }
}

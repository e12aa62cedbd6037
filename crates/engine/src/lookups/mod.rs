//! Lookup plugins, for `lookup()`, `query()` and `with_NAME`.

mod files;
mod lists;
mod process;
pub mod template;

use aplomb_project::boolean;
use aplomb_project::playbook::short_name;
use aplomb_template::{Dict, Error, Result, Value};

use crate::variables::Vars;

/// One use of a lookup.
pub struct Lookup<'a, 'r> {
    pub vars: &'a Vars<'r>,
    /// Rendered. Only `first_found` gets undefined ones.
    pub terms: &'a [Value],
    pub options: &'a Dict,
}

type Plugin = fn(&Lookup) -> Result<Vec<Value>>;

/// Each with the options that it takes.
const PLUGINS: &[(&str, Plugin, &[&str])] = &[
    ("dict", lists::dict, &[]),
    ("env", process::env, &["default"]),
    ("file", files::file, &["lstrip", "rstrip"]),
    ("items", lists::items, &[]),
    ("lines", process::lines, &[]),
    ("list", lists::list, &[]),
    ("pipe", process::pipe, &[]),
    ("template", template::lookup, template::OPTIONS),
];

pub fn run(vars: &Vars, name: &str, terms: &[Value], options: &Dict) -> Result<Vec<Value>> {
    let short = short_name(name);
    let Some((_, plugin, known)) = PLUGINS.iter().find(|(known, ..)| *known == short) else {
        let known = PLUGINS.iter().map(|(name, ..)| name);
        return Err(Error::invalid(format!("the lookup `{name}` is not supported")).suggesting(short, known));
    };
    if let Some(option) =
        options.keys().map(Value::to_string).find(|option| !known.contains(&option.as_str()))
    {
        return Err(Error::invalid(format!("`{option}` is not an option of the lookup `{short}`"))
            .suggesting(&option, *known));
    }
    let templar = vars.templar();
    let defined =
        |term: &Value| if short == "first_found" { Ok(term.clone()) } else { templar.materialize(term) };
    plugin(&Lookup { vars, terms: &terms.iter().map(defined).collect::<Result<Vec<_>>>()?, options })
}

impl Lookup<'_, '_> {
    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        self.options.get(name).map_or(Ok(default), boolean)
    }

    /// One value for each term.
    pub fn each(&self, look_up: impl FnMut(&Value) -> Result<Value>) -> Result<Vec<Value>> {
        self.terms.iter().map(look_up).collect()
    }
}

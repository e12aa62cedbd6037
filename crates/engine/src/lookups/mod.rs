//! Lookup plugins, for `lookup()`, `query()` and `with_NAME`.

mod config;
mod files;
mod first_found;
mod lists;
mod password;
mod process;
mod sequence;
mod tables;
pub mod template;
mod url;
mod variables;

use aplomb_bridge::Kind;
use aplomb_project::boolean;
use aplomb_project::playbook::short_name;
use aplomb_template::{Dict, Error, Result, Value};

use crate::variables::Vars;

/// One use of a lookup.
pub struct Lookup<'a, 'r> {
    pub vars: &'a Vars<'r>,
    /// Rendered. Only `first_found` gets undefined ones.
    pub terms: &'a [Value],
    /// Rendered. A `default` may be undefined.
    pub options: &'a Dict,
    name: &'static str,
    known_options: &'static [&'static str],
}

type Plugin = fn(&Lookup) -> Result<Vec<Value>>;

/// Each with the options that it takes.
const PLUGINS: &[(&str, Plugin, &[&str])] = &[
    ("community.general.cartesian", lists::nested, &[]),
    ("community.general.flattened", lists::flattened, &[]),
    ("community.sops.sops", crate::sops::lookup, crate::sops::LOOKUP_OPTIONS),
    ("config", config::lookup, &["on_missing"]),
    ("csvfile", tables::csvfile, tables::CSV_OPTIONS),
    ("dict", lists::dict, &[]),
    ("env", process::env, &["default"]),
    ("file", files::file, &["lstrip", "rstrip"]),
    ("fileglob", files::fileglob, &[]),
    ("first_found", first_found::lookup, first_found::OPTIONS),
    ("indexed_items", lists::indexed_items, &[]),
    ("ini", tables::ini, tables::INI_OPTIONS),
    ("inventory_hostnames", variables::inventory_hostnames, &[]),
    ("items", lists::items, &[]),
    ("lines", process::lines, &[]),
    ("list", lists::list, &[]),
    ("nested", lists::nested, &[]),
    ("password", password::lookup, password::OPTIONS),
    ("pipe", process::pipe, &[]),
    ("random_choice", lists::random_choice, &[]),
    ("sequence", sequence::lookup, sequence::OPTIONS),
    ("subelements", lists::subelements, &["skip_missing"]),
    ("template", template::lookup, template::OPTIONS),
    ("together", lists::together, &[]),
    ("unvault", files::unvault, &[]),
    ("url", url::lookup, url::OPTIONS),
    ("varnames", variables::varnames, &[]),
    ("vars", variables::vars, &["default"]),
];

/// Options that send a native lookup to the bridge.
const ONLY_IN_PYTHON: &[(&str, &str)] =
    &[("config", "plugin_name"), ("config", "plugin_type"), ("config", "show_origin")];

fn native(name: &str) -> Option<&'static (&'static str, Plugin, &'static [&'static str])> {
    let short = short_name(name);
    let is_named = |known: &str| known == short || known.strip_prefix("community.general.") == Some(short);
    PLUGINS.iter().find(|(known, ..)| is_named(known))
}

pub fn is_native_lookup(name: &str) -> bool {
    native(name).is_some()
}

pub fn run(vars: &Vars, name: &str, terms: &[Value], options: &Dict) -> Result<Vec<Value>> {
    let (short, native) = (short_name(name), native(name));
    let Some((name, plugin, known_options)) = native.filter(|_| !vars.is_replaced(Kind::Lookup, name)) else {
        let known = PLUGINS.iter().map(|(name, ..)| name);
        let error = Error::invalid(format!("the lookup `{name}` is not supported"));
        return vars.bridged_lookup(name, terms, options, error.suggesting(short, known).fatal());
    };
    if let Err(unknown) =
        options.keys().try_for_each(|option| check_option(&option.to_string(), known_options))
    {
        let is_lacking =
            |option: &Value| ONLY_IN_PYTHON.contains(&(name, option.as_str().unwrap_or_default()));
        return match options.keys().any(is_lacking) {
            true => vars.bridged_lookup(&format!("ansible.builtin.{name}"), terms, options, unknown),
            false => Err(unknown),
        };
    }
    let templar = vars.templar();
    let defined =
        |term: &Value| if short == "first_found" { Ok(term.clone()) } else { templar.materialize(term) };
    let terms = terms.iter().map(defined).collect::<Result<Vec<_>>>()?;
    plugin(&Lookup { vars, terms: &terms, options, name, known_options })
}

fn check_option(name: &str, known: &[&str]) -> Result<()> {
    if known.contains(&name) {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` is not a valid option of this lookup, or is not supported"))
        .suggesting(name, known)
        .fatal())
}

impl Lookup<'_, '_> {
    pub fn option(&self, name: &str) -> Option<&Value> {
        self.options.get(name).filter(|value| !matches!(value, Value::None | Value::Omit))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.option(name).map(Value::to_string)
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        self.option(name).map_or(Ok(default), boolean)
    }

    pub fn integer<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            let wrong = |_| {
                Error::invalid(format!(
                    "`{name}` has an invalid value: `{text}` is no whole number in its range"
                ))
            };
            text.trim().parse().map_err(wrong)
        };
        self.text(name).map(parse).transpose()
    }

    /// One value for each term.
    pub fn each(&self, look_up: impl FnMut(&Value) -> Result<Value>) -> Result<Vec<Value>> {
        self.terms.iter().map(look_up).collect()
    }

    /// For terms such as `name file=a.ini`: calls `look_up` with the name, and with the term's options added.
    pub fn each_with_options(
        &self,
        look_up: impl Fn(&str, &Lookup) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        for term in self.terms {
            let (subject, own) = split_options(self.name, &term.to_string(), self.known_options)?;
            let mut options = self.options.clone();
            options.extend(own.iter().map(|(name, value)| (name.as_str().into(), unquote(value).into())));
            found.extend(look_up(&subject, &Lookup { options: &options, ..*self })?);
        }
        Ok(found)
    }
}

/// The subject and the values may hold spaces: each runs up to the next `key=`.
fn split_options(plugin: &str, term: &str, known: &[&str]) -> Result<(String, Vec<(String, String)>)> {
    let (mut subject, mut options) = (String::new(), Vec::<(String, String)>::new());
    for word in term.split_inclusive([' ', '\n']) {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        match word.split_once('=').filter(|(name, _)| is_name(name)) {
            Some((name, value)) => {
                check_option(name, known).map_err(|error| {
                    error.context(format_args!("unrecognized arguments to with_{plugin}"))
                })?;
                options.push((name.to_owned(), value.to_owned()));
            }
            None => options.last_mut().map_or(&mut subject, |(_, value)| value).push_str(word),
        }
    }
    Ok((subject.trim().to_owned(), options))
}

fn unquote(value: &str) -> &str {
    let value = value.trim_end_matches([' ', '\n']);
    ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

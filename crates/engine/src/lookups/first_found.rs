//! The `first_found` lookup.

use aplomb_project::boolean;
use aplomb_pytext::path;
use aplomb_template::{Dict, Error, ErrorKind, Result, Value};

use super::{Lookup, check_option};

pub const OPTIONS: &[&str] = &["files", "paths", "skip"];

struct Search {
    /// A mapping among the terms changes them for itself and for the terms after it.
    options: Dict,
    names: Vec<String>,
}

pub fn lookup(lookup: &Lookup) -> Result<Vec<Value>> {
    lookup.vars.before_reading()?;
    let mut search = Search { options: lookup.options.clone(), names: Vec::new() };
    match lookup.terms {
        [] => lookup.option("files").map_or(Ok(()), |files| search.add(files.defined()?))?,
        terms => terms.iter().try_for_each(|term| search.add(term))?,
    }
    let kind = match lookup.vars.module {
        module if module.contains("template") => "templates",
        module if module.contains("var") => "vars",
        _ => "files",
    };
    let skip = search.options.get("skip").map_or(Ok(false), boolean)?;
    let first_in = |kind| search.names.iter().find_map(|name| lookup.vars.find(kind, name).ok());
    // Outside a `with_` loop, ansible-core 2.19 looks in `files` whatever the module is.
    if let Some(found) = first_in(kind).or_else(|| first_in("files").filter(|_| !skip)) {
        return Ok(vec![path::normalize(&found.path.to_string_lossy()).into()]);
    }
    if skip {
        return Ok(Vec::new());
    }
    Err(Error::invalid("No file was found when using first_found.")
        .with_hint(format!("looked for {}; `skip: true` allows for none", search.names.join(", "))))
}

impl Search {
    fn add(&mut self, term: &Value) -> Result<()> {
        let files = match term {
            Value::List(terms) | Value::Tuple(terms) => {
                return terms.iter().try_for_each(|term| self.add(term));
            }
            Value::Dict(options) => {
                options.keys().try_for_each(|name| check_option(&name.to_string(), OPTIONS))?;
                self.options.extend(Dict::clone(options));
                names(self.options.get("files"), &[',', ';'])?
            }
            Value::Str(_) | Value::Undefined(_) => names(Some(term), &[',', ';'])?,
            other => {
                return Err(Error::invalid(format!(
                    "a term of `first_found` is a string, a mapping or a list, not '{}'",
                    other.type_name()
                )));
            }
        };
        match names(self.options.get("paths"), &[',', ';', ':'])?.as_slice() {
            [] => self.names.extend(files),
            folders => {
                for folder in folders {
                    self.names.extend(files.iter().map(|file| path::join(folder, file)));
                }
            }
        }
        Ok(())
    }
}

/// A name that uses an undefined variable is left out.
fn names(list: Option<&Value>, separators: &[char]) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for value in list.map(Value::as_items).unwrap_or_default() {
        match value {
            Value::Undefined(error) if error.kind() == ErrorKind::Undefined => {}
            Value::List(_) | Value::Tuple(_) => all.extend(names(Some(value), separators)?),
            _ => {
                all.extend(value.defined()?.to_string().split(separators).map(|name| name.trim().to_owned()))
            }
        }
    }
    Ok(all)
}

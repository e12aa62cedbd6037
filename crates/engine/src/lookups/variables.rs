//! Lookups of variables and hosts by name.

use aplomb_pytext::{Flags, Regex};
use aplomb_template::{Error, ErrorKind, Result, Scope, Value};

use super::Lookup;

fn name_in(term: &Value) -> Result<&str> {
    term.as_str().ok_or_else(|| {
        Error::invalid(format!(
            "Invalid setting identifier: Variable name must be 'str' not '{}'",
            term.type_name()
        ))
    })
}

pub fn vars(lookup: &Lookup) -> Result<Vec<Value>> {
    let templar = lookup.vars.templar();
    lookup.each(|term| match (lookup.vars.variable(name_in(term)?)?, lookup.option("default")) {
        (Some(view @ Value::View(_)), _) => Ok(view),
        (Some(value), _) => templar.resolve_lenient(&value),
        (None, Some(default)) => Ok(default.clone()),
        (None, None) => {
            Err(Error::new(ErrorKind::Undefined, format!("No variable named '{term}' was found.")))
        }
    })
}

pub fn varnames(lookup: &Lookup) -> Result<Vec<Value>> {
    let (names, mut found) = (lookup.vars.names(), Vec::new());
    for term in lookup.terms {
        let unusable =
            |error| Error::invalid(format!("Unable to use {} as a search parameter: {error}", term.repr()));
        let pattern = Regex::cached(name_in(term)?, Flags::NONE).map_err(unusable)?;
        for name in &names {
            found.extend(pattern.is_match(name).map_err(unusable)?.then(|| name.as_str().into()));
        }
    }
    Ok(found)
}

pub fn inventory_hostnames(lookup: &Lookup) -> Result<Vec<Value>> {
    let patterns: Vec<String> = lookup.terms.iter().flat_map(Value::as_items).map(Value::to_string).collect();
    let inventory = lookup.vars.run.inventory.borrow();
    let hosts = inventory.select(&patterns.join(","))?.hosts;
    Ok(hosts.iter().map(|host| inventory.name(*host).clone().into()).collect())
}

//! Lookups that only rearrange their terms.

use aplomb_template::{Error, Result, Value, dict};

use super::Lookup;

pub fn list(lookup: &Lookup) -> Result<Vec<Value>> {
    Ok(lookup.terms.to_vec())
}

pub fn items(lookup: &Lookup) -> Result<Vec<Value>> {
    Ok(lookup
        .terms
        .iter()
        .flat_map(|term| term.as_list().unwrap_or(std::slice::from_ref(term)))
        .cloned()
        .collect())
}

pub fn dict(lookup: &Lookup) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    for term in lookup.terms {
        let mapping = term.as_dict().ok_or_else(|| {
            Error::invalid(format!("the lookup `dict` needs a mapping, not {}", term.type_name()))
        })?;
        items.extend(
            mapping
                .iter()
                .map(|(key, value)| Value::from(dict! { "key" => key.clone(), "value" => value.clone() })),
        );
    }
    Ok(items)
}

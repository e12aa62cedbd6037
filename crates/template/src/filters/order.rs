//! Sorting, grouping and picking by a key. Case is ignored unless `case_sensitive` is set.

use std::cmp::Ordering;

use foldhash::HashSet;

use super::Family;
use super::input::{Attribute, Optional};
use super::mappings::{pair, pairs};
use crate::{Args, Result, Templar, Value, ops};

pub const FILTERS: Family = &[
    ("dictsort", dictsort),
    ("groupby", groupby),
    ("max", |templar, value, args| extreme(templar, value, args, Ordering::Greater)),
    ("min", |templar, value, args| extreme(templar, value, args, Ordering::Less)),
    ("sort", sort),
    ("unique", unique),
];

/// A key, and the item that it belongs to.
type Keyed = (Value, Value);

fn key_of(templar: &Templar, item: &Value, attribute: &Attribute, case_sensitive: bool) -> Result<Value> {
    let key = attribute.of(templar, item)?;
    Ok(match key.defined()? {
        Value::Str(text) if !case_sensitive => text.to_lowercase().into(),
        _ => key,
    })
}

fn keyed(
    templar: &Templar,
    value: &Value,
    attribute: &Attribute,
    case_sensitive: Option<Value>,
) -> Result<Vec<Keyed>> {
    let case_sensitive = case_sensitive.flag_or(false)?;
    let with_key = |item| Ok((key_of(templar, &item, attribute, case_sensitive)?, item));
    templar.iterate(value)?.into_iter().map(with_key).collect()
}

fn sorted(items: Vec<Keyed>, reverse: Option<Value>) -> Result<Value> {
    let items = ops::sort_by_key(items, |(key, _)| key, reverse.flag_or(false)?)?;
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

fn sort(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [reverse, case_sensitive, attribute] = args.bind(["reverse", "case_sensitive", "attribute"])?;
    let case_sensitive = case_sensitive.flag_or(false)?;
    let attributes = match &attribute {
        Some(Value::Str(names)) => names.split(',').map(|name| Attribute::new(Some(name.into()))).collect(),
        _ => vec![Attribute::new(attribute)],
    };
    // A key is a list even for one attribute, so that equal items need no order between them.
    let with_key = |item| {
        let parts = attributes.iter().map(|attribute| key_of(templar, &item, attribute, case_sensitive));
        Ok((parts.collect::<Result<Value>>()?, item))
    };
    sorted(templar.iterate(&value)?.into_iter().map(with_key).collect::<Result<_>>()?, reverse)
}

fn dictsort(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [case_sensitive, by, reverse] = args.bind(["case_sensitive", "by", "reverse"])?;
    let position = Attribute::new(Some(by.one_of("`by`", &[("key", 0), ("value", 1)])?.into()));
    sorted(keyed(templar, &pairs(templar, &value, pair)?.into(), &position, case_sensitive)?, reverse)
}

fn groupby(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let ([attribute], [fallback, case_sensitive]) =
        args.bind_required(["attribute"], ["default", "case_sensitive"])?;
    let attribute = Attribute::new(Some(attribute)).or(fallback);
    let items = ops::sort_by_key(keyed(templar, &value, &attribute, case_sensitive)?, |(key, _)| key, false)?;
    let group = |members: &[Keyed]| {
        Ok(pair(
            attribute.of(templar, &members[0].1)?,
            members.iter().map(|(_, item)| item.clone()).collect(),
        ))
    };
    items.chunk_by(|a, b| a.0 == b.0).map(group).collect()
}

fn keyed_by_arguments(templar: &Templar, value: &Value, args: Args) -> Result<std::vec::IntoIter<Keyed>> {
    let [case_sensitive, attribute] = args.bind(["case_sensitive", "attribute"])?;
    keyed(templar, value, &Attribute::new(attribute), case_sensitive).map(Vec::into_iter)
}

fn extreme(templar: &Templar, value: Value, args: Args, wins: Ordering) -> Result<Value> {
    let mut items = keyed_by_arguments(templar, &value, args)?;
    let Some(first) = items.next() else { return Ok(Value::undefined("the sequence is empty")) };
    let better =
        |best: Keyed, next: Keyed| Ok(if ops::compare(&next.0, &best.0)? == wins { next } else { best });
    items.try_fold(first, better).map(|(_, item)| item)
}

fn unique(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let by_attribute =
        args.positional.len() > 1 || args.keyword.iter().any(|(name, _)| &**name == "attribute");
    let items: Vec<_> = keyed_by_arguments(templar, &value, args)?.collect();
    // Ansible compares exactly once the list holds a list or a dictionary.
    let exact = !by_attribute && items.iter().any(|(key, _)| key.hashable().is_err());
    let mut seen = HashSet::default();
    let firsts = items.iter().filter(|(key, item)| seen.insert(if exact { item } else { key }));
    Ok(firsts.map(|(_, item)| item.clone()).collect())
}

//! Merging dictionaries.

use std::sync::Arc;

use foldhash::HashSet;
use indexmap::map::MutableEntryKey;

use super::Family;
use super::input::{Optional, mapping};
use super::sequences::flatten_into;
use crate::{Args, Dict, Result, Templar, Value};

pub const FILTERS: Family = &[("combine", filter)];

const MERGED_IN_ORDER: usize = 64;

/// What becomes of two lists under one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ListMerge {
    Replace,
    Keep,
    Append,
    Prepend,
    /// Like `Append`, but drops the older items that the newer list repeats.
    AppendUnique,
    PrependUnique,
}

const LIST_MERGES: &[(&str, ListMerge)] = &[
    ("replace", ListMerge::Replace),
    ("keep", ListMerge::Keep),
    ("append", ListMerge::Append),
    ("prepend", ListMerge::Prepend),
    ("append_rp", ListMerge::AppendUnique),
    ("prepend_rp", ListMerge::PrependUnique),
];

/// Lays the variables `over` on `base`. With `merge_hashes`, mappings of one name are combined at every depth.
pub fn combine(base: &mut Arc<Dict>, over: &Arc<Dict>, merge_hashes: bool) {
    let join = if merge_hashes { merge } else { overlay };
    join(base, over, merge_hashes, ListMerge::Replace);
}

fn merge(older: &mut Arc<Dict>, newer: &Arc<Dict>, recursive: bool, lists: ListMerge) {
    // Ansible takes an equal dictionary as it is, so its lists are not doubled.
    if older == newer { older.clone_from(newer) } else { overlay(older, newer, recursive, lists) }
}

fn overlay(older: &mut Arc<Dict>, newer: &Arc<Dict>, recursive: bool, lists: ListMerge) {
    if older.is_empty() {
        return older.clone_from(newer);
    }
    for (key, new) in newer.iter() {
        let mut entry = Arc::make_mut(older).entry(key.clone());
        // An equal text, which carries the place of the definition that wins. `1` must not become `true`.
        if let Value::Str(_) = key {
            entry.key_mut().clone_from(key);
        }
        match (entry.or_default(), new) {
            (Value::Dict(old), Value::Dict(new)) if recursive => merge(old, new, recursive, lists),
            (Value::List(old), Value::List(new)) => merge_lists(old, new, lists),
            (old, _) => *old = new.clone(),
        }
    }
}

fn merge_lists(old: &mut Arc<Vec<Value>>, new: &Arc<Vec<Value>>, how: ListMerge) {
    if matches!(how, ListMerge::AppendUnique | ListMerge::PrependUnique) {
        let repeated: HashSet<_> = new.iter().collect();
        Arc::make_mut(old).retain(|item| !repeated.contains(item));
    }
    match how {
        ListMerge::Replace => *old = new.clone(),
        ListMerge::Keep => {}
        ListMerge::Append | ListMerge::AppendUnique => Arc::make_mut(old).extend_from_slice(new),
        ListMerge::Prepend | ListMerge::PrependUnique => *old = Arc::new([&new[..], &old[..]].concat()),
    }
}

fn filter(templar: &Templar, value: Value, mut args: Args) -> Result<Value> {
    let given = [vec![value], std::mem::take(&mut args.positional)].concat();
    let [recursive, lists] = args.bind(["recursive", "list_merge"])?;
    let (recursive, lists) = (recursive.flag_or(false)?, lists.one_of("`list_merge`", LIST_MERGES)?);
    let mut layers = Vec::new();
    flatten_into(&mut layers, &given, 1, true)?;
    layers.iter().flat_map(Value::children).try_for_each(|value| value.defined().map(drop))?;
    if let [only] = &layers[..] {
        return Ok(only.clone());
    }
    let mut layers = layers.iter().map(|layer| mapping(templar, layer)).collect::<Result<Vec<_>>>()?;
    // Ansible merges from the right, which shows when a key changes its type on the way. Neighbours
    // are merged in pairs until few are left, so that a long list of dictionaries is not quadratic.
    let join = |newer: Arc<Dict>, mut older: Arc<Dict>| {
        merge(&mut older, &newer, recursive, lists);
        older
    };
    while layers.len() > MERGED_IN_ORDER {
        layers = layers.chunks(2).filter_map(|pair| pair.iter().rev().cloned().reduce(join)).collect();
    }
    Ok(Value::Dict(layers.into_iter().rev().reduce(join).unwrap_or_default()))
}

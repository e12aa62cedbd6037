//! Applying a filter, a test or a key to each item. Undefined items pass through to whatever is applied.

use std::borrow::Cow;

use super::Family;
use super::input::{Attribute, Optional, is_mapping, string};
use crate::limits::Work;
use crate::templar::{NamedFilter, NamedTest};
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("attr", attr),
    ("extract", extract),
    ("map", map),
    ("reject", |templar, value, args| keep(templar, value, args, Attribute::default(), false)),
    ("rejectattr", |templar, value, args| keep_by_attribute(templar, value, args, false)),
    ("select", |templar, value, args| keep(templar, value, args, Attribute::default(), true)),
    ("selectattr", |templar, value, args| keep_by_attribute(templar, value, args, true)),
];

/// Anything false, such as `None`, counts as an empty list.
fn items<'v>(templar: &Templar, value: &'v Value) -> Result<Cow<'v, [Value]>> {
    if value.is_truthy()? { templar.peruse(value) } else { Ok(Cow::default()) }
}

fn take_first(args: &mut Args) -> Option<Value> {
    (!args.positional.is_empty()).then(|| args.positional.remove(0))
}

fn map(templar: &Templar, value: Value, mut args: Args) -> Result<Value> {
    let items = items(templar, &value)?.into_owned().into_iter();
    if let Some(name) = take_first(&mut args) {
        let filter = NamedFilter::new(string(&name)?.clone());
        let kept = |made: Value| {
            Work::Turns.spend(made.child_count())?;
            Work::KeptText.spend(made.as_str().map_or(0, str::len)).map(|()| made)
        };
        return items.map(|item| templar.apply_filter(&filter, item, args.clone()).and_then(kept)).collect();
    }
    let ([attribute], [fallback]) = args.bind_required(["attribute"], ["default"])?;
    let attribute = Attribute::new(Some(attribute)).or(fallback);
    items.map(|item| attribute.of(templar, &item)).collect()
}

fn keep_by_attribute(templar: &Templar, value: Value, mut args: Args, wanted: bool) -> Result<Value> {
    let attribute = take_first(&mut args).ok_or_else(|| Error::invalid("the attribute's name is missing"))?;
    keep(templar, value, args, Attribute::new(Some(attribute)), wanted)
}

fn keep(
    templar: &Templar,
    value: Value,
    mut args: Args,
    attribute: Attribute,
    wanted: bool,
) -> Result<Value> {
    let test = take_first(&mut args);
    let test = test.as_ref().map(string).transpose()?.cloned().map(NamedTest::new);
    let items = items(templar, &value)?;
    let comparison =
        test.as_ref().filter(|_| !items.is_empty()).and_then(|test| templar.text_comparison(test, &args));
    let mut kept = Vec::new();
    for item in items.iter() {
        let subject = attribute.seen_in(templar, item)?;
        let passes = match (&test, comparison, subject.as_str()) {
            (_, Some((other, if_equal)), Some(text)) => (text == other) == if_equal,
            (Some(test), ..) => templar.apply_test(test, subject.into_owned(), args.clone())?.is_truthy()?,
            (None, ..) => subject.is_truthy()?,
        };
        if passes == wanted {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn extract(templar: &Templar, key: Value, args: Args) -> Result<Value> {
    let ([container], [more]) = args.bind_required(["container"], ["morekeys"])?;
    let more = more.given();
    let more = more.as_ref().and_then(Value::as_list).unwrap_or(more.as_slice());
    more.iter().try_fold(templar.item(&container, &key)?, |inner, key| templar.item(&inner, key))
}

/// Unlike a dot, this never finds a dictionary's key.
fn attr(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [name] = args.exactly(["name"])?;
    string(&name)?;
    templar.item(&if is_mapping(&value) { Value::Dict(Default::default()) } else { value }, &name)
}

#[cfg(test)]
mod tests {
    use crate::{Args, Error, Plugin, PluginKind, Result, Scope, Templar, Value};

    /// Has tests of its own, which hold for everything.
    struct Lenient;

    impl Scope for Lenient {
        fn variable(&self, _: &str) -> Result<Option<Value>> {
            Ok(None)
        }

        fn replaces(&self, kind: PluginKind, _: &str) -> bool {
            matches!(kind, PluginKind::Test)
        }

        fn plugin(&self, _: PluginKind, _: &str, _: Error) -> Result<Plugin<'_>> {
            Ok(Box::new(|_| Ok(true.into())))
        }
    }

    #[test]
    fn a_projects_own_comparison_is_asked_about_texts() {
        let (all, args) = (Value::from_iter(["a", "b"]), Args::new(["equalto".into(), "a".into()]));
        assert_eq!(Templar::new(&Lenient).filter("select", all.clone(), args).unwrap(), all);
    }
}

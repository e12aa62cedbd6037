//! Calling filters and tests, with the rules for undefined values and marks that they all share.

use super::marks::hide_secrets;
use super::{Templar, deferred};
use crate::filters::without_builtin_prefix;
use crate::limits::Depth;
use crate::{Args, Error, PluginKind, Result, Text, Value, filters, predicates};

/// How much of its input a filter or a test looks at. The rest need not be rendered.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Its type and its size at most. The result is an input, or says nothing of one.
    Surface,
    /// One element of a container.
    Element,
    /// All of it, but only through other filters, which set the marks.
    Delegated,
    Everything,
}

/// A name that stands for no filter is an error only when it is evaluated.
pub struct NamedFilter {
    name: Text,
    entry: Option<filters::Entry>,
    pub reach: Reach,
}

pub struct NamedTest {
    name: Text,
    entry: Option<predicates::Entry>,
    pub reach: Reach,
}

impl NamedFilter {
    pub fn new(name: Text) -> NamedFilter {
        let reach = match without_builtin_prefix(&name) {
            "count" | "d" | "default" | "length" | "mandatory" | "ternary" | "type_debug" => Reach::Surface,
            "first" | "last" => Reach::Element,
            "map" => Reach::Delegated,
            _ => Reach::Everything,
        };
        NamedFilter { entry: filters::find(&name), name, reach }
    }
}

impl NamedTest {
    pub fn new(name: Text) -> NamedTest {
        let reach = match without_builtin_prefix(&name) {
            "boolean" | "defined" | "float" | "integer" | "iterable" | "mapping" | "none" | "number"
            | "sequence" | "string" | "undefined" => Reach::Surface,
            _ => Reach::Everything,
        };
        NamedTest { entry: predicates::find(&name), name, reach }
    }
}

impl Templar<'_> {
    /// Applies a filter by name, as `map` does. The result may be undefined.
    pub fn filter(&self, name: &str, input: Value, args: Args) -> Result<Value> {
        self.apply_filter(&NamedFilter::new(name.into()), input, args)
    }

    /// Applies a test by name, as `select` does.
    pub fn test(&self, name: &str, input: Value, args: Args) -> Result<bool> {
        self.apply_test(&NamedTest::new(name.into()), input, args)?.is_truthy()
    }

    pub(crate) fn apply_filter(&self, filter: &NamedFilter, input: Value, args: Args) -> Result<Value> {
        let _depth = Depth::enter()?;
        let Some(entry) = filter.entry.filter(|_| !self.scope.replaces(PluginKind::Filter, &filter.name))
        else {
            return self.apply_plugin(PluginKind::Filter, &filter.name, input, args);
        };
        if let Some(failed) = stopper(&input, &args, entry.accepts_undefined) {
            return deferred(Ok(failed));
        }
        let call = |input, args| {
            (entry.call)(self, input, args).map_err(|error| blame("filter", &filter.name, error))
        };
        let needs_marks = match filter.reach {
            Reach::Surface => false,
            Reach::Element | Reach::Delegated => !input.is_container(),
            Reach::Everything => true,
        };
        if needs_marks {
            return deferred(self.marking(input, args, call));
        }
        let is_secret = |value: &&Value| value.as_text().is_some_and(Text::is_secret);
        let secrets: Vec<_> = args.values().filter(is_secret).cloned().collect();
        deferred(call(input, args).map_err(|error| secrets.iter().fold(error, hide_secrets)))
    }

    fn apply_plugin(&self, kind: PluginKind, name: &str, input: Value, args: Args) -> Result<Value> {
        let (noun, missing) = match kind {
            PluginKind::Filter => ("filter", unknown("filter", name, filters::names())),
            PluginKind::Test => ("test", unknown("test", name, predicates::names())),
        };
        let plugin = self.scope.plugin(kind, name, missing)?;
        deferred(self.marking(input, args, |input, mut args| {
            args.positional.insert(0, input);
            for value in args.positional.iter_mut().chain(args.keyword.iter_mut().map(|(_, value)| value)) {
                *value = self.materialize(value)?;
            }
            plugin(args).map_err(|error| blame(noun, name, error))
        }))
    }

    /// If all that the test does with a text is to compare it: the other text, and the answer when they are equal.
    /// Each host of a group picks its peers that way, so this is asked of every pair of hosts.
    pub(crate) fn text_comparison<'a>(&self, test: &NamedTest, args: &'a Args) -> Option<(&'a str, bool)> {
        let if_equal = match test.entry.and(Some(without_builtin_prefix(&test.name)))? {
            "==" | "eq" | "equalto" => true,
            "!=" | "ne" => false,
            _ => return None,
        };
        let ([other], []) = (&args.positional[..], &args.keyword[..]) else { return None };
        other.as_str().zip((!self.scope.replaces(PluginKind::Test, &test.name)).then_some(if_equal))
    }

    pub(crate) fn apply_test(&self, test: &NamedTest, input: Value, args: Args) -> Result<Value> {
        let _depth = Depth::enter()?;
        let Some(entry) = test.entry.filter(|_| !self.scope.replaces(PluginKind::Test, &test.name)) else {
            return self.apply_plugin(PluginKind::Test, &test.name, input, args);
        };
        let input = match input.as_text() {
            Some(text) if text.marks().blank && entry.accepts_undefined => Value::undefined(""),
            Some(text) if text.marks().blank && without_builtin_prefix(&test.name) == "string" => Value::None,
            _ => input,
        };
        if let Some(failed) = stopper(&input, &args, entry.accepts_undefined) {
            return deferred(Ok(failed));
        }
        let call = |input, args| {
            (entry.call)(self, input, args).map(Value::Bool).map_err(|error| blame("test", &test.name, error))
        };
        deferred(if test.reach == Reach::Surface {
            call(input, args)
        } else {
            self.marking(input, args, call)
        })
    }
}

/// The failed or undefined value that is the result, in place of a call.
fn stopper(input: &Value, args: &Args, accepts_undefined: bool) -> Option<Value> {
    let failed = |value: &&Value| matches!(value, Value::Undefined(_));
    match accepts_undefined {
        true => Some(input).filter(failed).filter(|input| !input.is_undefined()).cloned(),
        false => [input].into_iter().chain(args.values()).find(failed).cloned(),
    }
}

fn unknown(kind: &str, name: &str, known: impl Iterator<Item = &'static str>) -> Error {
    Error::invalid(format!("no {kind} named '{name}'")).suggesting(name, known).fatal()
}

fn blame(kind: &str, name: &str, error: Error) -> Error {
    error.blaming(format_args!("the {kind} `{name}` failed"))
}

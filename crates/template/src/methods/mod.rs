//! The methods and attributes of Python's types.

mod bytes;
mod dict;
mod list;
mod number;
mod text;
mod time;

pub use dict::{from_keys, given_entries};
pub use text::find as of_text;

use crate::eval::Run;
use crate::{Args, Result, Templar, Text, Value};

/// Gets rendered arguments.
type TextMethod = fn(&Templar, &Text, Args) -> Result<Value>;
/// Gets rendered arguments.
type ScalarMethod = fn(&Value, Args) -> Result<Value>;
/// Gets lazy arguments, and may give a lazy element.
type ContainerMethod = fn(&Run, &Value, Args) -> Result<Value>;

pub enum Method {
    Text(TextMethod),
    Scalar(ScalarMethod),
    Container(ContainerMethod),
}

pub fn find(receiver: &Value, name: &str) -> Option<Method> {
    match receiver {
        Value::Str(_) => text::find(name).map(Method::Text),
        Value::Dict(_) => dict::reading(name).or_else(|| dict::changing(name)).map(Method::Container),
        Value::View(_) => dict::reading(name).map(Method::Container),
        Value::List(_) => list::reading(name).or_else(|| list::changing(name)).map(Method::Container),
        Value::Tuple(_) => list::reading(name).map(Method::Container),
        Value::Bytes(_) => bytes::find(name).map(Method::Scalar),
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => number::find(receiver, name).map(Method::Scalar),
        Value::Date(_) | Value::DateTime(_) | Value::TimeDelta(_) => {
            time::find(receiver, name).map(Method::Scalar)
        }
        _ => None,
    }
}

pub fn is_of_mappings(name: &str) -> bool {
    dict::reading(name).or_else(|| dict::changing(name)).is_some()
}

/// An attribute that is not a method, such as a date's `year`.
pub fn property(receiver: &Value, name: &str) -> Option<Value> {
    let scalar = number::property(receiver, name).or_else(|| time::property(receiver, name));
    scalar.or_else(|| group_property(receiver, name))
}

/// The pairs that `groupby` makes have names for their two parts.
fn group_property(receiver: &Value, name: &str) -> Option<Value> {
    let Value::Tuple(pair) = receiver else { return None };
    match (&pair[..], name) {
        ([part, Value::List(_)], "grouper") | ([_, part @ Value::List(_)], "list") => Some(part.clone()),
        _ => None,
    }
}

pub fn changes_receiver(name: &str) -> bool {
    list::changing(name).or_else(|| dict::changing(name)).is_some()
}

/// The result of a method that takes no arguments.
fn plain(args: Args, result: impl Into<Value>) -> Result<Value> {
    args.bind([]).map(|[]| result.into())
}

//! Values. They are immutable and cheap to clone.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::{Equivalent, IndexMap};
use jiff::SignedDuration;
use jiff::civil::Date;

use crate::{DateTime, Error, ErrorKind, Result, Text, View};

/// Keeps insertion order. A `&str` finds a string key without allocating: `dict.get("name")`.
pub type Dict = IndexMap<Value, Value, foldhash::fast::RandomState>;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(Text),
    Bytes(Arc<[u8]>),
    Date(Date),
    DateTime(DateTime),
    TimeDelta(SignedDuration),
    List(Arc<Vec<Value>>),
    Tuple(Arc<Vec<Value>>),
    Dict(Arc<Dict>),
    /// An undefined name or a failed element. It can be passed along, and fails when it is used.
    Undefined(Arc<Error>),
    /// Removes the argument, key or item that holds it.
    Omit,
    /// A `!vault` value that nothing has needed yet.
    Sealed(Text),
    /// A mapping that the scope fills in key by key, such as `hostvars`.
    View(View),
    /// A macro, a namespace, a loop or a method. It has meaning only inside the template that made it, and
    /// is never part of a result.
    Object(Object),
}

/// Stands for something that the evaluator holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    pub(crate) type_name: &'static str,
    pub(crate) index: usize,
}

impl Value {
    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
        Value::Tuple(Arc::new(items.into_iter().collect()))
    }

    /// A value that raises the message when it is used.
    pub fn undefined(message: impl Into<String>) -> Value {
        Error::new(ErrorKind::Undefined, message).into()
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Text::as_str)
    }

    pub fn as_text(&self) -> Option<&Text> {
        match self {
            Value::Str(text) => Some(text),
            _ => None,
        }
    }

    /// A list's or a tuple's items.
    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Value::List(items) | Value::Tuple(items) => Some(items),
            _ => None,
        }
    }

    /// A list's items, or a single value as a list of one. `None` has none.
    pub fn as_items(&self) -> &[Value] {
        match self {
            Value::None => &[],
            _ => self.as_list().unwrap_or(std::slice::from_ref(self)),
        }
    }

    pub fn as_dict(&self) -> Option<&Dict> {
        match self {
            Value::Dict(dict) => Some(dict),
            _ => None,
        }
    }

    /// An integer, or a boolean as 0 or 1.
    pub fn as_int(&self) -> Option<i128> {
        match self {
            Value::Int(number) => Some(*number),
            Value::Bool(flag) => Some(i128::from(*flag)),
            _ => None,
        }
    }

    /// Any number, or a boolean as 0 or 1.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Value::Float(number) => Some(*number),
            _ => self.as_int().map(|number| number as f64),
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    /// Whether `default` replaces it. An element that failed for another reason is not undefined.
    pub fn is_undefined(&self) -> bool {
        matches!(self, Value::Undefined(error) if error.kind() == ErrorKind::Undefined)
    }

    /// Raises the error of an undefined value. It does not look inside containers.
    pub fn defined(&self) -> Result<&Value> {
        match self {
            Value::Undefined(error) => Err(Error::clone(error)),
            _ => Ok(self),
        }
    }

    /// Raises the error of the first undefined value at any depth.
    pub fn fully_defined(&self) -> Result<&Value> {
        self.find(&mut |value| matches!(value, Value::Undefined(_))).map_or(Ok(self), Value::defined)
    }

    /// Whether there is secret or vaulted text at any depth.
    pub fn holds_secret(&self) -> bool {
        self.find(&mut |value| {
            matches!(value, Value::Sealed(_)) || value.as_text().is_some_and(Text::is_secret)
        })
        .is_some()
    }

    /// The first value that passes the test: this one, or an item, key or value at any depth.
    pub fn find(&self, test: &mut impl FnMut(&Value) -> bool) -> Option<&Value> {
        match self {
            _ if test(self) => Some(self),
            Value::List(items) | Value::Tuple(items) => items.iter().find_map(|item| item.find(test)),
            Value::Dict(dict) => {
                dict.iter().find_map(|(key, value)| key.find(test).or_else(|| value.find(test)))
            }
            _ => None,
        }
    }

    /// Refuses what Python cannot use as a key.
    pub fn hashable(&self) -> Result<&Value> {
        match self.defined()? {
            Value::List(_) | Value::Dict(_) | Value::View(_) => {
                Err(Error::invalid(format!("unhashable type: '{}'", self.type_name())))
            }
            Value::Tuple(items) => items.iter().try_for_each(|item| item.hashable().map(drop)).map(|()| self),
            _ => Ok(self),
        }
    }

    /// Python's `bool()`.
    pub fn is_truthy(&self) -> Result<bool> {
        Ok(match self.defined()? {
            Value::None => false,
            Value::Bool(flag) => *flag,
            Value::Int(number) => *number != 0,
            Value::Float(number) => *number != 0.0,
            Value::Str(text) => !text.is_empty(),
            Value::Bytes(bytes) => !bytes.is_empty(),
            Value::TimeDelta(delta) => !delta.is_zero(),
            Value::List(items) | Value::Tuple(items) => !items.is_empty(),
            Value::Dict(dict) => !dict.is_empty(),
            _ => true,
        })
    }

    /// The name of its type in Python, as `type_debug` gives it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Value::None => "NoneType",
            Value::Bool(_) => "bool",
            Value::Int(_) => "int",
            Value::Float(_) => "float",
            Value::Str(_) => "str",
            Value::Bytes(_) => "bytes",
            Value::Date(_) => "date",
            Value::DateTime(_) => "datetime",
            Value::TimeDelta(_) => "timedelta",
            Value::List(_) => "list",
            Value::Tuple(_) => "tuple",
            Value::Dict(_) | Value::View(_) => "dict",
            Value::Undefined(_) => "UndefinedMarker",
            Value::Omit => "_OmitType",
            Value::Sealed(_) => "EncryptedString",
            Value::Object(object) => object.type_name,
        }
    }

    /// The integer that a number equals exactly.
    fn whole(&self) -> Option<i128> {
        match self {
            Value::Float(number) if number.fract() == 0.0 && number.abs() < i128::MAX as f64 => {
                Some(*number as i128)
            }
            _ => self.as_int(),
        }
    }
}

/// Python's `==`: `1 == 1.0 == True`, and a list never equals a tuple.
/// [`crate::ops::equals`] also raises on undefined values.
impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Str(a), Value::Str(b)) | (Value::Sealed(a), Value::Sealed(b)) => a == b,
            (Value::None, Value::None) | (Value::Omit, Value::Omit) => true,
            (Value::Float(a), Value::Float(b)) => a == b,
            (Value::Bytes(a), Value::Bytes(b)) => a == b,
            (Value::Date(a), Value::Date(b)) => a == b,
            (Value::DateTime(a), Value::DateTime(b)) => a == b,
            (Value::TimeDelta(a), Value::TimeDelta(b)) => a == b,
            (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => a == b,
            (Value::Dict(a), Value::Dict(b)) => a == b,
            (Value::Undefined(a), Value::Undefined(b)) => a == b,
            (Value::View(a), Value::View(b)) => a == b,
            (Value::Object(a), Value::Object(b)) => a == b,
            _ => self.whole().is_some_and(|number| other.whole() == Some(number)),
        }
    }
}

impl Eq for Value {}

/// Every value hashes, containers too, so that filters can keep sets of them.
impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Str(text) => text.hash(state),
            Value::Float(number) if self.whole().is_none() => number.to_bits().hash(state),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => self.whole().hash(state),
            Value::Bytes(bytes) => bytes.hash(state),
            Value::Date(date) => date.hash(state),
            Value::DateTime(moment) => moment.hash(state),
            Value::TimeDelta(delta) => delta.hash(state),
            Value::List(items) | Value::Tuple(items) => items.hash(state),
            Value::Dict(dict) => {
                // Equal mappings may differ in order, and a sum does not.
                let hasher = foldhash::fast::FixedState::default();
                dict.iter().map(|entry| hasher.hash_one(entry)).fold(0, u64::wrapping_add).hash(state);
            }
            Value::View(view) => view.hash(state),
            Value::None | Value::Undefined(_) | Value::Omit | Value::Sealed(_) | Value::Object(_) => {}
        }
    }
}

impl Equivalent<Value> for str {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self)
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}
value_from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, u64 => Int, i128 => Int, f64 => Float);
value_from!(&str => Str, String => Str, Text => Str, Vec<Value> => List, Dict => Dict);
value_from!(Date => Date, DateTime => DateTime, SignedDuration => TimeDelta, Error => Undefined);

impl From<usize> for Value {
    fn from(number: usize) -> Value {
        Value::Int(number as i128)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::None, Into::into)
    }
}

/// Collects into a list.
impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::List(Arc::new(items.into_iter().map(Into::into).collect()))
    }
}

/// Builds a [`Dict`] from `key => value` pairs.
#[macro_export]
macro_rules! dict {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::Dict::from_iter([$(($crate::Value::from($key), $crate::Value::from($value))),*])
    };
}

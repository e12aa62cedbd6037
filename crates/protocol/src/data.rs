//! Module arguments and return values.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Named values, in the order they were written.
pub type Fields = IndexMap<String, Data>;

/// What JSON can hold. Unlike a template value it has no marks: data from a host is never rendered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")] // `bounds.rs` wraps the derived code.
pub enum Data {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(String),
    List(Vec<Data>),
    Map(Fields),
}

/// Builds [`Fields`] from `"name" => value` pairs.
#[macro_export]
macro_rules! fields {
    ($($name:expr => $value:expr),* $(,)?) => {
        $crate::Fields::from_iter([$((String::from($name), $crate::Data::from($value))),*])
    };
}

impl Data {
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Data::Str(text) => Some(text),
            _ => None,
        }
    }
}

macro_rules! data_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Data {
            fn from(value: $source) -> Data {
                Data::$variant(value.into())
            }
        }
    )*};
}
data_from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float);
data_from!(&str => Str, &String => Str, String => Str, Fields => Map);

impl From<u64> for Data {
    fn from(value: u64) -> Data {
        i64::try_from(value).map_or(Data::Float(value as f64), Data::Int)
    }
}

impl From<usize> for Data {
    fn from(value: usize) -> Data {
        Data::from(value as u64)
    }
}

impl From<&std::path::Path> for Data {
    fn from(path: &std::path::Path) -> Data {
        Data::Str(path.to_string_lossy().into_owned())
    }
}

impl<T: Into<Data>> From<Option<T>> for Data {
    fn from(value: Option<T>) -> Data {
        value.map_or(Data::Null, Into::into)
    }
}

impl<T: Into<Data>> From<Vec<T>> for Data {
    fn from(items: Vec<T>) -> Data {
        Data::List(items.into_iter().map(Into::into).collect())
    }
}

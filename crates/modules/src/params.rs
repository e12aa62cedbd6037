//! Typed module arguments, converted the way Ansible converts them.

use std::path::PathBuf;

use aplomb_protocol::{Data, Fields};
use aplomb_pytext::truth_of;

use crate::{Failure, Host, Result};

/// One parameter, as the reference page and the controller's check see it.
#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: &'static str,
    pub choices: &'static [&'static str],
    pub required: bool,
    pub default: Option<&'static str>,
    pub doc: &'static str,
}

/// A group of parameters. Made by [`params!`](crate::params!).
pub trait Params: Sized {
    fn describe() -> Vec<Param>;
    fn parse(args: &Fields, host: &mut Host) -> Result<Self>;

    /// For a parameter that is a mapping of further parameters.
    fn parse_mapping(data: &Data, host: &mut Host) -> std::result::Result<Self, String> {
        let known: Vec<&str> = Self::describe().iter().map(|param| param.name).collect();
        match data {
            Data::Map(args) if args.keys().all(|name| known.contains(&name.as_str())) => {
                Self::parse(args, host).map_err(|failure| format!("is wrong: {}", failure.message))
            }
            _ => Err(format!("must hold mappings with no other keys than: {}", known.join(", "))),
        }
    }
}

impl Params for () {
    fn describe() -> Vec<Param> {
        Vec::new()
    }

    fn parse(_: &Fields, _: &mut Host) -> Result<()> {
        Ok(())
    }
}

/// The type of one parameter.
pub trait FromData: Sized {
    const KIND: &'static str;
    const CHOICES: &'static [&'static str] = &[];

    /// The error says what is wrong with the value; the caller adds the parameter's name.
    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<Self, String>;

    /// The value when the parameter is left out and has no default.
    fn when_absent() -> Option<Self> {
        None
    }
}

/// Declares a module's arguments.
///
/// A field is `name ["alias"]: Type = "default"`, and is required if it has no default and is no `Option`.
/// A parameter that is accepted and has no effect is written `_name_ignored`.
/// `.. name: Group` after the braces takes in another group of parameters. Doc comments go to the reference.
#[macro_export]
macro_rules! params {
    (
        $(#[$meta:meta])*
        $vis:vis struct $struct:ident {
            $($(#[doc = $doc:literal])* $field:ident $([$($alias:literal),+])? : $type:ty $(= $default:literal)?),* $(,)?
        }
        $(.. $group:ident : $group_type:ty),*
    ) => {
        $(#[$meta])*
        $vis struct $struct {
            $($(#[doc = $doc])* pub $field: $type,)*
            $(pub $group: $group_type,)*
        }

        impl $crate::params::Params for $struct {
            fn describe() -> Vec<$crate::params::Param> {
                let own = vec![$($crate::params::describe::<$type>(
                    stringify!($field),
                    &[$($($alias),+)?],
                    None$(.or(Some($default)))?,
                    concat!($($doc),*),
                )),*];
                [own $(, <$group_type as $crate::params::Params>::describe())*].concat()
            }

            fn parse(args: &::aplomb_protocol::Fields, host: &mut $crate::Host) -> $crate::Result<Self> {
                Ok($struct {
                    $($field: $crate::params::take(
                        args,
                        host,
                        stringify!($field),
                        &[$($($alias),+)?],
                        None$(.or(Some($default)))?,
                    )?,)*
                    $($group: <$group_type as $crate::params::Params>::parse(args, host)?,)*
                })
            }
        }
    };
}

/// Declares a parameter that takes one of a few words.
#[macro_export]
macro_rules! choices {
    ($(#[$meta:meta])* $vis:vis enum $enum:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $enum { $($variant),+ }

        impl ::std::fmt::Display for $enum {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.write_str(match self { $($enum::$variant => $word),+ })
            }
        }

        impl $crate::params::FromData for $enum {
            const KIND: &'static str = "string";
            const CHOICES: &'static [&'static str] = &[$($word),+];

            fn from_data(data: &::aplomb_protocol::Data, _: &mut $crate::Host) -> ::std::result::Result<Self, String> {
                Ok([$($enum::$variant),+][$crate::params::choose(data, Self::CHOICES)?])
            }
        }
    };
}

fn name_of(field: &str) -> &str {
    let name = field.trim_start_matches("r#");
    name.strip_suffix("_ignored").and_then(|name| name.strip_prefix('_')).unwrap_or(name)
}

#[doc(hidden)]
pub fn describe<T: FromData>(
    field: &'static str,
    aliases: &'static [&'static str],
    default: Option<&'static str>,
    doc: &'static str,
) -> Param {
    let required = default.is_none() && T::when_absent().is_none();
    let name = name_of(field);
    Param { name, aliases, kind: T::KIND, choices: T::CHOICES, required, default, doc: doc.trim() }
}

#[doc(hidden)]
pub fn take<T: FromData>(
    args: &Fields,
    host: &mut Host,
    field: &str,
    aliases: &[&str],
    default: Option<&str>,
) -> Result<T> {
    let name = name_of(field);
    // As in Ansible, an alias outranks the name, and null is the same as leaving the parameter out.
    let given =
        aliases.iter().rev().chain([&name]).filter_map(|key| args.get(*key)).find(|d| **d != Data::Null);
    let parsed = match (given, default) {
        (Some(data), _) => T::from_data(data, host),
        (None, Some(default)) => T::from_data(&default.into(), host),
        (None, None) => {
            return T::when_absent()
                .ok_or_else(|| Failure::new(format!("missing required arguments: {name}")));
        }
    };
    parsed.map_err(|problem| Failure::new(format!("value of {name} {problem}")))
}

#[doc(hidden)]
pub fn choose(data: &Data, choices: &[&str]) -> std::result::Result<usize, String> {
    let word = text_of(data);
    let position = match data {
        // YAML turned an unquoted `yes` or `no` into a boolean.
        Data::Bool(wanted) => choices.iter().position(|choice| truth_of(choice) == Some(*wanted)),
        _ => choices.iter().position(|choice| *choice == word),
    };
    position.ok_or_else(|| format!("must be one of: {}, got: {word}", choices.join(", ")))
}

/// Python's `str()`.
pub fn text_of(data: &Data) -> String {
    let quoted = |data: &Data| match data {
        Data::Str(text) => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        other => text_of(other),
    };
    match data {
        Data::Null => "None".to_owned(),
        Data::Bool(flag) => if *flag { "True" } else { "False" }.to_owned(),
        Data::Int(number) => number.to_string(),
        Data::Float(number) => format!("{number:?}"),
        Data::Str(text) => text.clone(),
        Data::List(items) => format!("[{}]", items.iter().map(quoted).collect::<Vec<_>>().join(", ")),
        Data::Map(fields) => {
            let pairs =
                fields.iter().map(|(key, value)| format!("{}: {}", quoted(&key.into()), quoted(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

impl FromData for String {
    const KIND: &'static str = "string";
    fn from_data(data: &Data, _: &mut Host) -> std::result::Result<String, String> {
        Ok(text_of(data))
    }
}

impl FromData for PathBuf {
    const KIND: &'static str = "path";
    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<PathBuf, String> {
        Ok(host.expand_path(&text_of(data)))
    }
}

impl FromData for bool {
    const KIND: &'static str = "boolean";
    fn from_data(data: &Data, _: &mut Host) -> std::result::Result<bool, String> {
        let word = text_of(data);
        truth_of(&word).ok_or_else(|| format!("must be true or false, got: {word}"))
    }
}

impl FromData for i64 {
    const KIND: &'static str = "integer";
    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<i64, String> {
        let word = text_of(data);
        let whole = f64::from_data(data, host).ok().filter(|number| number.fract() == 0.0);
        let number = word.trim().parse().ok().or(whole.map(|number| number as i64));
        number.ok_or_else(|| format!("must be a whole number, got: {word}"))
    }
}

impl FromData for u32 {
    const KIND: &'static str = "integer";
    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<u32, String> {
        let number = i64::from_data(data, host)?;
        number.try_into().map_err(|_| format!("must be from 0 to {}, got: {number}", u32::MAX))
    }
}

impl FromData for f64 {
    const KIND: &'static str = "number";
    fn from_data(data: &Data, _: &mut Host) -> std::result::Result<f64, String> {
        let word = text_of(data);
        word.trim().parse().map_err(|_| format!("must be a number, got: {word}"))
    }
}

impl FromData for Data {
    const KIND: &'static str = "any";
    fn from_data(data: &Data, _: &mut Host) -> std::result::Result<Data, String> {
        Ok(data.clone())
    }
}

impl<T: FromData> FromData for Vec<T> {
    const KIND: &'static str = "list";
    const CHOICES: &'static [&'static str] = T::CHOICES;

    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<Vec<T>, String> {
        match data {
            Data::List(items) => items.iter().map(|item| T::from_data(item, host)).collect(),
            Data::Map(_) => Err("must be a list, got a mapping".to_owned()),
            Data::Str(text) if text.is_empty() => Ok(Vec::new()),
            scalar => text_of(scalar).split(',').map(|word| T::from_data(&word.into(), host)).collect(),
        }
    }
}

impl<T: FromData> FromData for Option<T> {
    const KIND: &'static str = T::KIND;
    const CHOICES: &'static [&'static str] = T::CHOICES;

    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<Option<T>, String> {
        T::from_data(data, host).map(Some)
    }

    fn when_absent() -> Option<Option<T>> {
        Some(None)
    }
}

//! The arguments of a filter, a test, a method or a function.

use crate::{Dict, Error, Result, Text, Value};

#[derive(Clone, Debug, Default)]
pub struct Args {
    pub positional: Vec<Value>,
    pub keyword: Vec<(Text, Value)>,
}

impl Args {
    pub fn new(positional: impl IntoIterator<Item = Value>) -> Args {
        Args { positional: positional.into_iter().collect(), keyword: Vec::new() }
    }

    /// Matches the arguments to optional parameters, as Python does, and refuses any that is left over.
    pub fn bind<const N: usize>(self, names: [&str; N]) -> Result<[Option<Value>; N]> {
        self.bind_required([], names).map(|([], optional)| optional)
    }

    /// Matches the arguments to parameters that must all be given.
    pub fn exactly<const N: usize>(self, names: [&str; N]) -> Result<[Value; N]> {
        self.bind_required(names, []).map(|(required, [])| required)
    }

    /// Matches the arguments to required parameters, then to optional ones.
    pub fn bind_required<const R: usize, const N: usize>(
        self,
        required: [&str; R],
        optional: [&str; N],
    ) -> Result<([Value; R], [Option<Value>; N])> {
        let given = self.positional.len();
        if given > R + N {
            return Err(Error::invalid(format!("it takes at most {} argument(s), but got {given}", R + N)));
        }
        let mut positional = self.positional.into_iter();
        let mut first = required.map(|_| positional.next());
        let mut rest = optional.map(|_| positional.next());
        let names = || required.iter().chain(&optional);
        for (name, value) in self.keyword {
            let slot = names().zip(first.iter_mut().chain(&mut rest)).find(|(known, _)| **known == &*name);
            let Some((_, slot)) = slot else {
                return Err(Error::invalid(format!("it has no argument `{}`", name.shown()))
                    .suggesting(&name, names()));
            };
            if slot.replace(value).is_some() {
                return Err(Error::invalid(format!("the argument `{name}` is given twice")));
            }
        }
        match first.iter().position(Option::is_none) {
            Some(index) => Err(Error::invalid(format!("the argument `{}` is missing", required[index]))),
            None => Ok((first.map(Option::unwrap_or_default), rest)),
        }
    }

    /// Removes one keyword argument.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        let index = self.keyword.iter().position(|(known, _)| known.as_str() == name)?;
        Some(self.keyword.remove(index).1)
    }

    /// Replaces each argument's value.
    pub(crate) fn try_map(mut self, mut change: impl FnMut(&Value) -> Result<Value>) -> Result<Args> {
        for value in self.positional.iter_mut().chain(self.keyword.iter_mut().map(|(_, value)| value)) {
            *value = change(value)?;
        }
        Ok(self)
    }

    pub(crate) fn keyword_dict(&self) -> Dict {
        self.keyword.iter().map(|(name, value)| (name.clone().into(), value.clone())).collect()
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.positional.iter().chain(self.keyword.iter().map(|(_, value)| value))
    }
}

//! `'{}'.format(value)`.

use super::{format_value, index};
use crate::limits::text_length;
use crate::repr::escape_code;
use crate::{Args, Error, Result, Value};

/// Python's `str.format`.
pub fn format(format: &str, args: &Args) -> Result<String> {
    Fields { args, automatic: 0, numbered: false }.expand(format, true)
}

/// Python's `ascii()`.
pub(super) fn ascii(value: &Value) -> String {
    let escape =
        |character: char| if character.is_ascii() { character.into() } else { escape_code(character) };
    value.repr().chars().map(escape).collect()
}

struct Fields<'a> {
    args: &'a Args,
    /// How many fields without a name have been filled.
    automatic: usize,
    numbered: bool,
}

impl Fields<'_> {
    fn expand(&mut self, mut rest: &str, outermost: bool) -> Result<String> {
        let mut output = String::with_capacity(rest.len());
        while let Some(start) = rest.find(['{', '}']) {
            output += &rest[..start];
            rest = &rest[start..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                output += &rest[..1];
                rest = &rest[2..];
                continue;
            }
            let end =
                closing_brace(rest).ok_or_else(|| Error::invalid("the format has an unmatched brace"))?;
            let (head, spec) = rest[1..end].split_once(':').unwrap_or((&rest[1..end], ""));
            let value = self.converted(head)?;
            let spec = if outermost { self.expand(spec, false)? } else { spec.to_owned() };
            output += &format_value(&value, &spec)?;
            text_length(output.len())?;
            rest = &rest[end + 1..];
        }
        Ok(output + rest)
    }

    fn converted(&mut self, head: &str) -> Result<Value> {
        let Some((path, conversion)) = head.split_once('!') else { return self.follow(head) };
        let value = self.follow(path)?;
        match (conversion, value.fully_defined()?) {
            ("s", value) => Ok(value.to_string().into()),
            ("r", value) => Ok(value.repr().into()),
            ("a", value) => Ok(ascii(value).into()),
            _ => Err(Error::invalid("a `!` in a format takes `s`, `r` or `a`")),
        }
    }

    /// The value that `0`, `name.key` or `name[key]` stands for.
    fn follow(&mut self, path: &str) -> Result<Value> {
        let (name, mut rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        let missing = || Error::invalid(format!("the format has no value for the field {{{path}}}"));
        let mut value = self.argument(name).ok_or_else(missing)?;
        if self.numbered && self.automatic > 0 {
            return Err(Error::invalid("a format cannot mix numbered fields with `{}`"));
        }
        while !rest.is_empty() {
            let (key, after) = match (rest.strip_prefix('['), rest.strip_prefix('.')) {
                (Some(inside), _) => inside.split_once(']').ok_or_else(missing)?,
                (_, Some(inside)) => inside.split_at(inside.find(['.', '[']).unwrap_or(inside.len())),
                _ => return Err(missing()),
            };
            let key = key.parse().map_or_else(|_| key.into(), Value::Int);
            value = index(value.defined()?, &key).ok_or_else(missing)?;
            rest = after;
        }
        Ok(value)
    }

    fn argument(&mut self, name: &str) -> Option<Value> {
        if name.is_empty() {
            self.automatic += 1;
            return self.args.positional.get(self.automatic - 1).cloned();
        }
        if let Ok(position) = name.parse::<usize>() {
            self.numbered = true;
            return self.args.positional.get(position).cloned();
        }
        self.args.keyword.iter().find(|(known, _)| known.as_str() == name).map(|(_, value)| value.clone())
    }
}

/// Where the field that starts the text ends.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.strip_prefix('{')?;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

//! `'%s' % values`.

use super::format::ascii;
use super::spec::{Spec, take_number, take_one_of};
use crate::limits::text_length;
use crate::{Error, Result, Value};

/// Python's `format % values`. A tuple gives one value to each field, and a dict serves `%(name)s`.
pub fn percent(format: &str, values: &Value) -> Result<String> {
    let mut queue = match values.defined()? {
        Value::Tuple(items) => items.iter(),
        _ => std::slice::from_ref(values).iter(),
    };
    let mut output = String::with_capacity(format.len());
    let mut rest = format;
    while let Some((literal, after)) = rest.split_once('%') {
        output += literal;
        rest = after;
        if take_one_of(&mut rest, "%").is_some() {
            output.push('%');
            continue;
        }
        let mut next =
            || queue.next().ok_or_else(|| Error::invalid("not enough arguments for format string"));
        let named = take_named(&mut rest, values)?;
        let spec = take_spec(&mut rest, &mut next)?;
        output += &convert(named.map_or_else(next, Ok)?, spec)?;
        text_length(output.len())?;
    }
    // Python lets anything with subscripts go unused, since it could have served named fields.
    if queue.next().is_some() && !matches!(values, Value::Dict(_) | Value::List(_)) {
        return Err(Error::invalid("not all arguments converted during string formatting"));
    }
    Ok(output + rest)
}

fn take_named<'v>(rest: &mut &str, values: &'v Value) -> Result<Option<&'v Value>> {
    let Some((name, after)) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) else {
        return Ok(None);
    };
    *rest = after;
    let dict = values.as_dict().ok_or_else(|| Error::invalid("a format with named fields needs a dict"))?;
    dict.get(name).map(Some).ok_or_else(|| Error::invalid(format!("the format has no value for '{name}'")))
}

fn take_spec<'v>(rest: &mut &str, next: &mut impl FnMut() -> Result<&'v Value>) -> Result<Spec> {
    let mut spec = Spec::default();
    while let Some(flag) = take_one_of(rest, "-+ #0") {
        match flag {
            '-' => spec.align = Some('<'),
            '#' => spec.alternate = true,
            '0' => spec.zero = true,
            _ => spec.sign = spec.sign.max(Some(flag)),
        }
    }
    let mut count = |rest: &mut &str| match take_one_of(rest, "*") {
        Some(_) => {
            next()?.defined()?.as_int().ok_or_else(|| Error::invalid("`*` in a format needs an integer"))
        }
        None => Ok(take_number(rest).unwrap_or(0) as i128),
    };
    let width = count(rest)?;
    spec.width = width.unsigned_abs().try_into().unwrap_or(usize::MAX);
    spec.align = spec.align.or((width < 0).then_some('<'));
    spec.zero &= spec.align.is_none();
    if take_one_of(rest, ".").is_some() {
        spec.precision = Some(count(rest)?.max(0).try_into().unwrap_or(usize::MAX));
    }
    take_one_of(rest, "hlL");
    let kind = take_one_of(rest, "sracdiuoxXeEfFgG").ok_or_else(|| {
        Error::invalid("a `%` in the format is not followed by a known conversion")
            .with_hint("`%%` gives a `%`")
    })?;
    Ok(Spec { kind: Some(kind), ..spec })
}

fn convert(value: &Value, spec: Spec) -> Result<String> {
    let kind = spec.kind.unwrap_or('s');
    let as_text = Spec { zero: false, align: spec.align.or(Some('>')), ..spec };
    match (kind, value.fully_defined()?, value.as_int(), value.as_float()) {
        ('s', ..) => as_text.text(&value.to_string()),
        ('r', ..) => as_text.text(&value.repr()),
        ('a', ..) => as_text.text(&ascii(value)),
        ('c', Value::Str(text), ..) if text.chars().count() == 1 => as_text.text(text),
        ('c' | 'd' | 'i' | 'u' | 'o' | 'x' | 'X', _, Some(number), _) => spec.integer(number),
        ('d' | 'i' | 'u', _, _, Some(number)) if number.abs() < i128::MAX as f64 => {
            spec.integer(number as i128)
        }
        ('e' | 'E' | 'f' | 'F' | 'g' | 'G', _, _, Some(number)) => spec.float(number),
        _ => Err(Error::invalid(format!("%{kind} cannot format '{}'", value.type_name()))),
    }
}

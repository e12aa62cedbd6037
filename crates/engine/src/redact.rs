//! Keeps secrets out of events.

use std::borrow::Cow;

use aplomb_protocol::{Diff, DiffSide, Difference};
use aplomb_secrets::{MASK, Masker};
use aplomb_template::{Dict, Error, Value};

pub fn value(masker: &Masker, original: &Value) -> Value {
    match original {
        _ if masker.is_empty() && !original.holds_secret() => original.clone(),
        _ => masked(masker, original),
    }
}

fn masked(masker: &Masker, original: &Value) -> Value {
    match original {
        Value::Str(text) => match masker.mask(text) {
            Cow::Owned(masked) => masked.into(),
            // The secret part is too short to recognise, so all of the text goes.
            Cow::Borrowed(_) if text.is_secret() && !text.is_empty() => MASK.into(),
            Cow::Borrowed(_) => original.clone(),
        },
        Value::List(items) | Value::Tuple(items) => items.iter().map(|item| masked(masker, item)).collect(),
        Value::Dict(dict) => {
            let pairs = dict.iter().map(|(key, item)| (masked(masker, key), masked(masker, item)));
            pairs.collect::<Dict>().into()
        }
        Value::Sealed(_) => MASK.into(),
        Value::None | Value::Bool(_) => original.clone(),
        other => match masker.mask(&other.to_string()) {
            Cow::Owned(masked) => masked.into(),
            Cow::Borrowed(_) => other.clone(),
        },
    }
}

pub fn error(masker: &Masker, original: &Error) -> Error {
    let masked = Error::new(original.kind(), masker.mask(original.message())).at(original.origin());
    match original.hint() {
        Some(hint) => masked.with_hint(masker.mask(hint)),
        None => masked,
    }
}

/// A file that holds a secret shows no content: the lines around it may be secrets that are unknown here.
pub fn diff(masker: &Masker, diff: &Diff) -> Diff {
    let tells =
        |side: &DiffSide| matches!(side, DiffSide::Text(text) if matches!(masker.mask(text), Cow::Owned(_)));
    let path = masker.mask(&diff.path).into_owned();
    if tells(&diff.before) || tells(&diff.after) {
        return Diff { path, before: DiffSide::Secret, after: DiffSide::Secret };
    }
    Diff { path, ..diff.clone() }
}

pub fn difference(masker: &Masker, original: &Difference) -> Difference {
    let mut difference = original.clone();
    let texts = [Some(&mut difference.resource.name), difference.old.as_mut(), difference.wanted.as_mut()];
    for text in texts.into_iter().flatten() {
        *text = masker.mask(text).into_owned();
    }
    difference
}

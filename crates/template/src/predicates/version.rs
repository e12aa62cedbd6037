//! Comparing versions. Each scheme turns a version into a key that sorts as Python's lists do.

use std::cmp::Ordering;

use aplomb_pytext::{Flags, Match};

use super::Family;
use crate::filters::input::Optional;
use crate::filters::regex::compile;
use crate::{Args, Error, Result, Templar, Value, ops};

pub const TESTS: Family = &[("version", version), ("version_compare", version)];

type Operator = fn(Ordering) -> bool;

const OPERATORS: &[(&str, Operator)] = &[
    ("eq", Ordering::is_eq),
    ("==", Ordering::is_eq),
    ("=", Ordering::is_eq),
    ("ne", Ordering::is_ne),
    ("!=", Ordering::is_ne),
    ("<>", Ordering::is_ne),
    ("lt", Ordering::is_lt),
    ("<", Ordering::is_lt),
    ("le", Ordering::is_le),
    ("<=", Ordering::is_le),
    ("gt", Ordering::is_gt),
    (">", Ordering::is_gt),
    ("ge", Ordering::is_ge),
    (">=", Ordering::is_ge),
];

#[derive(Clone, Copy)]
enum Scheme {
    Loose,
    /// Its name, the pattern that a version must match, and the key of a match.
    Formal(&'static str, &'static str, fn(&Match) -> Value),
}

const STRICT: Scheme = Scheme::Formal("strict", r"(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?", strict_key);
const SEMANTIC: Scheme = Scheme::Formal(
    "semantic",
    r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*))?(?:\+[0-9A-Za-z.-]+)?",
    semantic_key,
);
const PEP_440: Scheme = Scheme::Formal(
    "PEP 440",
    r"(?ix) \s* v? (?:(?P<epoch>\d+)!)? (?P<release>\d+(?:\.\d+)*)
      (?: [-_.]? (?P<phase>alpha|a|beta|b|preview|pre|c|rc) [-_.]? (?P<pre>\d*) )?
      (?: (?:-(?=\d) | [-_.]?(?:post|rev|r)[-_.]?) (?P<post>\d*) )?
      (?: [-_.]? dev [-_.]? (?P<dev>\d*) )?
      (?: \+ (?P<local>[a-z\d]+(?:[-_.][a-z\d]+)*) )? \s*",
    pep_440_key,
);
const SCHEMES: &[(&str, Scheme)] = &[
    ("loose", Scheme::Loose),
    ("strict", STRICT),
    ("semver", SEMANTIC),
    ("semantic", SEMANTIC),
    ("pep440", PEP_440),
];

fn version(_: &Templar, value: Value, args: Args) -> Result<bool> {
    let ([other], [operator, strict, scheme]) =
        args.bind_required(["version"], ["operator", "strict", "version_type"])?;
    let holds = operator.one_of("the operator", OPERATORS)?;
    let scheme = match (strict.given(), scheme.given()) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid("`strict` and `version_type` cannot be given together"));
        }
        (Some(strict), None) if strict.is_truthy()? => STRICT,
        (_, scheme) => scheme.one_of("`version_type`", SCHEMES)?,
    };
    let order = ops::compare(&key(&value, scheme)?, &key(&other, scheme)?).map_err(|_| {
        let (a, b) = (value.describe(), other.describe());
        Error::invalid(format!("{a} and {b} have no order: one has text where the other has a number"))
    });
    order.map(holds)
}

fn key(version: &Value, scheme: Scheme) -> Result<Value> {
    if !version.is_truthy()? {
        return Err(Error::invalid("a version cannot be empty"));
    }
    let text = version.to_text()?;
    let Scheme::Formal(name, pattern, key) = scheme else { return Ok(loose_key(&text)) };
    let key = compile(pattern, Flags::ASCII)?.fullmatch(&text)?.as_ref().map(key);
    key.ok_or_else(|| Error::invalid(format!("{} is not a {name} version", version.describe())))
}

/// Runs of digits, of small letters and of anything else. Dots only separate them.
fn loose_key(text: &str) -> Value {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase());
    let runs = text.split('.').flat_map(|part| part.as_bytes().chunk_by(|a, b| class(a) == class(b)));
    runs.map(|run| {
        if run[0].is_ascii_digit() { number(str::from_utf8(run).ok()) } else { Value::Bytes(run.into()) }
    })
    .collect()
}

/// Missing digits are 0, and too many count as the largest number.
fn number(digits: Option<&str>) -> Value {
    Value::Int(
        digits.filter(|digits| !digits.is_empty()).map_or(0, |digits| digits.parse().unwrap_or(i128::MAX)),
    )
}

/// The three numbers, then a release after its previews.
fn release_key(found: &Match, preview: Option<Value>) -> Value {
    let numbers = (1..=3).map(|index| number(found.group(index)));
    numbers.chain([preview.is_none().into(), preview.into()]).collect()
}

fn strict_key(found: &Match) -> Value {
    release_key(found, found.group(4).map(|phase| vec![phase.into(), number(found.group(5))].into()))
}

fn semantic_key(found: &Match) -> Value {
    release_key(found, found.group(4).map(|preview| identifiers(preview.split('.'), false)))
}

fn identifiers<'t>(parts: impl Iterator<Item = &'t str>, numbers_last: bool) -> Value {
    let key = |part: &str| {
        let is_number = part.bytes().all(|byte| byte.is_ascii_digit());
        vec![(is_number == numbers_last).into(), if is_number { number(Some(part)) } else { part.into() }]
    };
    parts.map(key).collect()
}

fn pep_440_key(found: &Match) -> Value {
    let (post, dev) = (found.named("post"), found.named("dev"));
    let mut release: Vec<_> =
        found.named("release").unwrap_or_default().split('.').map(|part| number(Some(part))).collect();
    while release.pop_if(|last| *last == 0.into()).is_some() {}
    let phase = match found.named("phase").map(|phase| phase.as_bytes()[0].to_ascii_lowercase()) {
        None if post.is_none() && dev.is_some() => 0,
        Some(b'a') => 1,
        Some(b'b') => 2,
        Some(_) => 3,
        None => 4,
    };
    let local = found.named("local").unwrap_or_default().to_lowercase();
    Value::tuple([
        number(found.named("epoch")),
        release.into(),
        phase.into(),
        number(found.named("pre")),
        post.is_some().into(),
        number(post),
        dev.is_none().into(),
        number(dev),
        identifiers(local.split_terminator(['-', '_', '.']), true),
    ])
}

//! Debian's package names and versions.

use std::cmp::Ordering;

use super::{Constraint, Wanted};
use crate::{Failure, Result};

/// Reads `name`, `name=version` or `name>=version`.
pub fn parse(spec: &str) -> Result<Wanted> {
    let spec = spec.trim();
    let (name, constraint) = match spec.split_once('=') {
        None => (spec, Constraint::Any),
        Some((_, version)) if version.contains('=') => {
            return Err(Failure::new(format!("invalid package spec: {spec}")));
        }
        Some((name, "")) => (name, Constraint::Any),
        Some((name, version)) => match name.strip_suffix('>') {
            Some(name) => (name, Constraint::AtLeast(version.to_owned())),
            None => (name, Constraint::Matching(version.to_owned())),
        },
    };
    Ok(Wanted { name: name.to_owned(), constraint })
}

/// The order that `deb-version(7)` describes.
pub fn compare(left: &str, right: &str) -> Ordering {
    let pairs = parts(left).into_iter().zip(parts(right));
    pairs
        .map(|(left, right)| compare_part(left, right))
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

/// The epoch, the upstream version and the revision.
fn parts(version: &str) -> [&str; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("", version));
    let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, upstream, revision]
}

fn compare_part(mut left: &str, mut right: &str) -> Ordering {
    while !left.is_empty() || !right.is_empty() {
        let by_text = weights(take(&mut left, false)).cmp(weights(take(&mut right, false)));
        let [a, b] =
            [take(&mut left, true), take(&mut right, true)].map(|digits| digits.trim_start_matches('0'));
        let order = by_text.then(a.len().cmp(&b.len())).then(a.cmp(b));
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

/// Takes the digits, or what is not digits, off the front.
fn take<'a>(text: &mut &'a str, digits: bool) -> &'a str {
    let (run, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit() != digits).unwrap_or(text.len()));
    *text = rest;
    run
}

/// A tilde sorts before the end, which sorts before letters, which sort before the rest.
fn weights(text: &str) -> impl Iterator<Item = i32> {
    let weight = |byte: u8| match byte {
        b'~' => -1,
        letter if letter.is_ascii_alphabetic() => letter.into(),
        other => i32::from(other) + 256,
    };
    text.bytes().map(weight).chain([0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_dpkg_sorts_them() {
        let ascending = [
            "0.9",
            "1.0~~",
            "1.0~rc1",
            "1.0",
            "1.0-1~bpo1",
            "1.0-1",
            "1.0-1+deb12u2",
            "1.0-1+deb12u10",
            "1.0a",
            "1.0+git",
            "1.0-2-1",
            "1.0.1",
            "1.10",
            "99999999999999999999999",
            "1:0.1",
            "10:0",
        ];
        for (i, left) in ascending.iter().enumerate() {
            for (j, right) in ascending.iter().enumerate() {
                assert_eq!(compare(left, right), i.cmp(&j), "{left} and {right}");
            }
        }
        assert_eq!(compare("0:1.01-0", "1.1"), Ordering::Equal);
    }
}

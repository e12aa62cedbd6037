//! Carries an edit of a file over to the text that the file was made from.

use std::collections::HashMap;
use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

const OPENERS: [&str; 3] = ["{{", "{%", "{#"];
const BLOCKS: [&str; 8] = ["if", "for", "macro", "call", "filter", "block", "with", "raw"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Plain,
    /// With `escape`, new lines that look like Jinja are kept from being read as such.
    Template {
        escape: bool,
    },
}

/// The edit touches a line that the target does not spell out.
#[derive(Debug, PartialEq)]
pub struct Obstacle {
    /// Of the file before the edit, from 1.
    pub line: usize,
    pub text: String,
    /// The template's line that makes it, and its text.
    pub made_by: Option<(usize, String)>,
}

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

fn bare(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

/// The ranges of `old` that are replaced, each with its replacement among `new`.
fn hunks(old: &[&str], new: &[&str]) -> Vec<(Range<usize>, Range<usize>)> {
    let operations = capture_diff_slices(Algorithm::Patience, old, new);
    let changes = operations.iter().filter(|operation| operation.tag() != DiffTag::Equal);
    changes.map(|operation| (operation.old_range(), operation.new_range())).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Literal(usize),
    Computed(usize),
    Unknown,
}

impl Place {
    fn index(self) -> Option<usize> {
        match self {
            Place::Literal(index) | Place::Computed(index) => Some(index),
            Place::Unknown => None,
        }
    }
}

/// For each line of `base`, the line of `source` that it comes from.
fn places(base: &[&str], source: &[&str], target: Target) -> Vec<Place> {
    let [base, source] = [base, source].map(|lines| lines.iter().copied().map(bare).collect::<Vec<_>>());
    let mut places = vec![Place::Unknown; base.len()];
    let (mut from, mut next) = (0, 0);
    for (made, making) in hunks(&base, &source).into_iter().chain([(base.len()..base.len(), 0..0)]) {
        (from..made.start).for_each(|line| places[line] = Place::Literal(next + line - from));
        (from, next) = (made.end, making.end);
        let mut latest = None;
        for line in made.filter(|_| target != Target::Plain) {
            // A loop goes back to an earlier line.
            let start = latest.map_or(making.start, |latest| latest + 1);
            let mut candidates = (start..making.end).chain((making.start..start).rev());
            if let Some(found) = candidates.find(|index| could_make(source[*index], base[line])) {
                (places[line], latest) = (Place::Computed(found), Some(found));
            }
        }
    }
    places
}

/// Whether `line` has the template line's literal pieces, in order.
fn could_make(template: &str, line: &str) -> bool {
    let Some(start) = OPENERS.iter().filter_map(|opener| template.find(opener)).min() else { return false };
    let closers = ["}}", "%}", "#}"].into_iter().filter_map(|closer| template.rfind(closer));
    let (head, tail) = (&template[..start], closers.max().map_or("", |end| &template[end + 2..]));
    let prints = template.contains("{{") || !(head.trim().is_empty() && tail.trim().is_empty());
    prints && line.strip_prefix(head.trim_end()).is_some_and(|rest| rest.ends_with(tail.trim_start()))
}

/// How many blocks the line opens, less how many it closes.
fn nesting(line: &str) -> isize {
    let words = line
        .split("{%")
        .skip(1)
        .filter_map(|tag| tag.split(|letter: char| !letter.is_alphabetic()).find(|word| !word.is_empty()));
    words
        .map(|word| {
            isize::from(BLOCKS.contains(&word))
                - isize::from(word.strip_prefix("end").is_some_and(|word| BLOCKS.contains(&word)))
        })
        .sum()
}

/// Where in `gap` new lines are outside the most conditions and loops.
fn outermost(source: &[&str], gap: Range<usize>) -> usize {
    let depths = source[gap.clone()].iter().scan(0, |depth, line| {
        *depth += nesting(line);
        Some(*depth)
    });
    let best = [0].into_iter().chain(depths).enumerate().min_by_key(|(_, depth)| *depth);
    gap.start + best.map_or(0, |(offset, _)| offset)
}

/// `source` with the edit that turned `base` into `live`.
pub fn patch(base: &str, live: &str, source: &str, target: Target) -> Result<String, Obstacle> {
    let (base, live, source) = (lines(base), lines(live), lines(source));
    let places = places(&base, &source, target);
    let obstacle = |line: usize| Obstacle {
        line: line + 1,
        text: base.get(line).map_or("", |text| bare(text)).to_owned(),
        made_by: places.get(line).and_then(|place| match place {
            Place::Computed(index) => Some((index + 1, bare(source[*index]).to_owned())),
            _ => None,
        }),
    };
    let mut kept: Vec<Option<&str>> = source.iter().copied().map(Some).collect();
    let mut added = vec![Vec::<&str>::new(); source.len() + 1];
    for (old, new) in hunks(&base, &live) {
        let mut freed = Vec::new();
        for line in old.clone() {
            let Place::Literal(index) = places[line] else { return Err(obstacle(line)) };
            kept[index] = None;
            freed.push(index);
        }
        if freed.is_empty() {
            freed.push(opening(&places, &source, old.start, target).map_err(obstacle)?);
        }
        for (offset, line) in live[new].iter().enumerate() {
            added[freed[offset.min(freed.len() - 1)]].push(line);
        }
    }
    let ending = if source.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
    let mut patched = String::new();
    for (index, new) in added.iter().enumerate() {
        patched.extend(new.iter().map(|line| spelled(line, target, ending)));
        patched.extend(kept.get(index).copied().flatten());
    }
    Ok(patched)
}

/// Where lines go that were put before line `at` of the base, or else the base's line that is in the way.
fn opening(places: &[Place], source: &[&str], at: usize, target: Target) -> Result<usize, usize> {
    let start = usize::from(
        target != Target::Plain && source.first().is_some_and(|line| line.starts_with("#jinja2:")),
    );
    let before = at.checked_sub(1).map_or(Some(start), |line| Some(places[line].index()? + 1));
    let after = places.get(at).map_or(Some(source.len()), |place| place.index());
    match (before, after) {
        (Some(before), Some(after)) if before == after => Ok(before),
        (Some(before), Some(after)) if before < after && target != Target::Plain => {
            Ok(outermost(source, before..after))
        }
        (Some(only), None) | (None, Some(only)) => Ok(only),
        _ => Err(at.min(places.len().saturating_sub(1))),
    }
}

fn spelled(line: &str, target: Target, ending: &str) -> String {
    let Target::Template { escape } = target else { return line.to_owned() };
    let (mut text, mut rest) = (String::new(), bare(line));
    while let Some(at) = OPENERS.iter().filter_map(|opener| rest.find(opener)).min().filter(|_| escape) {
        text.extend([&rest[..at], "{{ '", &rest[at..at + 2], "' }}"]);
        rest = &rest[at + 2..];
    }
    text + rest + if line.ends_with('\n') { ending } else { "" }
}

/// How many more times each line occurs after a change than before it.
fn balance<'t>(before: &'t str, after: &'t str) -> HashMap<&'t str, isize> {
    let mut counts = HashMap::new();
    for (text, step) in [(before, -1), (after, 1)] {
        lines(text).into_iter().for_each(|line| *counts.entry(bare(line)).or_default() += step);
    }
    counts
}

/// A line that comes or goes between `before` and `after`, and does not do so as often in the edit.
pub fn beyond_edit<'t>((base, live): (&str, &str), before: &'t str, after: &'t str) -> Option<&'t str> {
    let (edit, change) = (balance(base, live), balance(before, after));
    let is_beyond = |line: &&str| {
        let allowed = edit.get(*line).copied().unwrap_or_default();
        !(allowed.min(0)..=allowed.max(0)).contains(&change[*line])
    };
    lines(after).into_iter().chain(lines(before)).map(bare).find(is_beyond)
}

/// The first line at which two texts part, from 1, and what the first has there.
pub fn first_difference<'t>(text: &'t str, other: &str) -> (usize, &'t str) {
    let (own, other) = (lines(text), lines(other));
    let same = own.iter().zip(&other).take_while(|(own, other)| own == other).count();
    (same + 1, own.get(same).map_or("", |line| bare(line)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const JINJA: Target = Target::Template { escape: true };

    #[test]
    fn edits_land_on_literal_lines() {
        for (template, base, live, expected) in [
            ("a\np={{ p }}\nb\n", "a\np=1\nb\n", "A\np=1\nb\nc\n", "A\np={{ p }}\nb\nc\n"),
            ("a\np={{ p }}\nb\n", "a\np=1\nb\n", "p=1\n", "p={{ p }}\n"),
            ("p={{ p }}\nq={{ q }}\n", "p=1\nq=2\n", "p=1\nnew\nq=2\n", "p={{ p }}\nnew\nq={{ q }}\n"),
            (
                "{% if x %}\na\n{% endif %}\nb\n",
                "a\nb\n",
                "a\nnew\nb\n",
                "{% if x %}\na\n{% endif %}\nnew\nb\n",
            ),
            ("{% if x %}\na\n{% endif %}\nb\n", "a\nb\n", "A\nB\n", "{% if x %}\nA\n{% endif %}\nB\n"),
            (
                "{% for s in l %}\ns {{ s }}\n{% endfor %}\n",
                "s 1\ns 2\n",
                "s 1\ns 2\nz\n",
                "{% for s in l %}\ns {{ s }}\n{% endfor %}\nz\n",
            ),
            ("#jinja2: trim_blocks: True\na\n", "a\n", "top\na\n", "#jinja2: trim_blocks: True\ntop\na\n"),
            ("a\r\nb\r\n", "a\nb\n", "a\nB\n", "a\r\nB\r\n"),
            ("a", "a", "a\nb", "a\nb"),
            ("a\n", "a\n", "a\n${#x} {{ y }}\n", "a\n${{ '{#' }}x} {{ '{{' }} y }}\n"),
            ("", "", "a\n", "a\n"),
            ("top\nz={{ z }}\na\n", "z=1\na\n", "z=1\nA\n", "top\nz={{ z }}\nA\n"),
        ] {
            assert_eq!(patch(base, live, template, JINJA).as_deref(), Ok(expected), "{template:?} {live:?}");
        }
    }

    #[test]
    fn a_line_that_is_not_spelled_out_is_in_the_way() {
        for (source, target, base, live, line, made_by) in [
            ("a\np={{ p }}\n", JINJA, "a\np=1\n", "a\np=2\n", 2, Some(2)),
            (
                "{% for s in l %}\ns {{ s }}\n{% endfor %}\n",
                JINJA,
                "s 1\ns 2\n",
                "s 1\nnew\ns 2\n",
                2,
                Some(2),
            ),
            ("a\n", JINJA, "a\nby a later task\n", "a\nother\n", 2, None),
            ("a\ntheirs\n", Target::Plain, "a\nb\n", "a\nours\n", 2, None),
            ("a\ntheirs\nb\n", Target::Plain, "a\nb\n", "a\nours\nb\n", 2, None),
        ] {
            let obstacle = patch(base, live, source, target).unwrap_err();
            assert_eq!(
                (obstacle.line, obstacle.made_by.map(|(line, _)| line)),
                (line, made_by),
                "{source:?}"
            );
        }
    }

    #[test]
    fn other_hosts_may_get_the_edit_and_no_more() {
        let edit = ("a\nb\n", "a\nB\nnew\n");
        for (before, after, beyond) in [
            ("x\nb\n", "x\nB\nnew\n", None),
            ("x\n", "x\nnew\n", None),
            ("b\n", "B\nnew\nnew\n", Some("new")),
            ("x\nb\n", "B\nnew\n", Some("x")),
        ] {
            assert_eq!(beyond_edit(edit, before, after), beyond);
        }
    }
}

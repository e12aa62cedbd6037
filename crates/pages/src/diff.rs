//! A file's versions, side by side.

use std::ops::Range;
use std::time::Duration;

use aplomb_api::{Content, Side};
use maud::{Markup, html};
use similar::{DiffOp, TextDiff};

use crate::parts::{Tone, counted};

const CONTEXT: usize = 3;
/// Past this, a diff is still right but may be longer than it need be.
const TIME_LIMIT: Duration = Duration::from_millis(50);

pub const APPLIED: &str = "Applied";
const LIVE: &str = "On the host";
pub const WANTED: &str = "Wanted";

struct Version<'a> {
    name: &'static str,
    lines: Vec<&'a str>,
    /// For each line of the first version, its place in this one.
    places: Vec<Option<usize>>,
    /// For each line of this one, whether the first has it.
    is_old: Vec<bool>,
}

/// A stretch of lines in each version.
#[derive(Debug, PartialEq)]
struct Chunk {
    is_same: bool,
    ranges: Vec<Range<usize>>,
}

impl<'a> Version<'a> {
    fn against(first: &'a str, name: &'static str, text: &'a str) -> Version<'a> {
        // Only a line feed ends a line, so that a carriage return shows as the difference that it is.
        let [before, lines] = [first, text].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let (mut places, mut is_old) = (vec![None; before.len()], vec![false; lines.len()]);
        for step in TextDiff::configure().timeout(TIME_LIMIT).diff_slices(&before, &lines).ops() {
            if let DiffOp::Equal { old_index, new_index, len } = *step {
                (0..len).for_each(|at| places[old_index + at] = Some(new_index + at));
                is_old[new_index..new_index + len].fill(true);
            }
        }
        Version { name, lines, places, is_old }
    }
}

/// Lines that every version has are the same. All between them is one change.
fn chunks(versions: &[Version]) -> Vec<Chunk> {
    let shared = (0..versions[0].lines.len())
        .filter_map(|line| versions.iter().map(|version| version.places[line]).collect::<Option<Vec<_>>>());
    let ends = versions.iter().map(|version| version.lines.len()).collect();
    let (mut all, mut reached) = (Vec::<Chunk>::new(), vec![0; versions.len()]);
    for (places, is_line) in shared.map(|places| (places, true)).chain([(ends, false)]) {
        if places != reached {
            let ranges = reached.iter().zip(&places).map(|(from, to)| *from..*to).collect();
            all.push(Chunk { is_same: false, ranges });
        }
        match all.last_mut().filter(|last| last.is_same) {
            _ if !is_line => {}
            Some(last) => last.ranges.iter_mut().for_each(|range| range.end += 1),
            None => all.push(Chunk { is_same: true, ranges: places.iter().map(|at| *at..at + 1).collect() }),
        }
        reached = places.iter().map(|at| at + 1).collect();
    }
    all
}

fn reason(why: &str) -> &str {
    match why {
        "secret" => "the file holds a secret",
        "binary" => "the file is binary",
        "too-large" => "the file is too large",
        other => other,
    }
}

fn text(side: &Option<Side>) -> Result<Option<&str>, &str> {
    match side {
        None => Ok(None),
        Some(Side::Text(text)) => Ok(Some(text)),
        Some(Side::Withheld { withheld }) => Err(reason(withheld)),
    }
}

pub fn three_way(content: &Content) -> Markup {
    let (applied, live, wanted) = match (text(&content.applied), text(&content.live), text(&content.wanted)) {
        (_, Err(why), _) | (_, _, Err(why)) => {
            return html! { p.note.idle { "The content is withheld: " (why) "." } };
        }
        (applied, Ok(live), Ok(wanted)) => (applied, live, wanted),
    };
    let sides =
        [(APPLIED, applied.unwrap_or(None)), (LIVE, live.or(Some(""))), (WANTED, wanted.or(Some("")))];
    let sides: Vec<(&str, &str)> = sides.into_iter().filter_map(|(name, text)| Some((name, text?))).collect();
    let versions: Vec<_> =
        sides.iter().map(|(name, text)| Version::against(sides[0].1, name, text)).collect();
    let all = chunks(&versions);
    html! {
        table.diff {
            thead { tr { @for version in &versions { th scope="col" { (version.name) } } } }
            tbody {
                @for (at, chunk) in all.iter().enumerate() {
                    @if chunk.is_same { (context(&versions, chunk, at > 0, at + 1 < all.len())) }
                    @else { (change(&versions, chunk)) }
                }
            }
        }
        @match applied {
            Err(why) => p.faint { "The applied version is withheld: " (why) "." },
            Ok(None) => p.faint { "The host has kept no applied version." },
            Ok(Some(_)) => {},
        }
        @if live.is_none() { p.faint { "The host has no such file." } }
        @if wanted.is_none() { p.faint { "The repository gives no such file." } }
    }
}

fn line(version: &Version, at: usize) -> Markup {
    let ended = version.lines[at].strip_suffix('\n');
    html! {
        span.number aria-hidden="true" { (at + 1) }
        code { (ended.unwrap_or(version.lines[at])) @if ended.is_none() { em { " no newline at the end" } } }
    }
}

fn context(versions: &[Version], chunk: &Chunk, follows_change: bool, precedes_change: bool) -> Markup {
    let length = chunk.ranges[0].len();
    let head = length.min(usize::from(follows_change) * CONTEXT);
    let tail = head.max(length.saturating_sub(usize::from(precedes_change) * CONTEXT));
    let row = |part: Range<usize>| {
        html! {
            @if !part.is_empty() {
                tr.same {
                    @for (version, range) in versions.iter().zip(&chunk.ranges) {
                        td { @for at in part.clone() { div { (line(version, range.start + at)) } } }
                    }
                }
            }
        }
    };
    html! {
        (row(0..head))
        @if tail > head { tr.gap { td colspan=(versions.len()) { (counted(tail - head, "unchanged line")) } } }
        (row(tail..length))
    }
}

fn change(versions: &[Version], chunk: &Chunk) -> Markup {
    let is_dropped = |at: usize| versions.iter().any(|version| version.places[at].is_none());
    html! {
        tr.change {
            @for (column, (version, range)) in versions.iter().zip(&chunk.ranges).enumerate() {
                td data-heading=(version.name) {
                    @for at in range.clone() {
                        @if column == 0 && is_dropped(at) { del.bad { (line(version, at)) } }
                        @else if version.is_old[at] { div { (line(version, at)) } }
                        @else { ins.(if version.name == LIVE { Tone::Warn } else { Tone::Good }) { (line(version, at)) } }
                    }
                    @if range.is_empty() { div { em { "no line here" } } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_aligned_on_the_lines_that_all_have() {
        for (texts, expected) in [
            (["abc", "aXc", "abc"], "a|a|a b|X|b* c|c|c"),
            (["abc", "aXc", "abcY"], "a|a|a b|X|b* c|c|c ||Y*"),
            (["abc", "aXc", "aYZc"], "a|a|a b|X|YZ* c|c|c"),
            (["abc", "", "bc"], "abc||bc*"),
            (["ab", "ab", "ab"], "ab|ab|ab"),
            (["", "", ""], ""),
        ] {
            let texts = texts.map(|text| text.chars().flat_map(|line| [line, '\n']).collect::<String>());
            let versions = texts.each_ref().map(|text| Version::against(&texts[0], "", text));
            let show = |chunk: Chunk| {
                let cells =
                    versions.iter().zip(chunk.ranges).map(|(version, range)| version.lines[range].concat());
                Vec::from_iter(cells).join("|").replace('\n', "") + if chunk.is_same { "" } else { "*" }
            };
            assert_eq!(Vec::from_iter(chunks(&versions).into_iter().map(show)).join(" "), expected);
        }
    }

    #[test]
    fn what_is_not_shown_is_said() {
        let (text, long) = (|text: &str| Some(Side::Text(text.into())), "a\n".repeat(10));
        let withheld = |why| Some(Side::withheld(why));
        for ([applied, live, wanted], says) in [
            ([text("hidden"), withheld("secret"), text("hidden")], "withheld: the file holds a secret"),
            ([withheld("binary"), text("a"), text("b")], "applied version is withheld: the file is binary"),
            ([None, text("a"), text("b")], "kept no applied version"),
            ([text("a"), None, text("a")], "The host has no such file"),
            ([text("a\n"), text("a"), text("a\n")], "no newline at the end"),
            ([text(&long), text(&format!("{long}b\n")), text(&long)], "7 unchanged lines"),
        ] {
            let shown = three_way(&Content { applied, live, wanted }).0;
            assert!(shown.contains(says) && !shown.contains("hidden<"), "{shown}");
        }
    }
}

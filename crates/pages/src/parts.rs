//! The small pieces that views share.

use aplomb_api::Verdict;
use jiff::Timestamp;
use maud::{Markup, Render, html};

/// How many names a list shows before it folds.
const NAMES: usize = 6;

/// The colour of a state. Its word always goes with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Warn,
    Bad,
    Busy,
    Idle,
}

impl Render for Tone {
    fn render_to(&self, page: &mut String) {
        page.push_str(match self {
            Tone::Good => "good",
            Tone::Warn => "warn",
            Tone::Bad => "bad",
            Tone::Busy => "busy",
            Tone::Idle => "idle",
        });
    }
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Tone {
        match verdict {
            Verdict::Agrees => Tone::Good,
            Verdict::Unknown => Tone::Warn,
            Verdict::Drift => Tone::Bad,
        }
    }
}

pub const WORST_FIRST: [Verdict; 3] = [Verdict::Drift, Verdict::Unknown, Verdict::Agrees];

pub fn sign(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Agrees => "=",
        Verdict::Unknown => "?",
        Verdict::Drift => "≠",
    }
}

pub fn mark(verdict: Verdict) -> Markup {
    html! { i.mark role="img" aria-label=(verdict.as_str()) { (sign(verdict)) } }
}

pub fn badge(tone: Tone, word: &str) -> Markup {
    html! { span.badge.(tone) { (word.replace('-', " ")) } }
}

pub fn verdict_badge(verdict: Verdict) -> Markup {
    html! { span.badge.(Tone::from(verdict)) { span aria-hidden="true" { (sign(verdict)) } (verdict.as_str()) } }
}

/// Shares of a whole. The figures must be given in words beside it.
pub fn bar(shares: impl IntoIterator<Item = (Tone, usize)>) -> Markup {
    let shares: Vec<_> = shares.into_iter().filter(|(_, count)| *count > 0).collect();
    // One host among thousands still shows.
    let least = shares.iter().map(|(_, count)| count).sum::<usize>() / 50;
    let mut end = 0;
    let spans = shares.into_iter().map(|(tone, count)| {
        end += count.max(least);
        (tone, end - count.max(least), count.max(least))
    });
    let spans: Vec<_> = spans.collect();
    html! {
        svg.bar viewBox={ "0 0 " (end.max(1)) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for (tone, start, width) in spans { rect.(tone) x=(start) width=(width) height="1" {} }
        }
    }
}

/// `12,345`.
pub fn number(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn span(from: Timestamp, to: Timestamp) -> String {
    aplomb_pytext::short_age(to.as_second() - from.as_second())
}

pub fn moment(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// `5m ago` or `in 3h`.
pub fn ago(time: Timestamp, now: Timestamp) -> Markup {
    html! {
        time datetime=(format!("{time:.0}")) title=(moment(time)) {
            @if time.as_second() > now.as_second() { "in " (span(now, time)) } @else { (span(time, now)) " ago" }
        }
    }
}

/// A commit or a digest.
pub fn short(id: &str) -> Markup {
    html! { code title=(id) { (format!("{id:.12}")) } }
}

pub fn names(all: &[&str]) -> Markup {
    html! {
        @if all.len() <= NAMES { (all.join(", ")) } @else {
            details {
                summary { (all[..NAMES].join(", ")) " and " (number(all.len() - NAMES)) " more" }
                (all[NAMES..].join(", "))
            }
        }
    }
}

/// A sentence of Aplomb's, which quotes code in backticks.
pub fn prose(text: &str) -> Markup {
    let is_balanced = text.matches('`').count().is_multiple_of(2) && !text.contains("``");
    html! {
        @if is_balanced {
            @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } }
        } @else { (text) }
    }
}

pub fn title(heading: impl Render, below: impl Render, beside: Markup) -> Markup {
    html! { div.title { div { h1.row { (heading) } p { (below) } } div.row { (beside) } } }
}

pub fn fact(name: &str, value: impl Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// In place of a list that has nothing, with the command that would fill it.
pub fn empty(heading: &str, advice: &str, command: &str) -> Markup {
    html! { section.card.empty { h2 { (heading) } p { (prose(advice)) } @if !command.is_empty() { pre { (command) } } } }
}

pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    html! {
        table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody {
                @for row in rows {
                    tr { @for (heading, cell) in headings.iter().zip(row) { td data-heading=(heading) { (cell) } } }
                }
            }
        }
    }
}

/// For a list of `total` that shows `size` at a time. `link` takes the place to begin at.
pub fn pager(from: usize, size: usize, total: usize, link: impl Fn(&str) -> String) -> Markup {
    let to = from.saturating_add(size).min(total);
    html! {
        @if total > size || from > 0 {
            nav.row aria-label="Pages" {
                @if from > 0 { a.button href=(link(&from.min(total).saturating_sub(size).to_string())) { "Previous" } }
                @if to < total { a.button href=(link(&to.to_string())) { "Next" } }
                @if from < to { span.faint { (number(from + 1)) " to " (number(to)) " of " (number(total)) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_parted() {
        assert_eq!([0, 999, 1000, 12_003_456].map(number), ["0", "999", "1,000", "12,003,456"]);
    }

    #[test]
    fn only_paired_backticks_make_code() {
        for (text, expected) in
            [("run `a <b>`.", "run <code>a &lt;b&gt;</code>."), ("a ` b", "a ` b"), ("``", "``")]
        {
            assert_eq!(prose(text).0, expected);
        }
    }
}

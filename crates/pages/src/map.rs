//! Hosts and stacks as tiles.

use std::cmp::Reverse;

use aplomb_api::{Counts, Standing, SubjectKind, Verdict};
use jiff::Timestamp;
use maud::{Markup, PreEscaped, html};

use crate::links;
use crate::parts::{Tone, WORST_FIRST, bar, counted, mark, number, sign, span};

/// The most that one page draws with their names.
pub const TILES: usize = 600;

/// The worst first, and then by name, with `web-2` before `web-10`.
pub fn rank(verdict: Verdict, kind: SubjectKind, name: &str) -> impl Ord {
    let (stem, rest) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
    (Reverse(verdict), kind, stem, rest.bytes().take_while(u8::is_ascii_digit).count(), rest)
}

pub fn sort(members: &mut [&Standing]) {
    members.sort_by_cached_key(|member| rank(member.verdict, member.kind, &member.name));
}

pub fn counts(members: &[&Standing]) -> Counts {
    Counts::of(members.iter().copied())
}

/// A bar, and its figures.
pub fn tally(counts: Counts) -> Markup {
    let shares = WORST_FIRST.map(|verdict| (verdict, counts.with(verdict) as usize));
    html! {
        (bar(shares.map(|(verdict, count)| (verdict.into(), count))))
        p.faint { (in_words(counts)) }
    }
}

fn in_words(counts: Counts) -> String {
    let present = WORST_FIRST.into_iter().filter(|verdict| counts.with(*verdict) > 0);
    let words = present.map(|verdict| match (verdict, counts.with(verdict) as usize) {
        (Verdict::Agrees, count @ 2..) => format!("{} agree", number(count)),
        (verdict, count) => format!("{} {}", number(count), verdict.as_str()),
    });
    words.collect::<Vec<_>>().join(" · ")
}

/// The three figures at the head of a page. Each may lead to its own hosts.
pub fn totals(counts: Counts, link: impl Fn(Verdict) -> Option<(String, bool)>) -> Markup {
    let note = |verdict| match verdict {
        Verdict::Drift => "Known to differ".to_owned(),
        Verdict::Unknown if counts.silent > 0 => {
            format!("Not fully compared; {} silent", number(counts.silent as usize))
        }
        Verdict::Unknown => "Not fully compared".to_owned(),
        Verdict::Agrees => "Compared, and the same".to_owned(),
    };
    html! {
        ul.totals {
            @for verdict in WORST_FIRST {
                @let (count, link) = (counts.with(verdict) as usize, link(verdict));
                li.(if count == 0 { Tone::Idle } else { verdict.into() }) {
                    a.card href=[link.as_ref().map(|it| &it.0)] aria-current=[link.as_ref().filter(|it| it.1).map(|_| "true")] {
                        strong { (number(count)) }
                        b { span aria-hidden="true" { (sign(verdict)) " " } (verdict.as_str()) }
                        span.faint { (note(verdict)) }
                    }
                }
            }
        }
    }
}

pub fn tile(verdict: Verdict, name: &str, link: Option<String>, age: &str, notes: &[String]) -> Markup {
    html! {
        li.(Tone::from(verdict)) {
            a href=[link] {
                (mark(verdict)) b { (name) } span { (age) }
                @if !notes.is_empty() { small { (notes.join(" · ")) } }
            }
        }
    }
}

fn of_standing(standing: &Standing, now: Timestamp) -> Markup {
    let Standing { tenant, kind, name, verdict, since, reported, silent, findings, held, .. } = standing;
    let notes = [
        (*kind != SubjectKind::Host).then(|| kind.as_str().to_owned()),
        reported.is_none().then(|| "never reported".to_owned()),
        (*silent && reported.is_some()).then(|| "silent".to_owned()),
        (*findings > 0 && !silent && reported.is_some()).then(|| counted(*findings as usize, "finding")),
        (*verdict != Verdict::Agrees).then(|| format!("for {}", span(*since, now))),
        held.then(|| "held".to_owned()),
    ];
    let age = reported.map(|time| span(time, now)).unwrap_or_default();
    tile(
        *verdict,
        name,
        Some(links::subject(tenant, *kind, name)),
        &age,
        &Vec::from_iter(notes.into_iter().flatten()),
    )
}

/// `members` are sorted.
pub fn tiles(members: &[&Standing], now: Timestamp) -> Markup {
    let (troubled, calm) = members.split_at(members.partition_point(|it| it.verdict != Verdict::Agrees));
    html! {
        @for part in [troubled, calm].into_iter().filter(|part| !part.is_empty()) {
            ul.tiles { @for member in part { (of_standing(member, now)) } }
        }
    }
}

/// Those that there is no room to name, with one dot for each `scale` of them.
pub fn crowd(members: &[&Standing], scale: usize, link: &str, now: Timestamp) -> Markup {
    let (counts, oldest) = (counts(members), members.iter().filter_map(|member| member.reported).min());
    html! {
        a.crowd href=(link) {
            span.dots aria-hidden="true" {
                @for verdict in WORST_FIRST {
                    span.(Tone::from(verdict)) { (PreEscaped("<i></i>".repeat((counts.with(verdict) as usize).div_ceil(scale)))) }
                }
            }
            span {
                "List these: " (in_words(counts))
                @if let Some(oldest) = oldest { " · reported within " (span(oldest, now)) }
                @if scale > 1 { " · a dot is " (scale) }
            }
        }
    }
}

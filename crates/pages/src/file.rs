//! A verdict as one file, which needs no server and runs nothing.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use aplomb_api::{Counts, Report, Subject, SubjectKind, Verdict};
use maud::{Markup, PreEscaped, html};

use crate::assets::STYLE;
use crate::finding::finding;
use crate::frame::{brand, document};
use crate::map;
use crate::parts::{counted, moment, names, number, prose, table, title, verdict_badge};

const UNFOLDED: usize = 60;
const LEFT_OUT: &str = "The content differs. `--diff` puts it in this file.";

pub struct ReportFile<'a> {
    pub report: &'a Report,
    /// What was found, in a few words.
    pub headline: &'a str,
    /// Sentences on how much was compared.
    pub extent: &'a str,
    /// Each guard's status, name, hosts, and what it examined.
    pub guards: Vec<[String; 4]>,
}

/// One finding, and all that have it.
struct Entry<'a> {
    verdict: Verdict,
    markup: Markup,
    places: Vec<&'a str>,
}

impl ReportFile<'_> {
    pub fn page(&self) -> String {
        let (Report { project, time, subjects, .. }, verdict) = (self.report, self.report.verdict());
        let is_shown =
            |it: &&Subject| !it.idle && (it.kind != SubjectKind::Project || !it.findings.is_empty());
        let mut subjects = Vec::from_iter(subjects.iter().filter(is_shown));
        subjects.sort_by_key(|subject| map::rank(subject.verdict, subject.kind, &subject.name));
        let (entries, firsts) = entries(&subjects);
        let mut order = Vec::from_iter(entries.iter().enumerate());
        order.sort_by_key(|(_, entry)| Reverse(entry.verdict));
        let count = |verdict| subjects.iter().filter(|subject| subject.verdict == verdict).count() as u64;
        let [agrees, unknown, drift] = Verdict::ALL.map(count);
        let counts = Counts { agrees, unknown, drift, silent: 0 };
        let content = html! {
            (title(html! { (project) (verdict_badge(verdict)) }, prose(self.extent), html! { b { (self.headline) } }))
            (map::totals(counts, |_| None))
            div.map {
                section {
                    header { h2 { "Hosts and stacks" } (map::tally(counts)) }
                    div { (tiles(&subjects, &firsts)) }
                }
            }
            @for alike in order.chunk_by(|a, b| a.1.places == b.1.places) {
                section.card {
                    b { (names(&alike[0].1.places)) }
                    @for (at, entry) in alike { article.finding id={ "finding-" (at) } { (entry.markup) } }
                }
            }
            @if !self.guards.is_empty() {
                @let rows = self.guards.iter().map(|row| row.each_ref().map(|cell| html! { (cell) }));
                section.card { h2 { "Guards" } (table(["Status", "Guard", "Hosts", "Examined"], rows)) }
            }
        };
        standing_alone(&format!("{project}: {}", verdict.as_str()), &moment(*time), content)
    }
}

/// Alike findings as one, and for each subject the place of its first.
fn entries<'a>(subjects: &[&'a Subject]) -> (Vec<Entry<'a>>, Vec<Option<usize>>) {
    let (mut entries, mut known, mut firsts) = (Vec::new(), HashMap::new(), Vec::new());
    for subject in subjects {
        let mut first = None;
        for one in &subject.findings {
            let at = *known.entry(finding(one, LEFT_OUT).0).or_insert_with_key(|drawn| {
                entries.push(Entry {
                    verdict: one.counts_as,
                    markup: PreEscaped(drawn.clone()),
                    places: Vec::new(),
                });
                entries.len() - 1
            });
            entries[at].places.push(&subject.name);
            first.get_or_insert(at);
        }
        firsts.push(first);
    }
    (entries, firsts)
}

/// Many that agree are folded, so that the findings stay in sight.
fn tiles(subjects: &[&Subject], firsts: &[Option<usize>]) -> Markup {
    let list =
        |part: Range<usize>| html! { ul.tiles { @for at in part { (tile(subjects[at], firsts[at])) } } };
    let (troubled, all) = (subjects.partition_point(|it| it.verdict != Verdict::Agrees), subjects.len());
    html! {
        @if troubled > 0 { (list(0..troubled)) }
        @if troubled < all {
            @if all - troubled <= UNFOLDED { (list(troubled..all)) }
            @else { details { summary { (number(all - troubled)) " agree" } (list(troubled..all)) } }
        }
    }
}

fn tile(Subject { kind, name, verdict, findings, .. }: &Subject, first: Option<usize>) -> Markup {
    let notes = [
        (*kind != SubjectKind::Host).then(|| kind.as_str().to_owned()),
        first.map(|_| counted(findings.len(), "finding")),
    ];
    let link = first.map(|at| format!("#finding-{at}"));
    map::tile(*verdict, name, link, "", &Vec::from_iter(notes.into_iter().flatten()))
}

pub fn file_without_verdict(message: &str) -> String {
    let content =
        html! { h1 { "No verdict" } p.note.bad.detail { "The run did not finish: " (prose(message)) } };
    standing_alone("No verdict", "", content)
}

fn standing_alone(heading: &str, time: &str, content: Markup) -> String {
    let head = html! {
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
        style { (PreEscaped(STYLE.text)) }
    };
    let body = html! { header.top { span.brand { (brand()) } p.account { (time) } } main { (content) } };
    document(heading, head, body)
}

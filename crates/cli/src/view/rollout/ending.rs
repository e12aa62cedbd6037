//! How a rollout ended, for a person.

use aplomb_fleet::rollout::{Alarm, Ending, Fate, Outage, Restoration, Retreat};
use aplomb_protocol::ledger::Handled;
use aplomb_protocol::switch::Report;
use indexmap::IndexMap;

use super::{Row, seconds, waves_and_hosts, write_alarms};
use crate::view::page::counted;
use crate::view::tally::{self, briefly};
use crate::view::{Page, Tone};

pub fn write(page: &mut Page, rows: &[Row], ending: &Ending, was_asked: bool) {
    ending.retreat.iter().for_each(|retreat| write_retreat(page, retreat));
    write_outages(page, &ending.outages);
    let Some(retreat) = &ending.retreat else {
        let extent =
            if rows.is_empty() { "no host needed a change".to_owned() } else { waves_and_hosts(rows) };
        page.put(Tone::Good, "landed").line(Tone::Plain, format_args!(": {extent}."));
        return;
    };
    // A host that other hosts' tasks also wrote to is restored in two parts.
    let mut is_whole = IndexMap::new();
    for one in &retreat.restorations {
        *is_whole.entry(&one.host).or_insert(true) &= one.is_whole(retreat.has_revert);
    }
    let whole = is_whole.values().filter(|is_whole| **is_whole).count();
    let (tone, word) = match (ending.fate(), was_asked) {
        (Fate::NotRestored, true) => (Tone::Bad, "not restored"),
        (Fate::NotRestored, false) => (Tone::Bad, "halted and not restored"),
        (_, true) => (Tone::Good, "restored"),
        (_, false) => (Tone::Changed, "halted and restored"),
    };
    let gates = match () {
        () if !retreat.still_red.is_empty() => "not all is green",
        () if ending.outages.iter().all(|outage| outage.is_over) => "the gates are green",
        () => "what was expected to be red still is",
    };
    let untouched = rows.iter().skip(retreat.waves).map(|row| row.hosts.len()).sum::<usize>();
    let untouched = if untouched > 0 {
        format!("; {} never got the change", counted(untouched, "host"))
    } else {
        String::new()
    };
    let hosts = counted(is_whole.len(), "host");
    page.put(tone, word)
        .line(Tone::Plain, format_args!(": {whole} of {hosts} restored in full, and {gates}{untouched}."));
}

fn write_retreat(page: &mut Page, retreat: &Retreat) {
    let list = |part: fn(&Report) -> &Vec<Handled>| {
        retreat
            .restorations
            .iter()
            .flat_map(move |one| part(&one.report).iter().map(move |item| (&one.host, item)))
    };
    let lasting = if retreat.has_revert { "Left to `rollout.revert`" } else { "Cannot be taken back" };
    tally::section(page, Tone::Changed, "Restored", list(|report| &report.restored));
    tally::section(page, Tone::Changed, "Run again", list(|report| &report.ran));
    tally::section(page, Tone::Bad, "Not restored", list(|report| &report.spared));
    tally::section(page, Tone::Warning, lasting, list(|report| &report.irreversible));
    let lost = |one: &Restoration| Some(Alarm::new("the undo", Some(&one.host), one.fault.as_ref()?));
    write_alarms(page, "Not known", &retreat.restorations.iter().filter_map(lost).collect::<Vec<_>>());
    write_alarms(page, "Still red", &retreat.still_red);
    match retreat.failover.as_deref() {
        Some([]) => _ = page.line(Tone::Plain, "`on_failure` ran."),
        failed => write_alarms(page, "`on_failure` failed", failed.unwrap_or_default()),
    }
    let healed: Vec<&String> =
        retreat.restorations.iter().filter(|one| one.by_itself).map(|one| &one.host).collect();
    if !healed.is_empty() {
        page.line(Tone::Plain, format_args!("The dead-man switch fired on {}.", briefly(healed)));
    }
    if !retreat.drained.is_empty() {
        page.line(
            Tone::Warning,
            format_args!(
                "Still drained, since `after_wave` did not return them: {}.",
                briefly(&retreat.drained)
            ),
        );
    }
}

fn write_outages(page: &mut Page, outages: &[Outage]) {
    let mut by_gate = IndexMap::<&String, Vec<&Outage>>::new();
    outages.iter().for_each(|outage| by_gate.entry(&outage.gate).or_default().push(outage));
    for (position, (gate, outages)) in by_gate.into_iter().enumerate() {
        if position == 0 {
            page.line(Tone::Heading, "Outages");
        }
        let hosts: indexmap::IndexSet<&String> = outages.iter().flat_map(|outage| &outage.host).collect();
        let longest = seconds(outages.iter().map(|outage| outage.length).max().unwrap_or_default());
        page.indent(2).put(Tone::Warning, gate);
        if !hosts.is_empty() {
            page.put(Tone::Plain, format_args!(" on {}", briefly(hosts)));
        }
        let times =
            if outages.len() > 1 { format!("{} times, at most", outages.len()) } else { "for".to_owned() };
        let open = if outages.iter().all(|outage| outage.is_over) { "" } else { ", and still is" };
        page.line(Tone::Plain, format_args!(": was red {times} {longest}{open}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_was_restored_in_parts_counts_once() {
        let parts = [("a", None), ("b", None), ("a", None), ("b", Some("lost".to_owned()))];
        let part = |(host, fault): (&str, _)| Restoration { host: host.into(), fault, ..Default::default() };
        let retreat = Retreat { restorations: parts.map(part).into(), ..Retreat::default() };
        let mut page = Page::new(false);
        write(&mut page, &[], &Ending { retreat: Some(retreat), ..Ending::default() }, true);
        assert!(page.as_str().contains(": 1 of 2 hosts restored in full"), "{}", page.as_str());
    }
}

//! The counts at the end of a run, and the verdict of a dry run.

use aplomb_engine::{Stats, Summary};
use aplomb_fleet::Verdict;
use aplomb_template::Text;
use indexmap::IndexMap;
use unicode_width::UnicodeWidthStr;

use super::page::counted;
use super::verdict::tone_of;
use super::{Page, Tone, hosts};

const NAME_COLUMNS: usize = 26;
/// Of one of Ansible's lines.
const FULL_COLUMNS: usize = 105;
/// With more hosts than this, those with the same counts share a line on a terminal.
const MAX_SEPARATE_HOSTS: usize = 20;
/// The counts that are shown even if they are zero for every host.
const ESSENTIAL_COUNTS: usize = 4;

pub fn counts(stats: &Stats) -> [(&'static str, u32, Tone); 7] {
    [
        ("ok", stats.ok, Tone::Good),
        ("changed", stats.changed, Tone::Changed),
        ("unreachable", stats.unreachable, Tone::Unreachable),
        ("failed", stats.failed, Tone::Bad),
        ("skipped", stats.skipped, Tone::Aside),
        ("rescued", stats.rescued, Tone::Good),
        ("ignored", stats.ignored, Tone::Warning),
    ]
}

fn is_lost(stats: &Stats) -> bool {
    stats.failed + stats.unreachable > 0
}

/// `widths` are those of the numbers. A count whose width is 0 is left out.
fn write_line(page: &mut Page, name: &str, padding: usize, stats: &Stats, widths: [usize; 7]) {
    let tone = match stats.changed {
        _ if is_lost(stats) => Tone::Bad,
        0 => Tone::Good,
        _ => Tone::Changed,
    };
    page.put(tone, name).indent(padding).put(Tone::Plain, " :");
    for ((name, count, tone), width) in counts(stats).into_iter().zip(widths).filter(|(_, width)| *width > 0)
    {
        page.indent(1)
            .put(if count == 0 { Tone::Plain } else { tone }, format_args!("{name}={count:<width$}"));
    }
    page.end();
}

/// Ansible's lines, byte for byte.
pub fn write_lines(page: &mut Page, summary: &Summary) {
    for (host, stats) in &summary.stats {
        write_line(page, host, NAME_COLUMNS.saturating_sub(host.chars().count()), stats, [4; 7]);
    }
}

pub fn write_bridged(page: &mut Page, summary: &Summary) {
    if !summary.bridged.is_empty() {
        page.line(Tone::Faint, format_args!("Ran in Python: {}", summary.bridged.join(", ")));
    }
}

/// Ansible's lines where they fit the screen, and otherwise fewer and narrower ones.
pub fn write_fitted(page: &mut Page, summary: &Summary, columns: usize) {
    let merges = summary.stats.len() > MAX_SEPARATE_HOSTS;
    if !merges && columns >= FULL_COLUMNS {
        return write_lines(page, summary);
    }
    let mut rows: IndexMap<_, Vec<Text>> = IndexMap::new();
    for (host, stats) in &summary.stats {
        rows.entry((*stats, Some(host).filter(|_| !merges))).or_default().push(host.clone());
    }
    rows.sort_by_cached_key(|(stats, _), _| merges && is_lost(stats));
    let widths: [usize; 7] =
        std::array::from_fn(|at| match rows.keys().map(|(stats, _)| counts(stats)[at].1).max() {
            Some(0) if at >= ESSENTIAL_COUNTS => 0,
            most => most.unwrap_or(0).to_string().len(),
        });
    let shown = counts(&Stats::default()).into_iter().zip(widths).filter(|(_, width)| *width > 0);
    let taken: usize = shown.map(|((name, ..), width)| " =".len() + name.len() + width).sum();
    let room = columns.saturating_sub(taken + " :".len());
    let name = |hosts: &Vec<Text>| match &hosts::in_full(hosts, room)[..] {
        [all] => (all.clone(), true),
        _ => (counted(hosts.len(), "host"), false),
    };
    let names: Vec<(String, bool)> = rows.values().map(name).collect();
    let widest = names.iter().map(|(name, _)| name.width()).max().unwrap_or(0).min(room);
    for (((stats, _), hosts), (name, names_all)) in rows.iter().zip(&names) {
        write_line(page, name, widest.saturating_sub(name.width()), stats, widths);
        // Whoever must repair the lost hosts needs every name.
        if is_lost(stats) && !names_all {
            page.block(2, Tone::Bad, &hosts::in_full(hosts, columns.saturating_sub(2)).join("\n"));
        }
    }
}

/// It says that nothing would change only if everything was compared.
pub fn verdict(summary: &Summary, stopped: bool) -> (Tone, String) {
    let total = |count: fn(&Stats) -> u32| {
        summary.stats.iter().map(|(_, stats)| count(stats) as usize).sum::<usize>()
    };
    let changing = total(|stats| u32::from(stats.changed > 0));
    let unknown =
        [(summary.not_compared as usize, "task"), (total(|stats| u32::from(is_lost(stats))), "host")];
    let unknown: Vec<_> =
        unknown.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count, noun)).collect();
    let ignored = total(|stats| stats.ignored);
    let doubts = [
        (!unknown.is_empty()).then(|| format!("; {} could not be compared", unknown.join(" and "))),
        (ignored > 0).then(|| format!("; {} ignored", counted(ignored, "failure"))),
        stopped.then(|| "; the run stopped early".to_owned()),
    ];
    let doubts: String = doubts.into_iter().flatten().collect();
    let (verdict, finding) = match total(|stats| stats.changed) {
        0 if summary.any_differs => (Verdict::Drift, "a change is hidden by `changed_when`".into()),
        0 if !summary.any_compared => (Verdict::Unknown, "nothing was compared".into()),
        0 if doubts.is_empty() => (Verdict::Agrees, "nothing would change".into()),
        0 => (Verdict::Unknown, "no change found".into()),
        changes => (
            Verdict::Drift,
            format!("{} would change {}", counted(changes, "task"), counted(changing, "host")),
        ),
    };
    (tone_of(verdict), format!("Check: {}: {finding}{doubts}", verdict.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(stats: impl IntoIterator<Item = Stats>, not_compared: u32) -> Summary {
        let stats = stats.into_iter().zip(1..).map(|(stats, number)| (format!("w{number}").into(), stats));
        let stats: Vec<(Text, Stats)> = stats.collect();
        Summary { any_compared: stats[0].1.ok > 0, stats, not_compared, ..Summary::default() }
    }

    fn stats(ok: u32, changed: u32, failed: u32) -> Stats {
        Stats { ok, changed, failed, ..Stats::default() }
    }

    #[test]
    fn coloured_lines_are_those_of_ansible() {
        let mut page = Page::new(true);
        write_lines(&mut page, &summary([Stats { skipped: 3, ignored: 4, ..stats(12, 3, 0) }], 0));
        let expected = "\x1b[0;33mw1\x1b[0m                         : \x1b[0;32mok=12  \x1b[0m \x1b[0;33mchanged=3   \x1b[0m \
                        unreachable=0    failed=0    \x1b[0;36mskipped=3   \x1b[0m rescued=0    \x1b[1;35mignored=4   \x1b[0m\n";
        assert_eq!(page.as_str(), expected);
    }

    #[test]
    fn many_hosts_share_lines() {
        let mut page = Page::default();
        let all = (1..=1000).map(|number| if number == 1 { stats(2, 0, 1) } else { stats(12, 3, 0) });
        write_fitted(&mut page, &summary(all, 0), 80);
        let expected = "w[2-1000] : ok=12 changed=3 unreachable=0 failed=0\n\
                        w1        : ok=2  changed=0 unreachable=0 failed=1\n";
        assert_eq!(page.as_str(), expected);
    }

    #[test]
    fn the_verdict_is_green_only_if_everything_was_compared() {
        let ignoring = Stats { ignored: 1, ..stats(1, 0, 0) };
        for (all, not_compared, stopped, expected) in [
            (vec![stats(3, 0, 0)], 0, false, "agrees: nothing would change"),
            (
                vec![stats(3, 2, 0), stats(3, 1, 0), stats(3, 0, 0)],
                0,
                false,
                "drift: 3 tasks would change 2 hosts",
            ),
            (
                vec![stats(3, 1, 0)],
                2,
                false,
                "drift: 1 task would change 1 host; 2 tasks could not be compared",
            ),
            (
                vec![stats(3, 0, 1)],
                1,
                false,
                "unknown: no change found; 1 task and 1 host could not be compared",
            ),
            (vec![ignoring], 0, false, "unknown: no change found; 1 failure ignored"),
            (vec![stats(3, 0, 0)], 0, true, "unknown: no change found; the run stopped early"),
            (vec![stats(0, 0, 0)], 0, false, "unknown: nothing was compared"),
        ] {
            assert_eq!(verdict(&summary(all, not_compared), stopped).1, format!("Check: {expected}"));
        }
    }
}

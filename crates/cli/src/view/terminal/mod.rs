//! The view for a person: what changed or failed stays, and the rest folds away.

mod detail;
mod merge;
mod progress;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aplomb_engine::{Event, Heading, Report, Status};
use aplomb_template::{Origin, Text, Value};
use indexmap::{IndexMap, IndexSet};
use unicode_width::UnicodeWidthStr;

use self::detail::{Detail, RESULT_INDENT};
use self::merge::Merger;
use self::progress::Progress;
use super::adhoc::AdHoc;
use super::page::counted;
use super::plain::{Explainer, write_output};
use super::{Ending, Page, Renderer, Tone, Wishes, console, diagnostic, has_failed, hosts, recap};

/// A result waits for other hosts that may have the same, until there is a lull or it has waited long enough.
const LULL: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(8);
/// Hosts are named in the progress line after this long, if there are not too many to sort at every tick.
const NOTABLE_WAIT: Duration = Duration::from_millis(500);
const MAX_AWAITED: usize = 2000;

struct Task {
    heading: Arc<Heading>,
    since: Instant,
    started: usize,
    done: usize,
    /// On some host it was not skipped.
    ran: bool,
    shown: bool,
    results: Merger,
    /// The tries that are left, for the hosts whose retry is still to be shown.
    retries: HashMap<Text, u32>,
    retried: HashSet<Text>,
}

pub struct Terminal {
    wishes: Wishes,
    /// Results have the form of `aplomb run`, with no headings and no recap.
    ad_hoc: Option<AdHoc>,
    since: Instant,
    play: String,
    has_one_host: bool,
    /// Since the last moment when none ran. There are several only where each host goes at its own pace.
    tasks: IndexMap<(Option<Origin>, String), Task>,
    /// From the number of a running task to its place in `tasks`.
    running: HashMap<usize, usize>,
    /// The places of the task that was heard of last, and of the one whose heading came last.
    current: usize,
    announced: Option<usize>,
    awaited: IndexSet<Text>,
    /// When the first and the last of the results that are not shown yet came in.
    unshown: Option<(Instant, Instant)>,
    /// The tasks that were folded away since the last line.
    unchanged: usize,
    skipped: usize,
    explainer: Explainer,
}

impl Terminal {
    pub fn new(wishes: Wishes, ad_hoc: Option<AdHoc>) -> Terminal {
        Terminal {
            wishes,
            ad_hoc,
            since: Instant::now(),
            play: String::new(),
            has_one_host: false,
            tasks: IndexMap::new(),
            running: HashMap::new(),
            current: 0,
            announced: None,
            awaited: IndexSet::new(),
            unshown: None,
            unchanged: 0,
            skipped: 0,
            explainer: Explainer::default(),
        }
    }

    fn start_play(&mut self, page: &mut Page, name: &str, hosts: &[Text]) {
        self.has_one_host = hosts.len() == 1;
        if self.ad_hoc.is_some() {
            return;
        }
        self.write_folded(page);
        if !self.play.is_empty() {
            page.end();
        }
        name.trim().clone_into(&mut self.play);
        let title = format!("PLAY {}", self.play);
        let room = console::columns().saturating_sub(title.width() + "  on ".len());
        let hosts = match hosts::in_brief(hosts, room) {
            _ if hosts.is_empty() => "no hosts matched".into(),
            names if names.width() <= room => format!("on {names}"),
            _ => format!("on {}", counted(hosts.len(), "host")),
        };
        page.put(Tone::Heading, title).indent(2).line(Tone::Faint, hosts);
    }

    fn start_task(&mut self, heading: &Arc<Heading>, hosts: &[Text]) {
        let entry = self.tasks.entry((heading.origin.clone(), heading.name.clone()));
        self.current = entry.index();
        self.running.insert(heading.number, self.current);
        let task = entry.or_insert_with(|| Task {
            heading: heading.clone(),
            since: Instant::now(),
            started: 0,
            done: 0,
            ran: false,
            shown: false,
            results: Merger::default(),
            retries: HashMap::new(),
            retried: HashSet::new(),
        });
        task.started += hosts.len();
        self.awaited.extend(hosts.iter().cloned());
    }

    fn end_task(&mut self, page: &mut Page, heading: &Heading) {
        self.running.remove(&heading.number);
        match self.running.values().next() {
            None => self.end_all_tasks(page),
            Some(other) if self.tasks[self.current].done == self.tasks[self.current].started => {
                self.current = *other
            }
            Some(_) => {}
        }
    }

    fn end_all_tasks(&mut self, page: &mut Page) {
        self.write_waiting(page);
        for (_, task) in self.tasks.drain(..).filter(|(_, task)| !task.shown && task.done > 0) {
            *(if task.ran { &mut self.unchanged } else { &mut self.skipped }) += 1;
        }
        self.announced = None;
    }

    fn report(&mut self, page: &mut Page, report: &Report, is_item: bool) {
        let Some(&place) = self.running.get(&report.task.number) else { return };
        let (task, wishes) = (&mut self.tasks[place], &self.wishes);
        task.ran |= report.status != Status::Skipped;
        if !is_item {
            task.done += 1;
            self.awaited.swap_remove(&report.host);
        }
        let is_news = report.changed || report.is_message && !report.censored || has_failed(report);
        let is_wanted = is_news || wishes.verbose || task.retried.remove(&report.host);
        match &self.ad_hoc {
            Some(ad_hoc) => task.results.add(report, |report| ad_hoc.text(report)),
            None if is_wanted && !report.is_loop && wishes.include(report) => {
                task.results.add(report, |report| Value::from(detail::shown_values(report, wishes)).repr());
            }
            None => return,
        }
        self.schedule(page);
    }

    fn retry(&mut self, page: &mut Page, heading: &Heading, host: &Text, left: u32) {
        let Some(&place) = self.running.get(&heading.number) else { return };
        self.tasks[place].retries.insert(host.clone(), left);
        self.tasks[place].retried.insert(host.clone());
        self.schedule(page);
    }

    fn schedule(&mut self, page: &mut Page) {
        if self.has_one_host {
            return self.write_waiting(page);
        }
        let now = Instant::now();
        self.unshown.get_or_insert((now, now)).1 = now;
    }

    fn write_waiting(&mut self, page: &mut Page) {
        self.unshown = None;
        for place in 0..self.tasks.len() {
            let task = &mut self.tasks[place];
            if task.results.is_empty() && task.retries.is_empty() {
                continue;
            }
            let (retries, groups, columns) =
                (std::mem::take(&mut task.retries), task.results.take(), console::columns());
            self.announce(page, place, groups.iter().any(|group| has_failed(&group.report)));
            write_retries(page, retries, columns);
            for group in &groups {
                match &mut self.ad_hoc {
                    Some(ad_hoc) => {
                        ad_hoc.write(page, &hosts::in_full(&group.hosts, usize::MAX).concat(), &group.report)
                    }
                    None => Detail { wishes: &self.wishes, explainer: &mut self.explainer, columns }
                        .write(page, group),
                }
            }
        }
    }

    /// A task's heading, unless it is the last one on the page. Its place is worth a second line if it failed.
    fn announce(&mut self, page: &mut Page, place: usize, failed: bool) {
        if self.ad_hoc.is_some() || self.announced.replace(place) == Some(place) {
            return;
        }
        self.write_folded(page);
        let task = &mut self.tasks[place];
        task.shown = true;
        let (kind, name) =
            (if task.heading.is_handler { "HANDLER " } else { "TASK " }, task.heading.name.trim());
        page.put(Tone::Faint, kind).put(Tone::Heading, name);
        let fits = |origin: &String| kind.len() + name.width() + 2 + origin.width() <= console::columns();
        if let Some(origin) =
            task.heading.origin.as_ref().map(diagnostic::place).filter(|origin| failed || fits(origin))
        {
            page.indent(2).put(Tone::Faint, origin);
        }
        page.end();
    }

    fn write_folded(&mut self, page: &mut Page) {
        let line = match (std::mem::take(&mut self.unchanged), std::mem::take(&mut self.skipped)) {
            (0, 0) => return,
            (unchanged, 0) => format!("{} unchanged", counted(unchanged, "task")),
            (0, skipped) => format!("{} skipped", counted(skipped, "task")),
            (unchanged, skipped) => format!("{} unchanged, {skipped} skipped", counted(unchanged, "task")),
        };
        page.line(Tone::Faint, format_args!("... {line}"));
    }

    fn awaited(&self) -> Vec<Text> {
        self.awaited.iter().cloned().collect()
    }
}

fn write_retries(page: &mut Page, retries: HashMap<Text, u32>, columns: usize) {
    let mut by_count: BTreeMap<u32, Vec<Text>> = BTreeMap::new();
    retries.into_iter().for_each(|(host, left)| by_count.entry(left).or_default().push(host));
    for (left, hosts) in by_count.iter().rev() {
        let hosts = hosts::in_brief(hosts, columns / 2);
        page.indent(RESULT_INDENT).line(Tone::Faint, format_args!("retrying {hosts} ({left} left)"));
    }
}

impl Renderer for Terminal {
    fn event(&mut self, page: &mut Page, event: &Event) {
        match event {
            Event::PlayStart { name, hosts } => self.start_play(page, name, hosts),
            Event::TaskStart { task, hosts } => self.start_task(task, hosts),
            Event::TaskEnd { task } => self.end_task(page, task),
            Event::Item(report) => self.report(page, report, true),
            Event::Result(report) => self.report(page, report, false),
            Event::Retry { task, host, retries_left } => self.retry(page, task, host, *retries_left),
            Event::Output { task, host, text } => {
                if let Some(&place) = self.running.get(&task.number) {
                    self.announce(page, place, false);
                }
                write_output(page, if self.ad_hoc.is_some() { 0 } else { RESULT_INDENT }, host, text);
            }
            Event::Warning(_) => {}
        }
    }

    fn tick(&mut self, page: &mut Page, status: &mut Page) {
        if self.unshown.is_some_and(|(first, last)| first.elapsed() >= MAX_WAIT || last.elapsed() >= LULL) {
            self.write_waiting(page);
        }
        let Some((_, task)) = self.tasks.get_index(self.current) else { return };
        let names_hosts = task.since.elapsed() >= NOTABLE_WAIT && self.awaited.len() <= MAX_AWAITED;
        let progress = Progress {
            elapsed: self.since.elapsed(),
            play: &self.play,
            task: task.heading.name.trim(),
            done: task.done,
            started: task.started,
            awaited: &if names_hosts { self.awaited() } else { Vec::new() },
        };
        progress.write(status, console::columns());
    }

    fn finish(&mut self, page: &mut Page, ending: &Ending) {
        let columns = console::columns();
        if !self.running.is_empty() {
            self.write_waiting(page);
            self.announce(page, self.current, true);
            let hosts = hosts::in_brief(&self.awaited(), columns / 2);
            page.indent(RESULT_INDENT).put(Tone::Warning, "unfinished").indent(1).line(Tone::Plain, hosts);
        }
        if self.ad_hoc.is_some() {
            return;
        }
        self.write_folded(page);
        let seconds = self.since.elapsed().as_secs_f64();
        page.end()
            .put(Tone::Heading, "PLAY RECAP")
            .indent(2)
            .line(Tone::Faint, format_args!("{seconds:.2} s"));
        recap::write_fitted(page, ending.summary, columns);
        recap::write_bridged(page, ending.summary);
        if self.wishes.check {
            let (tone, verdict) = recap::verdict(ending.summary, ending.stopped);
            page.end().line(tone, verdict);
        }
    }
}

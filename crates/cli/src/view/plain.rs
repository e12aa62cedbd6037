//! One line for each result, in the shape that scripts written for Ansible expect.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use annotate_snippets::Level;
use aplomb_engine::{Event, Heading, Report, Status};
use aplomb_protocol::{DiffSide, Difference, Resource, ResourceKind};
use aplomb_template::{Dict, Error, Origin, Text, Value, dict};
use indexmap::IndexMap;
use unicode_width::UnicodeWidthStr;

use super::{Ending, Page, Renderer, Tone, Wishes, diagnostic, diff, recap, tone_of, values};

const BANNER_COLUMNS: usize = 80;
const SNIPPET_COLUMNS: usize = 140;

pub struct Plain {
    wishes: Wishes,
    /// The task whose banner came last.
    announced: Option<Arc<Heading>>,
    /// More than one only where each host goes at its own pace.
    running: usize,
    /// The hosts of each file or role, and item, that the task includes.
    included: IndexMap<(String, Option<String>), Vec<Text>>,
    explainer: Explainer,
}

impl Plain {
    pub fn new(wishes: Wishes) -> Plain {
        Plain {
            wishes,
            announced: None,
            running: 0,
            included: IndexMap::new(),
            explainer: Explainer::default(),
        }
    }

    fn announce(&mut self, page: &mut Page, task: &Arc<Heading>) {
        let is_same = |last: &Arc<Heading>| {
            Arc::ptr_eq(last, task) || (&last.origin, &last.name) == (&task.origin, &task.name)
        };
        if !self.announced.as_ref().is_some_and(is_same) {
            let kind = if task.is_handler { "RUNNING HANDLER" } else { "TASK" };
            write_banner(page, &format!("{kind} [{}]", task.name.trim()));
            self.announced = Some(task.clone());
        }
    }

    fn start(&mut self, page: &mut Page, task: &Arc<Heading>) {
        self.running += 1;
        if self.running == 1 {
            self.announced = None;
            // Otherwise the banner waits for a result that is shown.
            if self.wishes.ok_hosts && self.wishes.skipped_hosts {
                self.announce(page, task);
            }
        }
    }

    fn end(&mut self, page: &mut Page, task: &Arc<Heading>) {
        self.running -= 1;
        for ((source, label), hosts) in std::mem::take(&mut self.included) {
            self.announce(page, task);
            let hosts = hosts.iter().map(Text::as_str).collect::<Vec<_>>().join(", ");
            let item = label.map(|label| format!(" => (item={label})")).unwrap_or_default();
            page.line(Tone::Aside, format_args!("included: {source} for {hosts}{item}"));
        }
    }

    fn report(&mut self, page: &mut Page, report: &Report, is_item: bool) {
        if let Some(source) = report.included.clone().filter(|_| report.status == Status::Ok) {
            return self
                .included
                .entry((source, report.label.clone()))
                .or_default()
                .push(report.host.clone());
        }
        // A loop's items have said all there is to say.
        let is_told = report.is_loop && matches!(report.status, Status::Ok | Status::Failed);
        if !is_told && self.wishes.include(report) {
            self.announce(page, &report.task);
            self.explainer.explain(page, report);
            write_diffs(page, report);
            write_result(page, report, is_item, self.result_text(report));
        }
        if report.ignored && !is_item {
            page.line(Tone::Aside, "...ignoring");
        }
    }

    fn result_text(&self, report: &Report) -> Option<String> {
        let result = || values::result_of(report);
        match report.is_message && !report.censored {
            true => Some(values::indented(result())),
            false => self.wishes.include_values(report).then(|| values::one_line(result())),
        }
    }
}

impl Renderer for Plain {
    fn event(&mut self, page: &mut Page, event: &Event) {
        match event {
            Event::PlayStart { name, hosts } => {
                write_banner(page, &format!("PLAY [{}]", name.trim()));
                if hosts.is_empty() {
                    page.line(Tone::Aside, "skipping: no hosts matched");
                }
            }
            Event::TaskStart { task, .. } => self.start(page, task),
            Event::TaskEnd { task } => self.end(page, task),
            Event::Item(report) => self.report(page, report, true),
            Event::Result(report) => self.report(page, report, false),
            Event::Output { task, host, text } => {
                self.announce(page, task);
                write_output(page, 0, host, text);
            }
            Event::Retry { task, host, retries_left } => {
                self.announce(page, task);
                let name = &task.name;
                page.line(
                    Tone::Faint,
                    format_args!("FAILED - RETRYING: [{host}]: {name} ({retries_left} retries left)."),
                );
            }
            Event::Warning(_) => {}
        }
    }

    fn finish(&mut self, page: &mut Page, ending: &Ending) {
        write_banner(page, "PLAY RECAP");
        recap::write_lines(page, ending.summary);
        recap::write_bridged(page.end(), ending.summary);
        if self.wishes.check {
            let (tone, verdict) = recap::verdict(ending.summary, ending.stopped);
            page.line(tone, verdict);
        }
    }
}

fn write_banner(page: &mut Page, title: &str) {
    let stars = (BANNER_COLUMNS - 1).saturating_sub(title.width()).max(3);
    page.end().line(Tone::Plain, format_args!("{title} {:*<stars$}", ""));
}

/// `h1`, or `h1 -> delegate`.
struct Target<'a>(&'a Report);

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.delegate.as_ref().filter(|delegate| **delegate != self.0.host) {
            Some(delegate) => write!(f, "{} -> {delegate}", self.0.host),
            None => f.write_str(&self.0.host),
        }
    }
}

fn write_result(page: &mut Page, report: &Report, is_item: bool, result: Option<String>) {
    let (tone, target) = (tone_of(report), Target(report));
    let word = if report.changed { "changed" } else { "ok" };
    let item = is_item.then(|| report.label.as_deref().unwrap_or("(censored due to no_log)"));
    let mut lines = result.iter().flat_map(|result| result.lines());
    let (arrow, first) = lines.next().map_or(("", ""), |first| (" => ", first));
    let mut write = |start: fmt::Arguments| _ = page.line(tone, format_args!("{start}{arrow}{first}"));
    match (report.status, item) {
        (Status::Ok, None) => write(format_args!("{word}: [{target}]")),
        (Status::Ok, Some(item)) => write(format_args!("{word}: [{target}] => (item={item})")),
        (Status::Skipped, None) => write(format_args!("skipping: [{target}]")),
        (Status::Skipped, Some(item)) => write(format_args!("skipping: [{target}] => (item={item}) ")),
        (Status::Failed, None) => write(format_args!("fatal: [{target}]: FAILED!")),
        (Status::Unreachable, None) => write(format_args!("fatal: [{target}]: UNREACHABLE!")),
        (_, Some(item)) => write(format_args!("failed: [{target}] (item={item})")),
    }
    lines.for_each(|line| _ = page.line(tone, line));
}

/// What a running command printed. A carriage return ends a line too, as in a progress bar.
pub fn write_output(page: &mut Page, indent: usize, host: &str, text: &str) {
    for line in text.lines().flat_map(|line| line.trim_matches('\r').split('\r')) {
        page.indent(indent).put(Tone::Faint, format_args!("[{host}] ")).line(Tone::Plain, line);
    }
}

/// Says where a failure comes from and what may help, once however many hosts fail there.
#[derive(Default)]
pub struct Explainer(HashSet<(Option<Origin>, Option<String>)>);

impl Explainer {
    pub fn explain(&mut self, page: &mut Page, report: &Report) {
        let error = match (&report.error, report.status) {
            (Some(error), Status::Unreachable) => return self.hint(page, error),
            (Some(error), _) => error.clone(),
            (None, Status::Failed) if !report.ignored && !report.censored && report.task.origin.is_some() => {
                let message =
                    values::field(report, "msg").and_then(Value::as_str).and_then(|text| text.lines().next());
                Error::invalid(message.unwrap_or("the task failed")).at(&report.task.origin)
            }
            _ => return,
        };
        if self.is_new(error.origin(), error.hint()) {
            diagnostic::write(page, Level::ERROR, &error, SNIPPET_COLUMNS);
        }
    }

    /// The hint alone, for a fault that is not the task's.
    pub fn hint(&mut self, page: &mut Page, error: &Error) {
        if self.is_new(None, error.hint()) {
            diagnostic::write_hint(page, error);
        }
    }

    pub fn is_new(&mut self, origin: Option<&Origin>, hint: Option<&str>) -> bool {
        (origin.is_some() || hint.is_some()) && self.0.insert((origin.cloned(), hint.map(String::from)))
    }
}

pub fn write_diffs(page: &mut Page, report: &Report) {
    if !report.diff_asked {
        return;
    }
    for file in &report.diffs {
        let named = format!(": {}", file.path);
        let was_empty = matches!(&file.before, DiffSide::Text(text) if text.is_empty());
        match diff::of_file(file) {
            Ok(hunks) => write_diff(page, if was_empty { "" } else { &named }, &named, hunks),
            Err(reason) => _ = page.line(Tone::Plain, format_args!("diff skipped: {}: {reason}", file.path)),
        }
    }
    for differences in report.differences.chunk_by(|a, b| a.resource == b.resource) {
        let [before, after] =
            states(&differences[0].resource, differences).map(|state| values::indented(state) + "\n");
        write_diff(page, "", "", diff::hunks(&before, &after));
    }
}

fn write_diff(page: &mut Page, before: &str, after: &str, hunks: diff::Lines) {
    if !hunks.is_empty() {
        page.line(Tone::Bad, format_args!("--- before{before}"))
            .line(Tone::Good, format_args!("+++ after{after}"));
        hunks.into_iter().for_each(|(tone, line)| _ = page.line(tone, line));
        page.end();
    }
}

/// A resource's properties before and after, apart from its content.
fn states(resource: &Resource, differences: &[Difference]) -> [Dict; 2] {
    let key = if resource.kind == ResourceKind::File { "path" } else { "name" };
    let (mut before, mut after) =
        (dict! { key => resource.name.as_str() }, dict! { key => resource.name.as_str() });
    for Difference { property, old, wanted, .. } in
        differences.iter().filter(|difference| difference.property != "content")
    {
        let name = Value::from(if property == "type" { "state" } else { property });
        let wanted = wanted.as_deref().or(old.is_none().then_some("(changed)"));
        before.extend(old.as_deref().map(|old| (name.clone(), old.into())));
        after.extend(wanted.map(|wanted| (name, wanted.into())));
    }
    [before, after]
}

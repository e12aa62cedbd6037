//! One JSON object on a line for each event. `docs/output.md` describes them.

use aplomb_engine::{Event, Heading, Report, Status};
use aplomb_protocol::{Diff, DiffSide, Difference};
use aplomb_template::{Dict, Error, Origin, Value, dict, json};

use super::{Ending, Page, Renderer, Tone, Wishes, diagnostic, diff, recap, values};

/// Goes up when a key is removed or changes its meaning.
const FORMAT: u32 = 1;

pub struct Json(pub Wishes);

pub fn write(page: &mut Page, event: &str, fields: Dict) {
    let mut object = dict! { "event" => event };
    object.extend(fields);
    let options = json::Options { separators: Some((",".into(), ":".into())), ..json::Options::default() };
    page.line(Tone::Plain, values::to_json(&object.into(), &options));
}

pub fn write_start(page: &mut Page) {
    write(page, "start", dict! { "format" => FORMAT, "version" => env!("CARGO_PKG_VERSION") });
}

pub fn write_error(page: &mut Page, error: &Error) {
    write(page, "error", of_error(error));
}

impl Renderer for Json {
    fn event(&mut self, page: &mut Page, event: &Event) {
        let (name, fields) = match event {
            Event::PlayStart { name, hosts } => (
                "play",
                dict! { "name" => name.as_str(), "hosts" => Value::from_iter(hosts.iter().cloned()) },
            ),
            Event::TaskStart { task, hosts } => ("task", of_task(task, hosts.len())),
            Event::Item(report) => ("item", of_report(report)),
            Event::Result(report) => ("result", of_report(report)),
            Event::TaskEnd { task } => ("task_end", dict! { "task" => task.number }),
            Event::Output { task, host, text } => {
                ("output", dict! { "task" => task.number, "host" => host.clone(), "text" => text.as_str() })
            }
            Event::Retry { task, host, retries_left } => (
                "retry",
                dict! { "task" => task.number, "host" => host.clone(), "retries_left" => *retries_left },
            ),
            Event::Warning(warning) => ("warning", of_error(warning)),
        };
        write(page, name, fields);
    }

    fn finish(&mut self, page: &mut Page, Ending { summary, stopped }: &Ending) {
        let hosts = summary.stats.iter().map(|(host, stats)| {
            let counts = recap::counts(stats).map(|(name, count, _)| (name.into(), count.into()));
            (host.clone().into(), Dict::from_iter(counts).into())
        });
        let fields = dict! {
            "check" => self.0.check,
            "complete" => !stopped,
            "failed" => summary.any_failed,
            "unreachable" => summary.any_unreachable,
            "not_compared" => summary.not_compared,
            "bridged" => summary.bridged.iter().map(String::as_str).collect::<Value>(),
            "hosts" => hosts.collect::<Dict>(),
        };
        write(page, "summary", fields);
    }
}

fn of_task(task: &Heading, hosts: usize) -> Dict {
    dict! {
        "task" => task.number,
        "name" => task.name.as_str(),
        "module" => task.module.as_str(),
        "handler" => task.is_handler,
        "source" => task.origin.as_ref().map(of_origin),
        "host_count" => hosts,
    }
}

fn of_origin(origin: &Origin) -> Dict {
    dict! { "file" => &*diagnostic::relative(&origin.file), "line" => origin.line, "column" => origin.column }
}

fn of_error(error: &Error) -> Dict {
    let masked = |text: &str| diagnostic::masked(text).into_owned();
    dict! { "message" => masked(error.message()), "source" => error.origin().map(of_origin), "hint" => error.hint().map(masked) }
}

fn of_report(report: &Report) -> Dict {
    let status = match report.status {
        Status::Ok => "ok",
        Status::Skipped => "skipped",
        Status::Failed => "failed",
        Status::Unreachable => "unreachable",
    };
    let mut fields = dict! { "task" => report.task.number, "host" => report.host.clone(), "status" => status, "changed" => report.changed };
    let flag = |set: bool| Value::from(set.then_some(true));
    let list = |items: Vec<Value>| Value::from(Some(items).filter(|items| !items.is_empty()));
    let optional = [
        ("item", report.label.as_deref().into()),
        ("delegate", report.delegate.clone().into()),
        ("ignored", flag(report.ignored)),
        ("loop", flag(report.is_loop)),
        ("bridged", flag(report.bridged)),
        ("censored", flag(report.censored)),
        ("included", report.included.as_deref().into()),
        ("result", report.result.clone()),
        ("error", report.error.as_ref().map(of_error).into()),
        ("differences", list(report.differences.iter().map(of_difference).collect())),
        ("diffs", list(report.diffs.iter().map(of_diff).collect())),
    ];
    fields.extend(
        optional.into_iter().filter(|(_, value)| !value.is_none()).map(|(key, value)| (key.into(), value)),
    );
    fields
}

fn of_difference(Difference { resource, property, old, wanted }: &Difference) -> Value {
    dict! { "resource" => resource.to_string(), "property" => property.as_str(), "old" => old.as_deref(), "wanted" => wanted.as_deref() }.into()
}

fn of_diff(file: &Diff) -> Value {
    let mut fields = dict! { "path" => file.path.as_str() };
    fields.extend(match (&file.before, &file.after) {
        (DiffSide::Text(before), DiffSide::Text(after)) => {
            dict! { "before" => before.as_str(), "after" => after.as_str() }
        }
        _ => dict! { "withheld" => diff::of_file(file).err() },
    });
    fields.into()
}

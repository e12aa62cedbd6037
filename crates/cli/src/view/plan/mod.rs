//! Views of a plan. `docs/rollouts.md` describes them.

mod markdown;
mod text;

use std::path::Path;

use aplomb_fleet::plan::{Change, Effect, Plan, SavedPlan, Step, Transition};
use aplomb_protocol::{Diff, DiffSide};
use aplomb_template::Error;
use clap::{Args, ValueEnum};
use indexmap::IndexMap;

use super::diff::{self, Lines};
use super::page::counted;
use super::tally::{self, briefly};
use super::{Page, Tone, console, masked};
use crate::approving::{Document, tell};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct PlanFlags {
    /// How the plan is shown
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Put the content of files in markdown, and cut no diff short
    #[arg(short = 'D', long)]
    diff: bool,
}

/// One line of a plan, for all the hosts that share it.
struct Entry {
    what: String,
    hosts: String,
    detail: String,
    source: Option<String>,
    /// Those of the first host.
    diff: Lines,
}

struct Part {
    heading: &'static str,
    tone: Tone,
    entries: Vec<Entry>,
}

impl PlanFlags {
    pub fn print(
        &self,
        saved: &SavedPlan,
        document: &Document,
        objections: &[Error],
        saved_as: Option<&Path>,
    ) {
        let mut page = Page::default();
        match self.format {
            Format::Text => {
                return tally::print(|page| {
                    text::write(page, &saved.plan, self.diff);
                    text::write_ending(page, &saved.plan, &document.digest, saved_as);
                });
            }
            Format::Markdown => {
                markdown::write(&mut page, &saved.plan, &document.digest, objections, self.diff)
            }
            Format::Json => {
                tell(format_args!("Digest: {}", document.digest));
                page.block(0, Tone::Plain, &format!("{:#}", document.value));
            }
        }
        console::print(&masked(page.as_str()));
    }
}

pub fn write_for_approver(page: &mut Page, plan: &Plan) {
    text::write(page, plan, true);
}

/// `2 to update, 1 to destroy, on 3 of 20 hosts`.
pub fn headline(plan: &Plan) -> String {
    let count = |effect| plan.having(effect).count();
    let counts = [
        (count(Effect::Create), "to create"),
        (count(Effect::Update), "to update"),
        (count(Effect::Destroy), "to destroy"),
        (plan.actions.len(), "to run"),
        (plan.unpredictable.len(), "that cannot be predicted"),
    ];
    let counts: Vec<String> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    let hosts = counted(plan.hosts.len(), "host");
    match counts.is_empty() {
        true => format!("nothing would change on {hosts}"),
        false => format!("{}, on {} of {hosts}", counts.join(", "), plan.affected_hosts().len()),
    }
}

/// The gravest first. None is empty.
fn parts(plan: &Plan) -> Vec<Part> {
    let lasting = plan.changes.iter().filter_map(|change| Some((change, change.lasting.clone()?)));
    let lasting = lasting.map(|(change, why)| ((change.resource.clone(), why, None), change.machine(), None));
    let hook = |path: &String| Entry {
        what: path.clone(),
        hosts: "the hosts that it names".to_owned(),
        detail: String::new(),
        source: None,
        diff: Lines::new(),
    };
    let parts = [
        ("Destroy", Tone::Bad, changes(plan, Effect::Destroy)),
        ("Update", Tone::Changed, changes(plan, Effect::Update)),
        ("Create", Tone::Good, changes(plan, Effect::Create)),
        ("Run", Tone::Changed, steps(plan.actions.iter().chain(&plan.handlers))),
        ("Cannot be predicted", Tone::Warning, steps(&plan.unpredictable)),
        ("Written on the way", Tone::Aside, steps(&plan.passing)),
        ("Run by a rollout", Tone::Aside, plan.hooks.iter().map(hook).collect()),
        ("Cannot be undone", Tone::Warning, merged(lasting)),
        ("Held", Tone::Aside, steps(&plan.held)),
    ];
    parts
        .into_iter()
        .filter(|(_, _, entries)| !entries.is_empty())
        .map(|(heading, tone, entries)| Part { heading, tone, entries })
        .collect()
}

fn changes(plan: &Plan, effect: Effect) -> Vec<Entry> {
    merged(plan.having(effect).map(|change| {
        let shown = change.properties.iter().filter(|_| effect == Effect::Update).map(transition);
        let edit = change.replaces_edit.then(|| "replaces a hand edit".to_owned());
        let detail = shown.chain(edit).collect::<Vec<_>>().join(", ");
        ((change.resource.clone(), detail, change.source.clone()), change.machine(), Some(change))
    }))
}

fn transition(Transition { name, from, to }: &Transition) -> String {
    let shown = |value: &Option<String>| value.clone().unwrap_or_else(|| "unset".to_owned());
    match (from, to) {
        (None, None) => name.clone(),
        (None, Some(to)) => format!("{name} to {to}"),
        _ => format!("{name} from {} to {}", shown(from), shown(to)),
    }
}

fn steps<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Vec<Entry> {
    merged(steps.into_iter().map(|step| {
        ((step.what.clone(), step.detail.clone(), step.source.clone()), step.host.as_str(), None)
    }))
}

type Line = (String, String, Option<String>);

fn merged<'a>(lines: impl Iterator<Item = (Line, &'a str, Option<&'a Change>)>) -> Vec<Entry> {
    let mut groups = IndexMap::<Line, Vec<(&str, Option<&Change>)>>::new();
    lines.for_each(|(line, host, change)| groups.entry(line).or_default().push((host, change)));
    let entry = |((what, detail, source), on): (Line, Vec<(&str, Option<&'a Change>)>)| {
        let sides = |change: Option<&'a Change>| change?.versions.as_ref().map(|it| (&it.live, &it.wanted));
        let mut diff = on[0].1.map(diff_of).unwrap_or_default();
        if !diff.is_empty() && on.iter().any(|(_, change)| sides(*change) != sides(on[0].1)) {
            diff.insert(0, (Tone::Faint, format!("as on {}; others differ", on[0].0)));
        }
        Entry { what, detail, source, diff, hosts: briefly(on.iter().map(|(host, _)| host)) }
    };
    groups.into_iter().map(entry).collect()
}

fn diff_of(change: &Change) -> Lines {
    let Some(versions) = change.versions.as_ref().filter(|_| change.effect == Effect::Update) else {
        return Lines::new();
    };
    let side = |side: &Option<DiffSide>| side.clone().unwrap_or_else(|| DiffSide::Text(String::new()));
    let file = Diff { path: String::new(), before: side(&versions.live), after: side(&versions.wanted) };
    diff::of_file(&file).unwrap_or_else(|why| vec![(Tone::Faint, format!("no diff: {why}"))])
}

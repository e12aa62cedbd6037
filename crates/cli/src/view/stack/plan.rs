//! What an apply would do.

use std::path::Path;

use aplomb_stacks::change::{Planned, Proposal, Prospect};
use aplomb_stacks::{Action, Attribute, Change};
use serde_json::{Value, json};

use super::{Format, described};
use crate::view::page::counted;
use crate::view::{Page, Tone};

const MAX_ATTRIBUTES: usize = 40;

pub fn print(format: Format, planned: &[Planned], saved: Option<&Path>) {
    let json = || json!({"stacks": planned.iter().map(to_json).collect::<Value>()});
    format.print(json, |page| {
        planned.iter().for_each(|one| write(page, one));
        let mut statuses: Vec<&str> = planned.iter().map(Planned::status).collect();
        statuses.sort_unstable();
        let count =
            |alike: &[&str]| format!("{} {}", alike.len(), alike[0].replace("changes", "with changes"));
        match statuses.chunk_by(|a, b| a == b).map(count).collect::<Vec<_>>().join(", ") {
            counts if counts.is_empty() => page.line(Tone::Plain, "No stack is affected."),
            counts => {
                page.end().line(Tone::Heading, format_args!("{}: {counts}.", counted(planned.len(), "stack")))
            }
        };
        let destroys =
            planned.iter().filter_map(Planned::proposal).any(|it| it.destructive().next().is_some());
        if let Some(file) = saved {
            let file = file.to_string_lossy();
            let words = ["aplomb", "stack", "apply", "--plan", &file]
                .into_iter()
                .chain(destroys.then_some("--allow-destroy"));
            page.put(Tone::Plain, "To apply it: ").line(Tone::Aside, aplomb_pytext::shell::join(words));
        }
    });
}

pub(super) fn to_json(planned: &Planned) -> Value {
    let own = match &planned.prospect {
        Prospect::Known(it) => {
            json!({"changes": it.changes, "outputs": it.output_changes, "drift": it.drift, "state_lost": it.loss})
        }
        Prospect::Waiting(why) => json!({"detail": why}),
        Prospect::Failed(error) => json!({"detail": described(error)}),
    };
    super::joined(json!({"name": planned.instance.name(), "status": planned.status()}), own)
}

pub(super) fn write(page: &mut Page, planned: &Planned) {
    page.put(Tone::Heading, planned.instance.name()).put(Tone::Plain, ": ");
    match &planned.prospect {
        Prospect::Known(proposal) => write_proposal(page, proposal),
        Prospect::Waiting(why) => _ = page.line(Tone::Warning, "waiting").block(2, Tone::Plain, why),
        Prospect::Failed(error) => {
            _ = page.line(Tone::Bad, "failed").block(2, Tone::Plain, &described(error))
        }
    }
}

fn write_proposal(page: &mut Page, proposal: &Proposal) {
    let mut changes: Vec<&Change> = proposal.changes.iter().collect();
    changes.sort_by_key(|change| change.action);
    let counts = changes.chunk_by(|a, b| a.action == b.action);
    let counts: Vec<String> =
        counts.map(|alike| format!("{} to {}", alike.len(), alike[0].action.as_str())).collect();
    match () {
        () if proposal.is_empty() => page.line(Tone::Good, "no changes"),
        () if counts.is_empty() => page.line(Tone::Changed, "only its state would change"),
        () => page.line(Tone::Changed, counts.join(", ")),
    };
    proposal.loss.iter().for_each(|loss| _ = page.block(2, Tone::Warning, loss));
    for drift in &proposal.drift {
        write_change(
            page,
            Tone::Warning,
            if drift.action == Action::Destroy { "gone" } else { "edited" },
            drift,
        );
    }
    for change in changes.into_iter().chain(&proposal.output_changes) {
        let tone = match change.action {
            Action::Destroy | Action::Replace => Tone::Bad,
            Action::Create | Action::Build => Tone::Good,
            _ => Tone::Changed,
        };
        write_change(page, tone, change.action.as_str(), change);
    }
}

fn write_change(page: &mut Page, tone: Tone, word: &str, change: &Change) {
    page.indent(2).put(tone, format_args!("{word:<8}")).line(Tone::Plain, &change.address);
    // Providers compute most attributes of a new object, which says nothing.
    let is_new = matches!(change.action, Action::Create | Action::Replace);
    let attributes: Vec<&Attribute> =
        change.attributes.iter().filter(|it| !(is_new && it.is_unknown())).collect();
    for Attribute { name, before, after } in attributes.iter().take(MAX_ATTRIBUTES) {
        let before = before.as_ref().map(|before| format!("{before} -> ")).unwrap_or_default();
        page.indent(12)
            .line(Tone::Faint, format_args!("{name}: {before}{}", after.as_deref().unwrap_or("null")));
    }
    if attributes.len() > MAX_ATTRIBUTES {
        let more = attributes.len() - MAX_ATTRIBUTES;
        page.indent(12).line(Tone::Faint, format_args!("... and {more} more; --format json has all"));
    }
}

//! What the hosts' ledgers know of a resource.

use aplomb_engine::ledger::{Purpose, show_time};
use aplomb_fleet::upkeep::records::project_name;
use aplomb_fleet::upkeep::story::{Story, describe_change, story, visible};
use aplomb_protocol::ledger::Tenure;
use aplomb_protocol::{Resource, State};
use serde_json::{Value, json};

use crate::commands::log::{
    author_json, change_json, describe, describe_author, hold_json, run_json, state_json,
};
use crate::errand::Errand;
use crate::exit::Outcome;
use crate::view::Tone;
use crate::view::tally::{self, DataFlags};

const LABEL_COLUMNS: usize = 9;

pub fn explain(errand: Errand, resource: &Resource, output: DataFlags) -> Outcome {
    let options = errand.ledger("explain", Purpose::Reach, false)?;
    let results = errand.reach(options, async |_, machines, _| {
        Ok(machines.each(async |ledger| story(ledger, resource).await).await)
    })?;
    let (stories, failed) = tally::split(results);
    output.print(
        |page| {
            for (hosts, rows) in tally::merged(stories.iter().map(|(host, story)| (host, rows(host, resource, story)))) {
                page.line(Tone::Heading, format_args!("{resource} on {hosts}"));
                for (label, text) in rows {
                    page.indent(2).put(Tone::Aside, format_args!("{label:LABEL_COLUMNS$}")).line(Tone::Plain, text);
                }
            }
        },
        || {
            let hosts = Vec::from_iter(stories.iter().map(|(host, story)| story_json(host, story)));
            json!({"format": 1, "resource": resource.to_string(), "hosts": hosts, "unread": tally::errors_json(&failed)})
        },
    );
    Ok(tally::failures(&failed))
}

fn show_state(state: &State) -> String {
    let property = |(name, value): (&String, &String)| match name.as_str() {
        "type" | "state" => value.clone(),
        _ => format!("{name} {value}"),
    };
    let (kind, rest): (Vec<_>, Vec<_>) =
        visible(state).partition(|(name, _)| matches!(name.as_str(), "type" | "state"));
    kind.into_iter().chain(rest).map(property).collect::<Vec<_>>().join(", ")
}

fn rows(host: &str, resource: &Resource, story: &Story) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    for (owned, Tenure { owner, stakes, run, .. }) in &story.owners {
        let delegated =
            if owner.host == host { String::new() } else { format!(", for the host {}", owner.host) };
        let part = if owned == resource { String::new() } else { format!(", of {owned}") };
        rows.push((
            "owner",
            format!("{}, in {}{delegated}{part}", project_name(&owner.project), owner.playbook),
        ));
        for stake in stakes {
            rows.push(("task", describe_author(&stake.author)));
            rows.extend(stake.author.content_from.clone().map(|source| ("source", source)));
        }
        rows.push(("run", describe(run)));
    }
    rows.extend(story.owners.is_empty().then(|| ("owner", "none: the host has no record of it".to_owned())));
    rows.push(("now", story.now.as_ref().map_or_else(|why| format!("it cannot be read: {why}"), show_state)));
    rows.extend(story.applied.as_ref().map(|state| ("applied", show_state(state))));
    rows.extend((!story.edited.is_empty()).then(|| ("edited", story.edited.join(", "))));
    rows.extend(
        story
            .holds
            .iter()
            .map(|hold| ("held", format!("by {} until {}: {}", hold.by, show_time(hold.until), hold.reason))),
    );
    for (position, (run, change, undone_by)) in story.changes.iter().enumerate() {
        let undone = undone_by.as_ref().map(|by| format!(", undone by {by}")).unwrap_or_default();
        rows.push((if position == 0 { "history" } else { "" }, format!("{}{undone}", describe(run))));
        rows.push((
            "",
            format!(
                "  {}; before: {}",
                describe_change(&change.before, &change.after),
                show_state(&change.before)
            ),
        ));
    }
    rows
}

fn story_json(host: &str, story: &Story) -> Value {
    let owner = |(resource, tenure): &(Resource, Tenure)| {
        json!({
            "resource": resource.to_string(),
            "project": tenure.owner.project,
            "playbook": tenure.owner.playbook,
            "host": tenure.owner.host,
            "tasks": Vec::from_iter(tenure.stakes.iter().map(|stake| author_json(&stake.author))),
            "run": run_json(&tenure.run),
        })
    };
    let history = story.changes.iter().map(|(run, change, undone_by)| {
        let mut entry = change_json(change);
        (entry["run"], entry["undone_by"]) = (run_json(run), json!(undone_by));
        entry
    });
    json!({
        "host": host,
        "owners": Vec::from_iter(story.owners.iter().map(owner)),
        "now": story.now.as_ref().ok().map(state_json),
        "unreadable": story.now.as_ref().err(),
        "applied": story.applied.as_ref().map(state_json),
        "created": story.created,
        "edited": story.edited,
        "holds": Vec::from_iter(story.holds.iter().map(hold_json)),
        "history": Vec::from_iter(history),
    })
}

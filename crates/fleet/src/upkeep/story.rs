//! All that a host's ledger knows of one resource.

use aplomb_protocol::ledger::{Hold, PastChange, RunInfo, Surveyed, Tenure};
use aplomb_protocol::{DIGEST_PROPERTIES, Resource, ResourceKind, State};
use aplomb_template::Result;

use super::{Ledger, is_known, no_such_resource};

pub struct Story {
    /// Each with what it owns: the resource, or a line of it.
    pub owners: Vec<(Resource, Tenure)>,
    /// Or why it cannot be read.
    pub now: std::result::Result<State, String>,
    pub applied: Option<State>,
    pub created: bool,
    /// What has changed on the host since the last run.
    pub edited: Vec<String>,
    pub holds: Vec<Hold>,
    /// Newest first, each with the id of the run that took it back.
    pub changes: Vec<(RunInfo, PastChange, Option<String>)>,
}

pub async fn story(ledger: Ledger<'_>, resource: &Resource) -> Result<Story> {
    let (surveyed, others) = ledger.survey(resource).await?;
    // The path that was typed may have a link in it.
    let resource = surveyed.record.as_ref().map_or(resource, |record| &record.resource);
    let others: Vec<Surveyed> = others.into_iter().filter(|other| other.resource != *resource).collect();
    let is_about =
        |other: &Resource| other == resource || other.whole() == *resource || *other == resource.whole();
    let mut changes = Vec::new();
    for past in ledger.log(Some(&resource.whole())).await? {
        let own = past.changes.into_iter().filter(|change| is_about(&change.resource)).rev();
        changes.extend(own.map(|change| (past.run.clone(), change, past.undone_by.clone())));
    }
    if !is_known(&surveyed) && (changes.is_empty() || resource.kind == ResourceKind::Line) {
        return Err(no_such_resource(resource, &others));
    }
    let parts =
        || [&surveyed].into_iter().chain(others.iter().filter(|other| other.resource.whole() == *resource));
    let records = parts().filter_map(|part| part.record.as_ref());
    let owners = records
        .flat_map(|record| record.tenures.iter().map(|tenure| (record.resource.clone(), tenure.clone())));
    Ok(Story {
        owners: owners.collect(),
        edited: parts().flat_map(edits).collect(),
        applied: surveyed.record.as_ref().map(|record| record.state.clone()),
        created: surveyed.record.as_ref().is_some_and(|record| record.created),
        holds: ledger.opened()?.holds.iter().filter(|hold| is_about(&hold.resource)).cloned().collect(),
        now: surveyed.live.clone(),
        changes,
    })
}

fn edits(surveyed: &Surveyed) -> Vec<String> {
    let (Some(record), Ok(live)) = (&surveyed.record, &surveyed.live) else { return Vec::new() };
    if surveyed.resource.kind == ResourceKind::Line {
        return Vec::from_iter(surveyed.edited.then(|| surveyed.resource.to_string()));
    }
    let has_moved = |name: &&String| match name.as_str() {
        "content" => surveyed.edited,
        _ => live.get(*name) != record.state.get(*name),
    };
    record.state.keys().filter(has_moved).cloned().collect()
}

/// The properties that may be shown.
pub fn visible(state: &State) -> impl Iterator<Item = (&String, &String)> {
    state.iter().filter(|(name, _)| !DIGEST_PROPERTIES.contains(&name.as_str()))
}

/// Such as `mode 0600 -> 0644, content`.
pub fn describe_change(before: &State, after: &State) -> String {
    match (before.is_absent(), after.is_absent()) {
        (true, false) => return "created".to_owned(),
        (false, true) => return "removed".to_owned(),
        _ => {}
    }
    let names: std::collections::BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let moved = names.into_iter().filter(|name| before.get(*name) != after.get(*name)).map(|name| {
        let [old, new] = [before, after].map(|state| state.get(name).map_or("none", String::as_str));
        if DIGEST_PROPERTIES.contains(&name.as_str()) {
            format!("new {name}")
        } else {
            format!("{name} {old} -> {new}")
        }
    });
    Some(moved.collect::<Vec<_>>().join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "acted on".to_owned())
}

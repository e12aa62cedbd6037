//! Findings about an OpenTofu or Terraform root. One that agrees costs a single `plan`.

use std::collections::{HashMap, HashSet};

use aplomb_fleet::{Finding, Kind, Property};
use aplomb_template::Result;

use crate::Instance;
use crate::inputs::Inputs;
use crate::process::Purpose;
use crate::tofu::{Action, Attribute, Cause, Change, Shown, Stream, Tofu};

const NO_STATE: &str = "It has no resource in its state: it was never applied, or its state is lost.";

/// How many resources were compared, and what was found.
pub fn judge(instance: &Instance, inputs: &Inputs) -> Result<(usize, Vec<Finding>)> {
    let alone = |kind, reason, detail: &str| Ok((0, vec![instance.finding(kind, reason, detail)]));
    let state = instance.state()?;
    if let Some(loss) = instance.loss(state.as_deref())? {
        return alone(Kind::Unknown, "state-lost", &loss);
    }
    instance.refuse_unmeant_workspace(state.as_deref())?;
    // A plan would make the workspace.
    if state.is_none() && instance.workspace().is_some() {
        return alone(Kind::Pending, "never-applied", NO_STATE);
    }
    let tofu = Tofu::new(instance, Purpose::Compare, inputs)?;
    let (stream, compared) = (tofu.plan()?, state.map_or(0, |state| state.managed().count()));
    match (compared, stream.changed.is_empty()) {
        (0, true) => {
            return alone(Kind::Unknown, "no-resources", "It has no resources, so nothing was compared.");
        }
        (0, false) => return alone(Kind::Pending, "never-applied", NO_STATE),
        _ => {}
    }
    let mut findings = Vec::new();
    if stream.has_changes || stream.has_drift || stream.has_failed_check {
        let shown = tofu.show()?;
        findings
            .extend(shown.failed_checks.iter().map(|said| instance.finding(Kind::Guard, "violated", said)));
        if stream.has_failed_check && findings.is_empty() {
            findings.push(instance.finding(Kind::Guard, "violated", "A `check` block failed."));
        }
        findings.extend(differences(instance, &tofu, &stream, &shown)?);
    }
    let no_hosts = instance.hosts().err();
    findings
        .extend(no_hosts.map(|error| instance.finding(Kind::Unknown, "inventory", super::sentence(&error))));
    Ok((compared, findings))
}

fn differences(instance: &Instance, tofu: &Tofu, stream: &Stream, shown: &Shown) -> Result<Vec<Finding>> {
    // A plan alone cannot tell a change that repairs an edit from one that the configuration asks for.
    let asked: Option<HashSet<String>> = if shown.drift.is_empty() || shown.changes.is_empty() {
        None
    } else {
        Some(
            tofu.plan_without_looking()?
                .changed
                .iter()
                .map(|address| instance.shared.mask(address))
                .collect(),
        )
    };
    let is_asked = |change: &Change| asked.as_ref().is_none_or(|asked| asked.contains(&change.address));
    let planned: HashMap<&str, &Change> = shown.changes.iter().map(|it| (it.address.as_str(), it)).collect();
    let mut findings = Vec::new();
    for drift in &shown.drift {
        let change = planned.get(drift.address.as_str()).copied();
        findings.push(of_drift(instance, drift, change, change.is_some_and(is_asked)));
    }
    let edited: HashSet<&String> = shown.drift.iter().map(|drift| &drift.address).collect();
    let rest = shown.changes.iter().filter(|change| !edited.contains(&change.address));
    findings.extend(rest.map(|change| of_change(instance, change, is_asked(change))));
    if findings.is_empty() {
        findings.extend(shown.output_changes.iter().map(|change| of_change(instance, change, true)));
    }
    if findings.is_empty() && stream.has_changes && !(stream.reads_for_checks && stream.changed.is_empty()) {
        findings.push(instance.finding(Kind::Pending, "repository-moved", "Its plan is not empty."));
    }
    Ok(findings)
}

fn of_drift(instance: &Instance, drift: &Change, change: Option<&Change>, is_asked: bool) -> Finding {
    let (kind, reason, what) = match drift.action {
        _ if is_asked => {
            (Kind::Conflict, "both-moved", "Both it and its configuration changed after the last apply.")
        }
        Action::Destroy => (Kind::Edited, "deleted", "Its provider no longer finds it as it was applied."),
        _ => (Kind::Edited, "object-moved", "It was changed after the last apply."),
    };
    let next =
        change.map_or("note that in the state".to_owned(), |change| format!("{} it", change.action.as_str()));
    let wanted: HashMap<&str, &Attribute> = change
        .iter()
        .filter(|_| is_asked)
        .flat_map(|it| &it.attributes)
        .map(|it| (it.name.as_str(), it))
        .collect();
    let of_attribute = |it: &Attribute| {
        let wanted = wanted.get(it.name.as_str()).map_or(&it.before, |planned| &planned.after);
        property(&it.name, [&it.before, &it.after, wanted])
    };
    Finding {
        properties: drift.attributes.iter().map(of_attribute).collect(),
        ..instance.finding_at(&drift.address, kind, reason, format!("{what} An apply would {next}."))
    }
}

fn of_change(instance: &Instance, change: &Change, is_asked: bool) -> Finding {
    let (kind, reason, what) = match change.action {
        _ if !is_asked => (Kind::Pending, "follows-edit", "It depends on an object that was changed."),
        _ if change.cause == Cause::Tainted => {
            (Kind::Pending, "tainted", "It is tainted: its creation failed halfway, or someone marked it.")
        }
        _ if change.cause == Cause::Dropped => {
            (Kind::Orphan, "resource-removed", "The configuration no longer has it.")
        }
        Action::Create => (Kind::Pending, "never-applied", "It was never applied."),
        _ => (Kind::Pending, "repository-moved", "Its configuration or its variables changed."),
    };
    let is_known = |it: &&Attribute| change.action != Action::Create && !it.is_unknown();
    let properties = change
        .attributes
        .iter()
        .filter(is_known)
        .map(|it| property(&it.name, [&it.before, &it.before, &it.after]));
    let detail = format!("{what} An apply would {} it.", change.action.as_str());
    Finding { properties: properties.collect(), ..instance.finding_at(&change.address, kind, reason, detail) }
}

/// With no values if one of them is only a remark.
fn property(name: &str, values: [&Option<String>; 3]) -> Property {
    let is_withheld = values.into_iter().flatten().any(|value| value.starts_with('('));
    let [applied, live, wanted] = values.map(|value| value.clone().filter(|_| !is_withheld));
    Property { name: name.to_owned(), applied, live, wanted }
}

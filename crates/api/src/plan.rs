//! Saved plans that were sent to the server, and their approvals.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How long an approval holds unless its approver says otherwise, in seconds.
pub const APPROVAL_LIFE: u64 = 86400;
/// How long a submitted plan stays open, and the longest that an approval holds.
pub const PLAN_LIFE: u64 = 7 * 86400;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Submission {
    /// The saved plan, whole.
    pub document: Value,
    /// Besides those that the plan names, and the caller.
    #[serde(default)]
    pub authors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PlanState {
    Denied,
    Waiting,
    Approved,
    Rejected,
    Applied,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanSummary {
    pub digest: String,
    pub project: Option<String>,
    /// Such as `3 changes on 2 hosts`.
    pub headline: String,
    /// None of them can approve it.
    pub authors: Vec<String>,
    #[schemars(with = "String")]
    pub submitted: Timestamp,
    #[schemars(with = "String")]
    pub expires: Timestamp,
    pub state: PlanState,
    /// What policy had against it when it was last judged.
    pub denials: Vec<String>,
    /// How many approvals policy asks for.
    pub needed: u32,
    /// How many are in force.
    pub given: u32,
    /// A sentence on who rejected or applied it.
    pub ending: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanDetail {
    #[serde(flatten)]
    pub summary: PlanSummary,
    /// Those in force.
    pub approvals: Vec<Approval>,
    pub document: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub by: String,
    #[schemars(with = "String")]
    pub time: Timestamp,
    #[schemars(with = "String")]
    pub until: Timestamp,
    /// Without it, a host that demands approvals does not count this one.
    pub signed: Option<SignedStatement>,
}

/// The server keeps it for hosts to verify, and knows no approver's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignedStatement {
    pub statement: String,
    /// As `ssh-keygen -Y sign` prints it.
    pub signature: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewApproval {
    /// With it, the approval ends when the statement does. Otherwise after a day.
    #[serde(default)]
    pub signed: Option<SignedStatement>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rejection {
    pub reason: String,
}

/// A run that went ahead without approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BrokenGlass {
    /// The same id is recorded once.
    pub id: String,
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// `user@controller`.
    pub by: String,
    pub command: String,
    pub reason: String,
    pub project: Option<String>,
    pub plan: Option<String>,
}

/// One thing that a plan would do.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanLine {
    /// A host or a stack.
    pub place: String,
    /// Such as `destroy`, `update`, `create`, `run` or `unpredictable`.
    pub effect: String,
    pub what: String,
    pub detail: String,
}

/// Covers every key and value of a saved plan, and nothing of how its file is laid out.
pub fn plan_digest(document: &Value) -> String {
    let mut sorted = document.clone();
    sorted.sort_all_objects();
    hex::encode(blake3::derive_key("aplomb saved plan 1", sorted.to_string().as_bytes()))
}

/// Who a saved plan says made it.
pub fn plan_authors(document: &Value) -> impl Iterator<Item = &str> {
    items(&document["authors"]).chain([&document["by"]]).filter_map(Value::as_str)
}

/// Of a plan for hosts or for stacks.
pub fn plan_lines(document: &Value) -> Vec<PlanLine> {
    let mut lines = Vec::new();
    let mut add = |place: String, effect: &str, what: &Value, detail| {
        lines.push(PlanLine { place, effect: effect.to_owned(), what: text(what).to_owned(), detail });
    };
    let machine = |entry: &Value| entry["delegate"].as_str().unwrap_or(text(&entry["host"])).to_owned();
    for change in items(&document["changes"]) {
        let detail = transitions(&change["properties"]);
        add(machine(change), text(&change["effect"]), &change["resource"], detail);
    }
    let steps =
        [("unpredictable", "unpredictable"), ("actions", "run"), ("handlers", "run"), ("passing", "passing")];
    for (list, effect) in steps {
        for step in items(&document[list]) {
            add(machine(step), effect, &step["what"], text(&step["detail"]).to_owned());
        }
    }
    for hook in items(&document["hooks"]) {
        add("any of its hosts".to_owned(), "hook", hook, String::new());
    }
    for (name, stack) in document["stacks"].as_object().into_iter().flatten() {
        if stack.is_object() && stack.get("outline").is_none() {
            add(name.clone(), "unknown", &Value::Null, "An earlier release made the plan.".to_owned());
        }
        for change in items(&stack["outline"]["changes"]) {
            let detail = items(&change["attributes"]).map(text).collect::<Vec<_>>().join(", ");
            add(name.clone(), text(&change["effect"]), &change["address"], detail);
        }
    }
    lines
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn transitions(list: &Value) -> String {
    let one = |it: &Value| match (text(&it["name"]), it["from"].as_str(), it["to"].as_str()) {
        (name, None, None) => name.to_owned(),
        (name, None, Some(new)) => format!("{name}: {new}"),
        (name, Some(old), new) => format!("{name}: {old} -> {}", new.unwrap_or("null")),
    };
    items(list).map(one).collect::<Vec<_>>().join(", ")
}

impl PlanSummary {
    /// Such as `waiting for 2 approvals`.
    pub fn standing(&self) -> String {
        match (self.state, self.needed.saturating_sub(self.given)) {
            (PlanState::Waiting, 1) => "waiting for 1 approval".to_owned(),
            (PlanState::Waiting, lacking) => format!("waiting for {lacking} approvals"),
            (state, _) => crate::word_of(state),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_covers_every_value_and_no_layout() {
        let digest = |text: &str| plan_digest(&serde_json::from_str(text).unwrap());
        let plain = digest(r#"{"a":[1,{"b":"é","c":null}],"d":true}"#);
        for (text, is_same) in [
            ("{\r\n\t\"d\": true,\r\n\t\"a\": [1, {\"c\": null, \"b\": \"\\u00e9\"}]\r\n}\r\n", true),
            (r#"{"a":[{"b":"é","c":null},1],"d":true}"#, false),
            (r#"{"a":[1,{"b":"e","c":null}],"d":true}"#, false),
            (r#"{"a":[1,{"b":"é"}],"d":true}"#, false),
            (r#"{"a":[1,{"b":"é","c":null}],"d":true,"e":0}"#, false),
        ] {
            assert_eq!(digest(text) == plain, is_same, "{text}");
        }
    }
}

//! A plan as a file. Every later release opens format 1.

use std::path::Path;

use aplomb_pytext::{numbered, whole};
use aplomb_template::{Error, Result, cannot};
use serde::{Deserialize, Serialize};

use super::{Plan, Planned, Seal};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedPlan {
    format: u32,
    pub selection: Selection,
    #[serde(flatten)]
    pub plan: Plan,
    seal: Seal,
}

/// What the command line chose. Paths are relative to the repository's root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub playbooks: Vec<String>,
    pub inventory: Vec<String>,
    pub limit: Option<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub start_at_task: Option<String>,
}

/// The part of a plan that a reviewer or a policy relies on.
fn summary(plan: &Plan) -> String {
    let Plan { hosts, changes, unpredictable, actions, handlers, held, .. } = plan;
    let read = serde_json::json!([hosts, changes, unpredictable, actions, handlers, held]);
    match &plan.particulars {
        Some(particulars) => serde_json::json!([read, plan.project, particulars]).to_string(),
        None => read.to_string(),
    }
}

/// The summary, and all else that an approver or a host relies on.
fn whole_summary(plan: &Plan) -> String {
    let Plan { commit, uncommitted, by, authors, hooks, delegates, passing, .. } = plan;
    serde_json::json!([summary(plan), commit, uncommitted, by, authors, hooks, delegates, passing])
        .to_string()
}

impl SavedPlan {
    pub fn new(planned: &Planned, selection: Selection) -> Result<SavedPlan> {
        let uncommitted = planned.plan.commit.as_deref().map(|commit| planned.premises.inputs.unlike(commit));
        let plan = Plan { uncommitted: uncommitted.unwrap_or_default(), ..planned.plan.clone() };
        let seal = planned.premises.seal(&whole_summary(&plan))?;
        Ok(SavedPlan { format: FORMAT, selection, plan, seal })
    }

    /// Fails if the repository, the variables or an affected resource has moved since it was saved.
    pub fn require_same(&self, now: &Planned) -> Result<()> {
        let verify = |summary: String| now.premises.verify(&self.seal, &summary);
        // Earlier releases sealed less.
        verify(whole_summary(&self.plan)).or_else(|_| verify(summary(&self.plan)))
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        whole::write(path, format!("{:#}\n", self.to_json()), whole::ORDINARY).map_err(cannot("write", path))
    }

    pub fn of(document: &serde_json::Value) -> Result<SavedPlan> {
        let not_a_plan = |error| {
            Error::invalid(format!("this is not a saved plan: {error}"))
                .with_hint("`aplomb plan -o FILE` writes one")
        };
        if let Some(found) = document["format"].as_u64() {
            numbered::require_format(found, FORMAT)
                .map_err(|why| Error::invalid(format!("the plan {why}")))?;
        }
        SavedPlan::deserialize(document).map_err(not_a_plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Effect;

    const FORMAT_1: &str = include_str!("../../fixtures/plan-format-1.json");

    #[test]
    fn format_1_opens_whole() {
        let saved = SavedPlan::of(&serde_json::from_str(FORMAT_1).unwrap()).unwrap();
        assert_eq!(saved.plan.having(Effect::Destroy).count(), 1);
        assert_eq!(saved.to_json(), serde_json::from_str::<serde_json::Value>(FORMAT_1).unwrap());
    }

    #[test]
    fn other_files_are_named_for_what_they_are() {
        let newer = FORMAT_1.replacen("\"format\": 1", "\"format\": 2", 1);
        for (text, message) in [
            (&*newer, "the plan has format 2, and this release reads 1"),
            (r#"{"format": 1, "stacks": {}}"#, "this is not a saved plan: missing field"),
            ("[]", "this is not a saved plan"),
        ] {
            let error = SavedPlan::of(&serde_json::from_str(text).unwrap()).unwrap_err();
            assert!(error.message().starts_with(message), "{}", error.message());
        }
    }
}

//! What a saved plan of stacks says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Change, Changes, Effect, Property};

#[derive(Deserialize)]
pub struct StackPlan {
    stacks: BTreeMap<String, Option<Basis>>,
}

#[derive(Deserialize)]
struct Basis {
    /// Older plans have none.
    outline: Option<StackOutline>,
}

/// What a saved plan tells of one stack. It holds no value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StackOutline {
    pub project: Option<String>,
    pub groups: Vec<String>,
    pub changes: Vec<ObjectChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub address: String,
    #[serde(rename = "type")]
    pub object_type: String,
    pub effect: Effect,
    pub attributes: Vec<String>,
}

impl From<StackPlan> for Changes {
    fn from(plan: StackPlan) -> Changes {
        let (mut changes, mut projects) = (Vec::new(), BTreeSet::new());
        // A stack with no basis is waiting, and the plan does not apply it.
        for (stack, basis) in plan.stacks.into_iter().filter_map(|(name, basis)| Some((name, basis?))) {
            let unknown = Change {
                host: Some(String::new()),
                stack,
                kind: Some("object".to_owned()),
                path: Some(String::new()),
                bridged: Some(false),
                delegated: Some(false),
                ..Change::default()
            };
            let Some(outline) = basis.outline else {
                changes.push(unknown);
                continue;
            };
            let groups: Arc<[String]> = outline.groups.into();
            projects.insert(outline.project);
            changes.extend(outline.changes.into_iter().map(|one| Change {
                groups: Some(groups.clone()),
                name: Some(one.address),
                module: Some(one.object_type),
                effect: Some(one.effect),
                properties: Some(
                    one.attributes.into_iter().map(|name| Property { name, to: None }).collect(),
                ),
                ..unknown.clone()
            }));
        }
        Changes { project: projects.pop_first().flatten().filter(|_| projects.is_empty()), changes }
    }
}

//! The changes of a saved plan, of hosts or of stacks, as one list.

mod hosts;
mod stacks;

use std::sync::Arc;

use aplomb_pytext::numbered::require_format;
use aplomb_pytext::path::normalize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::hosts::HostPlan;
use self::stacks::StackPlan;
pub use self::stacks::{ObjectChange, StackOutline};

const FORMAT: u32 = 1;
/// The kind of a task that names no resource, such as a command.
pub const TASK: &str = "task";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub project: Option<String>,
    pub changes: Vec<Change>,
}

/// `None` always means that the plan does not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// The machine that changes, which for a delegated task is the delegate. Empty in a stack.
    pub host: Option<String>,
    /// Empty on a host.
    pub stack: String,
    /// The host's inventory groups, or the stack's name and environment.
    pub groups: Option<Arc<[String]>>,
    /// `file`, `line`, `package` and so on; `object` in a stack; [`TASK`].
    pub kind: Option<String>,
    pub name: Option<String>,
    /// Absolute and normalised. Empty for what has none.
    pub path: Option<String>,
    pub effect: Option<Effect>,
    /// The plan does not say whether the resource exists, so an update may be a creation.
    pub may_create: bool,
    /// Without `ansible.builtin.`. In a stack, the resource's type.
    pub module: Option<String>,
    pub bridged: Option<bool>,
    pub delegated: Option<bool>,
    pub task: String,
    /// `FILE:LINE`, or empty.
    pub source: String,
    /// Each with its new value, if the plan holds that.
    pub properties: Option<Vec<Property>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Property {
    pub name: String,
    pub to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Destroy,
    Replace,
    Update,
    Create,
    /// A command, a restart or the like.
    Run,
}

impl Effect {
    pub const ALL: [Effect; 5] =
        [Effect::Destroy, Effect::Replace, Effect::Update, Effect::Create, Effect::Run];
}

impl Changes {
    /// `plan` is what `aplomb plan -o` or `aplomb stack plan -o` wrote.
    pub fn of_plan(plan: &Value) -> Result<Changes, String> {
        let found = plan["format"].as_u64().ok_or("this is not a saved plan: it has no `format`")?;
        require_format(found, FORMAT).map_err(|why| format!("the plan {why}"))?;
        let read = match (plan.get("stacks"), plan.get("seal")) {
            (Some(_), Some(_)) => {
                return Err("this is not a saved plan: it is of both hosts and stacks".to_owned());
            }
            (Some(_), None) => StackPlan::deserialize(plan).map(Changes::from),
            (None, _) => HostPlan::deserialize(plan).map(Changes::from),
        };
        read.map_err(|error| format!("this is not a saved plan: {error}"))
    }
}

impl Change {
    /// The host, or `stack:NAME`.
    pub fn place(&self) -> String {
        match &self.host {
            _ if !self.stack.is_empty() => format!("stack:{}", self.stack),
            Some(host) => host.clone(),
            None => "an unknown host".to_owned(),
        }
    }

    /// `KIND:NAME`, such as `file:/etc/motd` or `task:shell`. A line counts as its file.
    pub fn resource(&self) -> Option<String> {
        match self.path.as_deref()? {
            "" => Some(format!("{}:{}", self.kind.as_ref()?, self.name.as_ref()?)),
            path => Some(format!("file:{path}")),
        }
    }

    fn about(self, resource: &str) -> Change {
        let (kind, name) = resource.split_once(':').unwrap_or(("file", resource));
        let path = match kind {
            "file" | "checkout" => absolute(name),
            "line" => absolute(&file_of_line(name)),
            _ => Some(String::new()),
        };
        let name = path.clone().filter(|_| kind == "file").unwrap_or_else(|| name.to_owned());
        Change { kind: Some(kind.to_owned()), name: Some(name), path, ..self }
    }
}

fn absolute(path: &str) -> Option<String> {
    // POSIX keeps two leading slashes.
    path.starts_with('/').then(|| normalize(&format!("/{}", path.trim_start_matches('/'))))
}

fn file_of_line(name: &str) -> String {
    name.split('#').next().unwrap_or(name).replace("%23", "#").replace("%25", "%")
}

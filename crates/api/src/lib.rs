//! What the server and its clients say to each other.

mod access;
mod agent;
mod audit;
mod change;
mod event;
mod finding;
mod fleet;
mod order;
mod plan;
mod policy;
mod report;
mod rollout;
pub mod waves;

pub use access::{Grant, Identity, Issued, Member, NewToken, Permission, Role, Tenant, Token};
pub use agent::{
    Agent, Enrol, Enrolled, Enrolment, Instruction, Instructions, LONGEST_WAIT_SECONDS, NewEnrolments,
    OrderResult, Waiting,
};
pub use audit::{AuditEntry, AuditHead};
pub use change::{Change, Changes, Effect, ObjectChange, Property, StackOutline, TASK};
pub use event::{Event, EventPage};
pub use finding::{Commit, Content, Difference, Finding, Hold, Side, Verdict, fit_findings, json_length};
pub use fleet::{Account, Counts, Dossier, Fleet, HoldInForce, PushStanding, Standing};
pub use order::{Action, Delivery, NewOrder, NewStop, Order, OrderState, Patience, Stop, is_commit};
pub use plan::{
    APPROVAL_LIFE, Approval, BrokenGlass, NewApproval, PLAN_LIFE, PlanDetail, PlanLine, PlanState,
    PlanSummary, Rejection, SignedStatement, Submission, plan_authors, plan_digest, plan_lines,
};
pub use policy::{
    Decision, Denial, Exception, PolicyFile, Ruling, Share, covers_resource, lies_above, with_kind,
};
pub use report::{Origin, PushRollout, PushState, PushWave, Receipt, Report, Subject, SubjectKind};
pub use rollout::{NewRollout, Rollout, RolloutState, Wave, WaveState};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The body of every answer that is not a success.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub error: String,
}

/// The word that stands for a variant in JSON, and so in the database and on the command line.
pub fn word_of(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

pub fn from_word<T: DeserializeOwned>(word: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(word.into())
}

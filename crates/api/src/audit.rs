//! The audit log's chain.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// From 1, with no gaps.
    pub number: i64,
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// Absent for what concerns the whole organisation.
    pub tenant: Option<String>,
    pub actor: String,
    /// Such as `token.create`.
    pub action: String,
    pub detail: String,
    /// Covers this entry and, through the hash before it, all earlier ones.
    pub hash: String,
}

/// An entry's place and hash. Kept elsewhere, it later proves that nothing up to it was rewritten.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditHead {
    pub number: i64,
    pub hash: String,
}

impl AuditEntry {
    pub fn hash_after(&self, previous: &str) -> String {
        let AuditEntry { number, time, tenant, actor, action, detail, .. } = self;
        let fields =
            serde_json::json!([previous, number, time.as_millisecond(), tenant, actor, action, detail]);
        blake3::hash(fields.to_string().as_bytes()).to_string()
    }
}

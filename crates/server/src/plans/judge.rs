//! What policy says of a plan now.

use aplomb_api::Changes;
use serde_json::Value;

use crate::access::Scope;
use crate::app::App;
use crate::failure::{Failure, Result};

pub struct Ruling {
    pub denials: Vec<String>,
    pub needed: u32,
}

/// Every plan needs one approval, and policy may ask for more.
pub async fn judge(app: &App, scope: &Scope, document: &Value, submitter: &str) -> Result<Ruling> {
    let changes = tokio::task::block_in_place(|| Changes::of_plan(document)).map_err(Failure::invalid)?;
    let decision = crate::policies::judge(app, scope, changes, submitter, 1).await?;
    let standing = decision.denials.iter().filter(|denial| denial.approvals.is_none());
    Ok(Ruling {
        denials: standing.map(ToString::to_string).collect(),
        needed: decision.approvals_needed.max(1),
    })
}

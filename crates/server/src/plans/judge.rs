//! What policy says of a plan now.

use serde_json::Value;

use crate::access::Scope;
use crate::app::App;
use crate::failure::Result;

pub struct Ruling {
    pub denials: Vec<String>,
    pub needed: u32,
}

pub async fn judge(_app: &App, _scope: &Scope, _document: &Value) -> Result<Ruling> {
    Ok(Ruling { denials: Vec::new(), needed: 1 })
}

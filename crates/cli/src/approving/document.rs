//! A saved plan as approvals see it, and the file of approvals that goes with it.

use std::path::{Path, PathBuf};

use aplomb_api::{Changes, plan_digest};
use aplomb_protocol::approval::{FORMAT, Signed};
use aplomb_pytext::{numbered, whole};
use aplomb_template::{Error, Result, cannot};
use serde_json::{Value, json};

/// Of hosts or of stacks. Whatever is shown, signed or carried out is read from this one value.
pub struct Document {
    pub value: Value,
    pub digest: String,
}

fn read_json(path: &Path, what: &str) -> Result<Value> {
    let text = aplomb_pytext::bounded::read_to_string(path).map_err(cannot("read", path))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Error::invalid(format!("this is not {what}: {error}")).context(path.display()))
}

impl Document {
    pub fn of(value: Value) -> Document {
        Document { digest: plan_digest(&value), value }
    }

    pub fn read(path: &Path) -> Result<Document> {
        let value = read_json(path, "a saved plan")?;
        Changes::of_plan(&value).map_err(|why| Error::invalid(why).context(path.display()))?;
        Ok(Document::of(value))
    }

    pub fn is_of_stacks(&self) -> bool {
        self.value.get("stacks").is_some()
    }
}

/// Where a plan's approvals are looked for.
pub fn approvals_beside(plan: &Path) -> PathBuf {
    plan.with_added_extension("approvals")
}

pub fn read_approvals(path: &Path) -> Result<Vec<Signed>> {
    let (what, mut file) = ("a file of approvals", read_json(path, "a file of approvals")?);
    let read = match file["format"].as_u64().map(|found| numbered::require_format(found, FORMAT)) {
        Some(Ok(())) => serde_json::from_value(file["approvals"].take())
            .map_err(|error| format!("this is not {what}: {error}")),
        Some(Err(why)) => Err(format!("it {why}")),
        None => Err(format!("this is not {what}: it has no `format`")),
    };
    read.map_err(|why| Error::invalid(why).context(path.display()))
}

pub fn write_approvals(path: &Path, approvals: &[Signed]) -> Result<()> {
    let text = format!("{:#}\n", json!({"format": FORMAT, "approvals": approvals}));
    whole::write(path, text, whole::ORDINARY).map_err(cannot("write", path))
}

//! Lookups that read the controller's files.

use aplomb_template::{Result, Value};

use super::Lookup;
use crate::sources::read_text;

pub fn file(lookup: &Lookup) -> Result<Vec<Value>> {
    let run = lookup.vars.run;
    let (lstrip, rstrip) = (lookup.flag("lstrip", false)?, lookup.flag("rstrip", true)?);
    lookup.each(|name| {
        let (whole, vaulted) = read_text(&lookup.vars.find("files", &name.to_string())?.path, &run.loader)?;
        let text = if lstrip { whole.trim_start() } else { &whole };
        let text = if rstrip { text.trim_end() } else { text };
        Ok(if vaulted { run.secret(text.to_owned()).into() } else { text.into() })
    })
}

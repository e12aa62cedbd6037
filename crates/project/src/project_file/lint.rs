//! The `lint` section.

use aplomb_template::{Origin, Result, Text, Value};

use super::section::Section;

/// An entry of `lint.ignore`.
#[derive(Clone, Debug)]
pub struct Ignored {
    pub rule: Text,
    /// Written as in `.gitignore`. Without any, every file.
    pub paths: Vec<Text>,
    pub reason: Text,
}

pub fn read((value, origin): (&Value, Option<&Origin>)) -> Result<Vec<Ignored>> {
    let lint = Section::new(value, "`lint`", origin, &["ignore"])?;
    lint.items("ignore").iter().map(|entry| ignored(entry, lint.entry("ignore").1)).collect()
}

fn ignored(value: &Value, origin: Option<&Origin>) -> Result<Ignored> {
    let entry = Section::new(value, "an entry of `ignore`", origin, &["rule", "path", "reason"])?;
    let paths = entry.texts("path")?;
    if paths.is_empty() && !entry.entry("path").0.is_none() {
        return Err(entry.fault("path", "names no file").with_hint("leave it out to mean every file"));
    }
    Ok(Ignored {
        rule: entry.text("rule")?.ok_or_else(|| entry.fault("rule", "must say which rule to ignore"))?,
        paths,
        reason: entry.text("reason")?.ok_or_else(|| entry.fault("reason", "must say why this is ignored"))?,
    })
}

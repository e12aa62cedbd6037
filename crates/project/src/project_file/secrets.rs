//! The `secrets` section.

use std::path::{Path, PathBuf};

use aplomb_template::{Origin, Result, Text, Value};

use super::section::Section;

#[derive(Clone, Debug, Default)]
pub struct SecretRules {
    pub files: Vec<SecretFile>,
    /// Patterns of files that are no secrets, whatever they look like. They start at the project's folder.
    pub ignore: Vec<Text>,
}

/// Both paths are absolute.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretFile {
    pub sealed: PathBuf,
    pub clear: Option<PathBuf>,
}

pub fn read((value, origin): (&Value, Option<&Origin>), root: &Path) -> Result<SecretRules> {
    let secrets = Section::new(value, "`secrets`", origin, &["files", "ignore"])?;
    let absolute =
        |name: &Text| aplomb_pytext::path::normalize(&root.join(name.as_str()).to_string_lossy()).into();
    let file = |value: &Value| {
        if let Some(name) = value.as_text() {
            return Ok(SecretFile { sealed: absolute(name), clear: None });
        }
        let entry =
            Section::new(value, "an entry of `files`", secrets.entry("files").1, &["sealed", "clear"])?;
        let sealed =
            entry.text("sealed")?.ok_or_else(|| entry.fault("sealed", "must name the sealed file"))?;
        let file =
            SecretFile { sealed: absolute(&sealed), clear: entry.text("clear")?.as_ref().map(absolute) };
        match &file.clear {
            Some(clear) if *clear == file.sealed => {
                Err(entry.fault("clear", "must name another file than `sealed`"))
            }
            _ => Ok(file),
        }
    };
    Ok(SecretRules {
        files: secrets.items("files").iter().map(file).collect::<Result<_>>()?,
        ignore: secrets.texts("ignore")?,
    })
}

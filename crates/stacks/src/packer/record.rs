//! What a template's last build was made from, and what it made. It lies in the repository, to be committed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use aplomb_template::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::inputs::Inputs;
use crate::state::{Output, Outputs};
use crate::{Instance, stored};

const FORMAT: u32 = 1;
const FOLDER: &str = "aplomb-builds";
pub const OUTPUTS: [&str; 3] = ["image_id", "image_ids", "image_files"];

#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub time: String,
    pub ingredients: Ingredients,
    pub artifacts: Vec<Artifact>,
}

/// Digests, by file and by `var.NAME`.
pub type Ingredients = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
pub struct Artifact {
    pub build: String,
    pub id: String,
    pub files: Vec<String>,
}

impl Record {
    pub fn outputs(&self) -> Outputs {
        let artifacts = || self.artifacts.iter();
        let values = [
            artifacts().next().map_or(Json::Null, |first| first.id.as_str().into()),
            artifacts().map(|artifact| (artifact.build.as_str(), artifact.id.as_str())).collect(),
            artifacts().flat_map(|artifact| &artifact.files).map(String::as_str).collect(),
        ];
        let outputs = values.map(|value| Output { value, sensitive: false });
        OUTPUTS.map(String::from).into_iter().zip(outputs).collect()
    }

    /// The names of the ingredients that are not as they were.
    pub fn differing(&self, now: &Ingredients) -> Vec<String> {
        let names: BTreeSet<&String> = self.ingredients.keys().chain(now.keys()).collect();
        names.into_iter().filter(|name| self.ingredients.get(*name) != now.get(*name)).cloned().collect()
    }
}

impl Instance {
    pub fn build_record_file(&self) -> PathBuf {
        self.shared.file.root().join(FOLDER).join(format!("{}.json", self.name()))
    }

    pub(crate) fn build_record(&self) -> Result<Option<Record>> {
        stored::read(&self.build_record_file(), FORMAT)
    }

    pub(crate) fn record_build(&self, ingredients: Ingredients, artifacts: Vec<Artifact>) -> Result<()> {
        let (file, time) = (self.build_record_file(), format!("{:.0}", jiff::Timestamp::now()));
        let folder = file.parent().unwrap_or(&file);
        std::fs::create_dir_all(folder).map_err(stored::cannot("make", folder))?;
        stored::write(&file, &Record { format: FORMAT, time, ingredients, artifacts }, stored::PUBLIC)
    }

    /// A sensitive value is left out, since a digest in Git would let it be guessed.
    pub(crate) fn ingredients(&self, inputs: &Inputs) -> Result<Ingredients> {
        let (source, entry) = (self.source()?, &self.entry);
        if let Some(gone) = entry.files.iter().find(|file| !file.exists()) {
            let message = format!("{} in `files` does not exist", self.shared.relative(gone));
            return Err(aplomb_template::Error::invalid(message));
        }
        let files =
            source.files.iter().chain(&source.variable_files).chain(&entry.var_files).chain(&entry.files);
        let mut digests = self.file_digests(files)?;
        let is_sensitive =
            |name: &str| source.variables.get(name).is_some_and(|variable| variable.is_sensitive);
        let open = inputs.iter().filter(|(name, input)| !input.sensitive && !is_sensitive(name));
        digests.extend(
            open.map(|(name, input)| (format!("var.{name}"), stored::digest(input.value.to_string()))),
        );
        Ok(digests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_format_1_is_read() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/build-format-1.json");
        let record: Record = stored::read(file.as_ref(), FORMAT).unwrap().unwrap();
        assert_eq!(record.outputs()["image_files"].value, serde_json::json!(["base.img"]));
        assert_eq!(record.differing(&Ingredients::new()), ["image/base.pkr.hcl"]);
    }
}

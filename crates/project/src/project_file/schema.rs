//! The JSON Schema of `aplomb.yml`, for editors.

use aplomb_template::{Result, json, yaml};

pub fn json_schema() -> Result<String> {
    let schema = yaml::load_data(include_str!("schema.yml"))?.value;
    let options = json::Options { sort_keys: false, ..json::Options::pretty(2) };
    Ok(json::dump(&schema, &options)? + "\n")
}

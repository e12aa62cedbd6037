//! Facts that the host's own files and tools supply.

use std::path::Path;

use aplomb_protocol::{Data, Fields, fields};
use serde_json::Value;

use super::{Folder, Survey, ini};
use crate::host::process::{Command, is_executable};
use crate::{Failure, Result};

pub fn facts(survey: &mut Survey) -> Result<Fields> {
    let folder = survey.question.local_folder;
    let mut facts = Fields::new();
    for file in Folder::open(folder).names() {
        let Some(name) = file.strip_suffix(".fact").filter(|_| !file.starts_with('.')) else { continue };
        // As in Ansible, a fact that cannot be had holds the reason.
        let value = load(survey, &folder.join(&file))?.unwrap_or_else(|reason| {
            survey.warnings.push(reason.clone());
            reason.into()
        });
        facts.insert(name.to_owned(), value);
    }
    Ok(fields! { "local" => facts })
}

fn load(survey: &mut Survey, path: &Path) -> Result<std::result::Result<Data, String>> {
    let shown = path.display();
    let text = if let Err(error) = path.metadata() {
        Err(format!("Could not stat fact ({shown}): {error}"))
    } else if is_executable(path) {
        let running =
            survey.host.start(&Command::new([shown.to_string()])).map_err(Failure::cannot("run", path))?;
        match survey.host.finish_within(running, survey.question.timeout)? {
            Some(output) if output.rc == 0 => Ok(output.stdout),
            Some(output) => Err(format!(
                "Failure executing fact script ({shown}), rc: {}, err: {}",
                output.rc, output.stderr
            )),
            None => Err(format!(
                "The fact script {shown} was ended, since it gave no answer within gather_timeout."
            )),
        }
    } else {
        survey
            .host
            .read(path)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .map_err(|error| Failure::from(error).message)
    };
    let unreadable = |text: &str| {
        let form = if ini::has_sections(text) { "ini" } else { "JSON or ini" };
        format!("error loading facts as {form} - please check content: {shown}")
    };
    Ok(text.and_then(|text| {
        let text = text.trim_start_matches('\u{feff}');
        from_json(text).or_else(|| ini::parse(text).map(Data::Map)).ok_or_else(|| unreadable(text))
    }))
}

/// The facts of Facter or Ohai, where it is installed.
pub fn from_tool(survey: &mut Survey, program: &str, arguments: &[&str]) -> Result<Fields> {
    Ok(match survey.ask(program, arguments)?.as_deref().and_then(from_json) {
        Some(Data::Map(facts)) => facts,
        _ => Fields::new(),
    })
}

pub fn from_json(text: &str) -> Option<Data> {
    fn convert(value: Value) -> Data {
        match value {
            Value::Null => Data::Null,
            Value::Bool(flag) => flag.into(),
            Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Data::Int),
            Value::String(text) => text.into(),
            Value::Array(items) => Data::List(items.into_iter().map(convert).collect()),
            Value::Object(fields) => {
                Data::Map(fields.into_iter().map(|(name, value)| (name, convert(value))).collect())
            }
        }
    }
    serde_json::from_str(text).ok().map(convert)
}

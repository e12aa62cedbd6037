//! Rendering a template file, for the lookup and the module of that name.

use std::os::unix::fs::MetadataExt;

use aplomb_project::boolean;
use aplomb_template::{Dict, Error, Result, Scope, Syntax, Text, Value, dict};

use super::Lookup;
use crate::sources::Found;
use crate::variables::Vars;

pub const OPTIONS: &[&str] = &[
    "block_end_string",
    "block_start_string",
    "comment_end_string",
    "comment_start_string",
    "convert_data",
    "jinja2_native",
    "lstrip_blocks",
    "template_vars",
    "trim_blocks",
    "variable_end_string",
    "variable_start_string",
];

pub fn lookup(lookup: &Lookup) -> Result<Vec<Value>> {
    let more = lookup.options.get("template_vars").and_then(Value::as_dict).cloned().unwrap_or_default();
    lookup.each(|name| {
        let file = lookup.vars.find("templates", &name.to_string())?;
        Ok(render(lookup.vars, &file, name, lookup.options, more.clone())?.into())
    })
}

/// `name` is the template as the task named it.
pub fn render(vars: &Vars, file: &Found, name: &Value, options: &Dict, more: Dict) -> Result<Text> {
    let source = vars.template_source(file)?;
    let mut own =
        dict! { "template_path" => name.clone(), "template_fullpath" => file.path.display().to_string() };
    if source.contains("template_") {
        own.extend(about_the_controller(vars, file, &source)?);
    }
    if vars.defined("ansible_managed")?.is_none() {
        let managed = vars.run.options.settings.ansible_managed.as_deref().unwrap_or("Ansible managed");
        let managed = managed.replace("{file}", &name.to_string());
        own.insert("ansible_managed".into(), Text::trusted(managed, None).into());
    }
    own.extend(more);
    let inner = vars.for_template(&file.path, own);
    let text = inner.templar().render_file(&source, &syntax(options)?);
    vars.absorb(&inner);
    text.map(|text| if source.is_secret() { text.into_secret() } else { text })
}

fn about_the_controller(vars: &Vars, file: &Found, source: &str) -> Result<Dict> {
    if source.contains("template_run_date") {
        vars.note_volatile()?;
    }
    let shown = |time: jiff::ZonedDateTime| time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
    let modified = file.metadata.modified().ok().and_then(|time| jiff::ZonedDateTime::try_from(time).ok());
    Ok(dict! {
        "template_host" => rustix::system::uname().nodename().to_string_lossy().into_owned(),
        "template_uid" => file.metadata.uid(),
        "template_mtime" => modified.map(shown),
        "template_run_date" => shown(jiff::ZonedDateTime::now()),
    })
}

fn syntax(options: &Dict) -> Result<Syntax> {
    let mut syntax = Syntax::default();
    for (name, value) in options.iter().filter(|(_, value)| !value.is_none()) {
        match name.as_str().unwrap_or_default() {
            "block_start_string" => syntax.block.0 = value.to_string(),
            "block_end_string" => syntax.block.1 = value.to_string(),
            "variable_start_string" => syntax.variable.0 = value.to_string(),
            "variable_end_string" => syntax.variable.1 = value.to_string(),
            "comment_start_string" => syntax.comment.0 = value.to_string(),
            "comment_end_string" => syntax.comment.1 = value.to_string(),
            "trim_blocks" => syntax.trim_blocks = boolean(value)?,
            "lstrip_blocks" => syntax.lstrip_blocks = boolean(value)?,
            "newline_sequence" => {
                syntax.newline = value.to_string().replace("\\n", "\n").replace("\\r", "\r")
            }
            _ => {}
        }
    }
    if !["\n", "\r", "\r\n"].contains(&syntax.newline.as_str()) {
        return Err(Error::invalid(r"newline_sequence needs to be one of: \n, \r or \r\n"));
    }
    Ok(syntax)
}

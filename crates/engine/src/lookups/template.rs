//! Rendering a template file, for the lookup and the module of that name.

use std::os::unix::fs::MetadataExt;
use std::time::{SystemTime, UNIX_EPOCH};

use aplomb_project::boolean;
use aplomb_template::{DateTime, Dict, Error, Result, Scope, Syntax, Templar, Text, Value, dict};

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
        output(lookup.vars, &file, name, lookup.options, more.clone(), |templar, source, syntax| {
            templar.file_value(source, syntax)
        })
    })
}

/// `name` is the template as the task named it.
pub fn render(vars: &Vars, file: &Found, name: &Value, options: &Dict, more: Dict) -> Result<Text> {
    let as_text = |templar: &Templar, source: &Text, syntax: &Syntax| {
        templar.render_file(source, syntax).map(Value::from)
    };
    Ok(output(vars, file, name, options, more, as_text)?.as_text().cloned().unwrap_or_else(|| "".into()))
}

fn output(
    vars: &Vars,
    file: &Found,
    name: &Value,
    options: &Dict,
    more: Dict,
    render: fn(&Templar, &Text, &Syntax) -> Result<Value>,
) -> Result<Value> {
    let source = vars.template_source(file)?;
    let mut own =
        dict! { "template_path" => name.clone(), "template_fullpath" => file.path.display().to_string() };
    if source.contains("template_") {
        own.extend(about_the_controller(vars, file, &source)?);
    }
    if vars.defined("ansible_managed")?.is_none() {
        own.insert("ansible_managed".into(), Text::trusted(managed(vars, file)?, None).into());
    }
    own.extend(more);
    let inner = vars.for_template(&file.path, own);
    let value = render(&inner.templar(), &source, &syntax(options)?);
    vars.absorb(&inner);
    let mut value = value?;
    match &value {
        _ if !source.is_secret() => {}
        Value::Str(text) => value = vars.run.secret(text.to_string()).into(),
        _ => vars.run.loader.conceal(&mut value),
    }
    Ok(value)
}

fn about_the_controller(vars: &Vars, file: &Found, source: &str) -> Result<Dict> {
    if source.contains("template_run_date") {
        vars.note_volatile()?;
    }
    Ok(dict! {
        "template_host" => host_name(),
        "template_uid" => owner(file),
        "template_mtime" => local_time(file.metadata.modified().unwrap_or(UNIX_EPOCH)),
        "template_run_date" => local_time(SystemTime::now()),
    })
}

/// The `ansible_managed` setting, with its placeholders and the template's time filled in.
fn managed(vars: &Vars, file: &Found) -> Result<String> {
    let Some(pattern) = &vars.run.options.settings.ansible_managed else {
        return Ok("Ansible managed".into());
    };
    let mut filled = String::new();
    let mut rest = pattern.as_str();
    while let Some(at) = rest.find(['{', '}']) {
        filled.push_str(&rest[..at]);
        rest = &rest[at..];
        let known =
            ["{{", "}}", "{file}", "{host}", "{uid}"].into_iter().find(|known| rest.starts_with(known));
        let known =
            known.ok_or_else(|| Error::invalid("`ansible_managed` knows only {file}, {host} and {uid}"))?;
        filled.push_str(&match known {
            "{file}" => "{{ template_path }}".to_owned(),
            "{host}" => host_name(),
            "{uid}" => owner(file).to_string(),
            doubled => doubled[1..].to_owned(),
        });
        rest = &rest[known.len()..];
    }
    local_time(file.metadata.modified().unwrap_or(UNIX_EPOCH)).strftime(&(filled + rest))
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The name of a file's owner, or else the number.
fn owner(file: &Found) -> Value {
    let (uid, users) = (file.metadata.uid(), std::fs::read_to_string("/etc/passwd").unwrap_or_default());
    let user = users.lines().find(|line| line.split(':').nth(2).is_some_and(|id| id.parse() == Ok(uid)));
    user.and_then(|line| line.split(':').next()).map_or(uid.into(), Value::from)
}

fn local_time(time: SystemTime) -> DateTime {
    let microseconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64;
    let instant = jiff::Timestamp::from_microsecond(microseconds).unwrap_or_default();
    DateTime::naive(jiff::tz::TimeZone::system().to_datetime(instant))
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

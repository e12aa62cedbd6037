//! The lookup `community.sops.sops` and the action `community.sops.load_vars`.

use std::sync::Arc;

use aplomb_project::settings::SOPS_KEY_OPTIONS;
use aplomb_project::{Loader, fault_in};
use aplomb_secrets::sops::{Format, Keys};
use aplomb_template::{Dict, Error, ErrorKind, Result, Scope, Value, dict};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::actions::{Args, Prepared};
use crate::execution::{Effect, Execution, Reply};
use crate::lookups::Lookup;
use crate::variables::Learning;

pub const LOOKUP_OPTIONS: &[&str] = &with_key_options::<22>(&[
    "base64",
    "empty_on_not_exist",
    "extract",
    "input_type",
    "output_type",
    "register_result_as_secret",
    "rstrip",
]);
pub const LOAD_PARAMETERS: &[&str] =
    &with_key_options::<20>(&["expressions", "file", "name", "register_values_as_secrets", "return_method"]);

const fn with_key_options<const N: usize>(own: &[&'static str]) -> [&'static str; N] {
    assert!(N == own.len() + SOPS_KEY_OPTIONS.len());
    let (mut all, mut at) = ([""; N], 0);
    while at < N {
        all[at] = if at < own.len() { own[at] } else { SOPS_KEY_OPTIONS[at - own.len()].0 };
        at += 1;
    }
    all
}

/// None if no option changes where keys are found.
fn keys(loader: &Loader, option: impl Fn(&str) -> Result<Option<Value>>) -> Result<Option<Keys>> {
    let mut variables = Vec::new();
    for (name, _, variable) in SOPS_KEY_OPTIONS {
        let Some(value) = option(name)? else { continue };
        let text = match value.as_list() {
            Some(items) => items.iter().map(Value::to_string).collect::<Vec<_>>().join(","),
            None => value.to_string(),
        };
        if name.ends_with("_key") || name.ends_with("_token") {
            loader.masker().add(&text);
        }
        variables.push((variable.to_owned(), text));
    }
    Ok((!variables.is_empty()).then(|| loader.sops_keys().with(variables)))
}

pub fn lookup(lookup: &Lookup) -> Result<Vec<Value>> {
    let (vars, run) = (lookup.vars, lookup.vars.run);
    let keys = keys(&run.loader, |name| match lookup.option(name) {
        Some(value) => vars.templar().materialize(value).map(Some),
        None => {
            let written = vars.variable(&format!("sops_{}", name.trim_start_matches("sops_")))?;
            Ok(written.map(|value| vars.resolve(&value)).transpose()?.filter(|value| !value.is_none()))
        }
    })?;
    let format = |option: &str| {
        let wrong = || Error::invalid(format!("`{option}` must be binary, json, yaml, dotenv or ini"));
        lookup.text(option).map(|name| Format::named(&name).ok_or_else(wrong)).transpose()
    };
    lookup.each(|name| {
        let path = match vars.find("files", &name.to_string()) {
            Err(error)
                if error.kind() != ErrorKind::Unknown && lookup.flag("empty_on_not_exist", false)? =>
            {
                return Ok("".into());
            }
            found => found?.path,
        };
        let content = run.loader.sops_content(&path, format("input_type")?, keys.as_ref())?;
        let output = format("output_type")?.unwrap_or(content.format);
        let bytes = match lookup.text("extract") {
            Some(part) => part.parse().and_then(|part| content.extract(&part, output)),
            None => content.render_as(output),
        };
        let bytes = bytes.map_err(|fault| fault_in(&path, fault))?;
        let bytes = if lookup.flag("rstrip", true)? { bytes.trim_ascii_end() } else { &bytes };
        let text = if lookup.flag("base64", false)? {
            BASE64_STANDARD.encode(bytes)
        } else {
            let binary = |_| {
                Error::invalid(format!("{} is not UTF-8 text", path.display())).with_hint("add `base64=true`")
            };
            String::from_utf8(bytes.to_vec()).map_err(binary)?
        };
        Ok(run.secret(text).into())
    })
}

pub fn load_vars(execution: &Execution, args: &Args) -> Result<Prepared> {
    let loader = &execution.flow.run.loader;
    let file = args.text(execution, "file")?.ok_or_else(|| Error::invalid("`load_vars` needs `file`"))?;
    let expressions = args.text(execution, "expressions")?;
    let (are_templates, rendered_now) = match expressions.as_deref() {
        None | Some("ignore") => (false, false),
        Some("lazy-evaluation") => (true, false),
        Some("evaluate-on-load") => (true, true),
        Some(_) => {
            return Err(Error::invalid("`expressions` must be ignore, evaluate-on-load or lazy-evaluation"));
        }
    };
    let path: Arc<_> = execution.vars.find("vars", &file)?.path.into();
    let content =
        loader.sops_content(&path, None, keys(loader, |name| args.get(execution, name))?.as_ref())?;
    let mut values = loader.sops_values(&content.trimmed(), &path, are_templates)?;
    if rendered_now {
        values = execution.vars.resolve(&values)?;
    }
    let variables: Arc<Dict> = match (args.get(execution, "name")?, values) {
        (Some(name), values @ Value::Dict(_)) => dict! { name => values }.into(),
        (None, Value::Dict(variables)) => variables,
        _ => return Err(Error::invalid(format!("{} must hold a mapping", path.display()))),
    };
    let files = vec![Value::from(path.display().to_string())];
    let fields =
        dict! { "ansible_included_var_files" => files, "ansible_facts" => Value::Dict(variables.clone()) };
    let effect = Effect::Learn { how: Learning::Included, variables, owner: execution.facts_owner()? };
    Ok(Prepared::Ready(Reply { effect: Some(effect), ..Reply::ok(fields) }))
}

//! `validate_argument_spec`, which also checks the arguments of roles.

use aplomb_project::boolean;
use aplomb_project::playbook::words;
use aplomb_template::{Dict, Error, Result, Templar, Value, dict, yaml};

use super::{Args, Prepared};
use crate::execution::{Execution, Reply};

pub const PARAMETERS: &[&str] = &["argument_spec", "provided_arguments", "validate_args_context"];

pub fn validate(execution: &Execution, args: &Args) -> Result<Prepared> {
    let templar = execution.vars.templar();
    let written =
        args.written("argument_spec").ok_or_else(|| Error::invalid("`argument_spec` is required"))?;
    // Descriptions often show templates as examples.
    let spec = templar.resolve_lenient(written)?;
    let options = mapping(spec.defined()?, "argument_spec")?;
    let mut given = Dict::default();
    for name in options.iter().flat_map(|(name, option)| spellings(name, option)) {
        let value = templar.variable(&name.to_string())?.filter(|value| !matches!(value, Value::Omit));
        given.extend(value.map(|value| (name.clone(), value)));
    }
    if let Some(provided) = args.get(execution, "provided_arguments")? {
        given.extend(mapping(&provided, "provided_arguments")?.clone());
    }
    let mut check = Check { templar: &templar, faults: Vec::new() };
    check.options(options, &given, "");

    let context = args.get(execution, "validate_args_context")?.unwrap_or_else(|| Dict::default().into());
    let mut fields = dict! { "validate_args_context" => context, "msg" => "The arg spec validation passed" };
    if check.faults.is_empty() {
        return Ok(Prepared::Ready(Reply::ok(fields)));
    }
    fields.extend(dict! {
        "msg" => format!("Validation of arguments failed:\n{}", check.faults.join("\n")),
        "argument_errors" => Value::from_iter(check.faults),
        "argument_spec_data" => if spec.fully_defined().is_ok() { spec.clone() } else { Value::None },
    });
    Ok(Prepared::Ready(Reply::failed(fields)))
}

fn mapping<'v>(value: &'v Value, what: &str) -> Result<&'v Dict> {
    value
        .as_dict()
        .ok_or_else(|| Error::invalid(format!("`{what}` must be a mapping, not {}", value.type_name())))
}

fn field<'v>(option: &'v Value, name: &str) -> &'v Value {
    option.as_dict().and_then(|option| option.get(name)).unwrap_or(&Value::None)
}

fn spellings<'v>(name: &'v Value, option: &'v Value) -> impl Iterator<Item = &'v Value> {
    [name].into_iter().chain(field(option, "aliases").as_items())
}

fn joined<'v>(values: impl IntoIterator<Item = &'v Value>, separator: &str) -> String {
    values.into_iter().map(Value::to_string).collect::<Vec<_>>().join(separator)
}

/// Messages never quote a given value, which may be a secret.
struct Check<'a> {
    templar: &'a Templar<'a>,
    faults: Vec<String>,
}

impl Check<'_> {
    /// `place` says which argument holds these, if any does. Gives them by their own names.
    fn options(&mut self, options: &Dict, given: &Dict, place: &str) -> Dict {
        let (mut values, mut missing) = (Dict::default(), Vec::new());
        for (name, option) in options {
            let required = boolean(field(option, "required")) == Ok(true);
            let default = Some(field(option, "default"))
                .filter(|value| !value.is_none() && value.fully_defined().is_ok());
            match spellings(name, option).find_map(|name| given.get(name)).or(default) {
                None => missing.extend(required.then_some(name)),
                Some(value) => {
                    if !value.is_none() || required || default.is_some() {
                        self.value(name, option, value, place);
                    }
                    values.insert(name.clone(), value.clone());
                }
            }
        }
        if !missing.is_empty() {
            missing.sort_by_key(|name| name.to_string());
            self.faults.push(format!("missing required arguments: {}{place}", joined(missing, ", ")));
        }
        let is_known = |key: &&Value| {
            options.iter().any(|(name, option)| spellings(name, option).any(|name| name == *key))
        };
        let unknown = joined(given.keys().filter(|key| !is_known(key)), ", ");
        if !unknown.is_empty() {
            self.faults.push(format!(
                "{unknown}{place}. Supported parameters include: {}.",
                joined(options.keys(), ", ")
            ));
        }
        values
    }

    fn value(&mut self, name: &Value, option: &Value, value: &Value, place: &str) {
        let kind = field(option, "type").as_str().unwrap_or("str");
        let Some(value) = self.convert(name, value, kind, place) else { return };
        let items: Vec<Value> = match (kind, field(option, "elements").as_str()) {
            ("list", Some(kind)) => {
                value.as_items().iter().filter_map(|item| self.convert(name, item, kind, place)).collect()
            }
            ("list", None) => value.as_items().to_vec(),
            _ => vec![value],
        };
        let choices = field(option, "choices").as_list();
        if let Some(choices) = choices.filter(|choices| !items.iter().all(|item| is_among(item, choices))) {
            self.faults.push(format!("value of {name} must be one of: {}{place}", joined(choices, ", ")));
        }
        let Some(options) = field(option, "options").as_dict() else { return };
        let place = if place.is_empty() { format!(" found in {name}") } else { format!("{place} -> {name}") };
        for item in items.iter().filter_map(Value::as_dict) {
            let values = self.options(options, item, &place);
            self.faults
                .extend(broken_relations(option, item, &values).into_iter().map(|fault| fault + &place));
        }
    }

    fn convert(&mut self, name: &Value, value: &Value, kind: &str, place: &str) -> Option<Value> {
        let converted = converted(value, kind, self.templar);
        if converted.is_none() {
            let found = value.type_name();
            self.faults.push(format!(
                "argument '{name}' is of type {found}{place} and we were unable to convert to {kind}"
            ));
        }
        converted
    }
}

/// YAML reads a bare `yes` as a boolean, which stands for the one choice that means the same.
fn is_among(item: &Value, choices: &[Value]) -> bool {
    let truth = ["False", "True"].iter().position(|word| item.as_str() == Some(word)).map(|at| at == 1);
    choices.contains(item)
        || truth
            .is_some_and(|truth| choices.iter().filter(|choice| boolean(choice) == Ok(truth)).count() == 1)
}

fn converted(value: &Value, kind: &str, templar: &Templar) -> Option<Value> {
    let float = || value.as_float().or_else(|| value.as_str()?.trim().parse().ok());
    match (kind, value) {
        ("str" | "path", Value::None) => Some("".into()),
        ("str" | "path", _) => Some(value.to_string().into()),
        ("raw", _) | ("list", Value::List(_)) | ("dict", Value::Dict(_)) | ("int", Value::Int(_)) => {
            Some(value.clone())
        }
        ("json" | "jsonarg", Value::Str(_) | Value::List(_) | Value::Dict(_)) => Some(value.clone()),
        ("bool", _) => boolean(value).ok().map(Value::from),
        ("int", _) => float().filter(|number| number.fract() == 0.0).map(|number| Value::Int(number as i128)),
        ("float", _) => float().map(Value::from),
        ("list", Value::Str(text)) => Some(text.split(',').collect()),
        ("list", Value::Bool(_) | Value::Int(_) | Value::Float(_)) => {
            Some(Value::from_iter([value.to_string()]))
        }
        ("dict", Value::Str(text)) if text.starts_with('{') => {
            yaml::load(text, None, false).ok().map(|document| document.value)
        }
        ("dict", Value::Str(text)) => {
            let pairs = words::parse_pairs(&text.replace(',', " ").into()).ok()?;
            (!pairs.is_empty() && words::free_form(&pairs).is_none()).then(|| pairs.into())
        }
        ("bytes" | "bits", _) => {
            let args = aplomb_template::Args::new([Value::None, (kind == "bits").into()]);
            templar.filter("human_to_bytes", value.clone(), args).ok().filter(|size| size.as_int().is_some())
        }
        _ => None,
    }
}

/// The rules between the options inside one argument. `values` has the defaults too.
fn broken_relations(option: &Value, given: &Dict, values: &Dict) -> Vec<String> {
    let rules = |name: &str| field(option, name).as_items().iter().map(Value::as_items);
    let count = |names: &[Value], among: &Dict| names.iter().filter(|name| among.contains_key(*name)).count();
    let mut faults = Vec::new();
    for names in rules("mutually_exclusive").filter(|names| count(names, given) > 1) {
        faults.push(format!("parameters are mutually exclusive: {}", joined(names, "|")));
    }
    for names in rules("required_together").filter(|names| (1..names.len()).contains(&count(names, values))) {
        faults.push(format!("parameters are required together: {}", joined(names, ", ")));
    }
    for names in rules("required_one_of").filter(|names| count(names, values) == 0) {
        faults.push(format!("one of the following is required: {}", joined(names, ", ")));
    }
    for rule in rules("required_if") {
        let [name, value, needed, rest @ ..] = rule else { continue };
        let needed = needed.as_items();
        let (enough, which) =
            if rest.first() == Some(&true.into()) { (1, "any") } else { (needed.len(), "all") };
        if values.get(name) == Some(value) && count(needed, values) < enough {
            faults.push(format!(
                "{name} is {value} but {which} of the following are missing: {}",
                joined(needed, ", ")
            ));
        }
    }
    for (name, needed) in field(option, "required_by").as_dict().into_iter().flatten() {
        let needed = needed.as_items();
        if values.get(name).is_some_and(|value| !value.is_none()) && count(needed, values) < needed.len() {
            faults.push(format!("missing parameter(s) required by '{name}': {}", joined(needed, ", ")));
        }
    }
    faults
}

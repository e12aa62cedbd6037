//! The values of a stack's variables: its own, and the outputs of those that it needs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use aplomb_project::project_file::{Need, Passing};
use aplomb_template::{Error, Result, Value, json};
use serde_json::Value as Json;

use crate::process::Surroundings;
use crate::state::{Output, Outputs, conceal};
use crate::{Estate, Instance, stored};

/// By variable.
pub type Inputs = Outputs;
/// An output whose value only an apply will tell is `None`.
pub type Foreseen = BTreeMap<String, Option<Output>>;

pub enum Lack {
    /// A sentence that says which output is not known yet.
    NotYet(String),
    Fault(Error),
}

impl From<Error> for Lack {
    fn from(error: Error) -> Lack {
        Lack::Fault(error)
    }
}

pub fn sensitive_values(inputs: &Inputs) -> Vec<Json> {
    inputs.values().filter(|input| input.sensitive).map(|input| input.value.clone()).collect()
}

impl Estate {
    /// `planned` gives the outputs that a stack will have, where they take the place of those that it has.
    pub(crate) fn inputs(
        &self,
        instance: &Instance,
        planned: &dyn Fn(&str) -> Option<Foreseen>,
    ) -> std::result::Result<Inputs, Lack> {
        let (mut inputs, mut givers) = (instance.own_inputs()?, BTreeMap::new());
        for need in instance.entry.needs.iter().filter(|need| need.passing != Passing::Listed(Vec::new())) {
            let outputs = match planned(&need.on) {
                Some(outputs) => outputs,
                None => self.applied_outputs(need)?,
            };
            for (variable, name) in instance.takes(need, &outputs)? {
                let fault = |message| Error::invalid(message).at(need.on.origin());
                if let Some(other) = givers.insert(variable.clone(), &need.on) {
                    let error =
                        fault(format!("`{other}` and `{}` both give the variable `{variable}`", need.on));
                    return Err(error
                        .with_hint("say which one does with `STACK: {VARIABLE: OUTPUT}`")
                        .into());
                }
                let absent = || {
                    fault(format!("`{}` has no output `{name}`", need.on)).suggesting(&name, outputs.keys())
                };
                let unknown =
                    || format!("The output `{name}` of `{}` is not known until that is applied.", need.on);
                let output =
                    outputs.get(&name).ok_or_else(absent)?.clone().ok_or_else(|| Lack::NotYet(unknown()))?;
                inputs.entry(variable).or_insert(output);
            }
        }
        Ok(inputs)
    }

    /// Has the masker learn the secrets that a stack was given, as far as they can be read. It passes over short ones,
    /// so those of other stacks are returned too.
    pub fn learn_secrets(&self, instance: &Instance) -> Vec<Json> {
        drop(instance.reading_credentials());
        self.inputs(instance, &|_| None).map(|inputs| sensitive_values(&inputs)).unwrap_or_default()
    }

    fn applied_outputs(&self, need: &Need) -> std::result::Result<Foreseen, Lack> {
        let outputs = self.needed(&need.on).outputs();
        let outputs = outputs.map_err(|error| error.context(format_args!("the outputs of `{}`", need.on)))?;
        let never =
            || Lack::NotYet(format!("The outputs of `{}` are not known until that is applied.", need.on));
        Ok(outputs.ok_or_else(never)?.into_iter().map(|(name, output)| (name, Some(output))).collect())
    }
}

impl Instance {
    pub(crate) fn own_inputs(&self) -> Result<Inputs> {
        let input = |(name, value): (&Value, &Value)| {
            self.require_variable(&name.to_string(), name.as_text().and_then(|name| name.origin()))?;
            let value =
                stored::parse(&json::dump(value, &json::Options::default())?, format_args!("`{name}`"))?;
            Ok((name.to_string(), Output { value, sensitive: false }))
        };
        self.entry.vars.iter().map(input).collect()
    }

    /// The programs only warn of a value that has no variable.
    fn require_variable(&self, name: &str, origin: Option<&aplomb_template::Origin>) -> Result<()> {
        let declared = &self.source()?.variables;
        if declared.contains_key(name) {
            return Ok(());
        }
        let message = format!("{} declares no variable `{name}`", self.shared.relative(&self.entry.dir));
        Err(Error::invalid(message).at(origin).suggesting(name, declared.keys()))
    }

    /// Variables, each with the output that fills it.
    fn takes(&self, need: &Need, outputs: &Foreseen) -> Result<Vec<(String, String)>> {
        let declared = &self.source()?.variables;
        let mut pairs = Vec::new();
        match &need.passing {
            Passing::ByName => pairs.extend(
                outputs
                    .keys()
                    .filter(|name| declared.contains_key(*name))
                    .map(|name| (name.clone(), name.clone())),
            ),
            Passing::Listed(listed) => {
                for (variable, output) in listed {
                    self.require_variable(variable, variable.origin())?;
                    pairs.push((variable.to_string(), output.to_string()));
                }
            }
        }
        pairs.retain(|(variable, _)| !self.entry.vars.contains_key(variable.as_str()));
        Ok(pairs)
    }

    /// Values travel in a private file, since anyone can read a program's arguments. Those of sensitive variables
    /// are masked from here on.
    pub(crate) fn variable_flags(
        &self,
        inputs: &Inputs,
        surroundings: &Surroundings,
        scratch: &Path,
    ) -> Result<Vec<OsString>> {
        let (source, masker) = (self.source()?, self.shared.masker());
        let mut files = self.entry.var_files.clone();
        source
            .sensitive_texts(source.variable_files.iter().chain(&files))
            .iter()
            .for_each(|text| masker.add(text));
        for (name, _) in source.variables.iter().filter(|(_, variable)| variable.is_sensitive) {
            let given =
                ["TF_VAR_", "PKR_VAR_"].map(|start| surroundings.variables.get(&format!("{start}{name}")));
            given.into_iter().flatten().for_each(|text| masker.add(text));
            inputs.get(name).into_iter().for_each(|input| conceal(&input.value, masker));
        }
        if !inputs.is_empty() {
            let values: Json =
                inputs.iter().map(|(name, input)| (name.clone(), input.value.clone())).collect();
            let file = scratch.join("variables.json");
            stored::write(&file, &values, stored::PRIVATE)?;
            files.push(file);
        }
        Ok(files.iter().map(|file| ["-var-file=".as_ref(), file.as_os_str()].into_iter().collect()).collect())
    }
}

//! The commands of `packer`.

mod record;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

use aplomb_secrets::PrivateFolder;
use aplomb_template::{Error, Result};

use self::record::Artifact;
pub use self::record::{Ingredients, OUTPUTS, Record};
use crate::Instance;
use crate::inputs::Inputs;
use crate::process::{self, Ended, Purpose, Surroundings};

pub struct Packer<'a> {
    instance: &'a Instance,
    surroundings: Surroundings,
    scratch: PrivateFolder,
    variables: Vec<OsString>,
}

/// The fields of a line of `-machine-readable`, after its time.
fn fields(line: &str) -> Vec<String> {
    let field = |text: &str| text.replace("%!(PACKER_COMMA)", ",").replace("\\n", "\n").replace("\\r", "");
    line.split(',').skip(1).map(field).collect()
}

/// What a line tells the user, if it is of one of these kinds.
fn told(line: &str, kinds: &[&str]) -> Option<String> {
    match &fields(line)[..] {
        [_, ui, kind, text] if ui == "ui" && kinds.contains(&kind.as_str()) => Some(text.trim().to_owned()),
        _ => None,
    }
}

fn artifacts(output: &str) -> Vec<Artifact> {
    let mut found = BTreeMap::<(String, String), Artifact>::new();
    for line in output.lines().map(fields) {
        let [build, kind, number, key, .., value] = &line[..] else { continue };
        if kind == "artifact" {
            let artifact = found.entry((build.clone(), number.clone())).or_default();
            artifact.build.clone_from(build);
            match key.as_str() {
                "id" => artifact.id.clone_from(value),
                "file" => artifact.files.push(value.clone()),
                _ => {}
            }
        }
    }
    found.into_values().collect()
}

impl<'a> Packer<'a> {
    pub fn new(instance: &'a Instance, purpose: Purpose, inputs: &Inputs) -> Result<Packer<'a>> {
        let entry = &instance.entry;
        if !entry.backend.is_empty() || !entry.volatile.is_empty() || entry.inventory.is_some() {
            let message = "`backend`, `volatile` and `inventory` are not for a Packer template";
            return Err(Error::invalid(message).at(entry.name.origin()));
        }
        let (surroundings, scratch) = (Surroundings::of(instance, purpose)?, instance.shared.scratch()?);
        let variables = instance.variable_flags(inputs, &surroundings, scratch.path())?;
        Ok(Packer { instance, surroundings, scratch, variables })
    }

    fn command(&self, words: &[&str]) -> Result<Command> {
        self.instance.shared.programs.refuse_if_interrupted()?;
        let mut command = process::command(self.instance, &self.surroundings)?;
        command.args(words).arg("-machine-readable").args(&self.variables).arg(".");
        Ok(command)
    }

    fn checked(&self, verb: &str, ended: Ended) -> Result<String> {
        let errors: Vec<String> = ended.stdout.lines().filter_map(|line| told(line, &["error"])).collect();
        if ended.code == Some(0) {
            Ok(ended.stdout)
        } else {
            Err(ended.failure(self.instance, verb, &errors.join("\n")))
        }
    }

    fn run(&self, verb: &str) -> Result<()> {
        let ended =
            self.instance.shared.programs.read(&mut self.command(&[verb])?, self.instance.entry.timeout)?;
        self.checked(verb, ended).map(drop)
    }

    pub fn validate(&self) -> Result<()> {
        match self.run("validate") {
            Err(error) if error.message().contains("packer init") => {
                self.run("init").and_then(|()| self.run("validate"))
            }
            result => result,
        }
    }

    /// `is_forced` lets it replace what an earlier build made.
    pub fn build(&self, ingredients: Ingredients, is_forced: bool, hear: &dyn Fn(&str)) -> Result<()> {
        let shared = &self.instance.shared;
        let hear = |line: &str| {
            let said = told(line, &["say", "message", "error"]).unwrap_or_default();
            shared.mask(&said).lines().for_each(hear);
        };
        let mut command = self.command(if is_forced { &["build", "-force"] } else { &["build"] })?;
        let ended = shared.programs.write(&mut command, self.scratch.path(), &hear)?;
        self.instance.record_build(ingredients, artifacts(&shared.mask(&self.checked("build", ended)?)))
    }
}

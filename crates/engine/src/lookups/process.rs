//! Lookups of the controller's environment and of what its programs print.

use std::process::{Command, Stdio};

use aplomb_pytext::{shell, split_lines};
use aplomb_template::{Error, Result, Value};

use super::Lookup;

pub fn env(lookup: &Lookup) -> Result<Vec<Value>> {
    lookup.each(|name| lookup.vars.run.options.environment.look_up(name, lookup.options))
}

pub fn pipe(lookup: &Lookup) -> Result<Vec<Value>> {
    lookup.each(|command| Ok(output(lookup, command)?.trim_end().into()))
}

pub fn lines(lookup: &Lookup) -> Result<Vec<Value>> {
    let outputs = lookup.terms.iter().map(|command| output(lookup, command)).collect::<Result<Vec<_>>>()?;
    let lines = || outputs.iter().flat_map(|output| split_lines(output));
    aplomb_template::limits::item_count(lines().count())?;
    Ok(lines().map(Value::from).collect())
}

fn output(lookup: &Lookup, line: &Value) -> Result<String> {
    lookup.vars.before_effect()?;
    let mut command = Command::new("/bin/sh");
    command.current_dir(&*lookup.vars.run.playbook_dir.borrow());
    command.env_clear().envs(&lookup.vars.run.options.environment.vars);
    if line.holds_secret() {
        command.args(["-c", shell::RUN_HIDDEN_LINE]).env(shell::HIDDEN_LINE, line.to_string());
    } else {
        command.arg("-c").arg(line.to_string());
    }
    let output = aplomb_pytext::bounded::output(command.stdin(Stdio::null()))
        .map_err(|error| Error::invalid(format!("cannot run `{line}`: {error}")))?;
    if !output.status.success() {
        return Err(Error::invalid(format!("`{line}` failed with {}", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

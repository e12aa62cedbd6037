//! Changing services under SysV init and OpenRC.

use super::unit::{Script, UnitAction};
use crate::host::process::{Command, Output};
use crate::{Failure, Host, Result};

pub(super) fn act(script: &Script, action: UnitAction, host: &mut Host) -> Result<Output> {
    let output = match action {
        UnitAction::Enable | UnitAction::Disable => set_start_at_boot(script, action, host),
        // OpenRC's own restart brings back the services that depend on this one.
        UnitAction::Restart if script.runlevel.is_none() || !script.pause.is_zero() => {
            // Many scripts fail to stop what is not running.
            host.run(&invocation(script, UnitAction::Stop))?;
            host.pause(script.pause)?;
            host.run_checked(&invocation(script, UnitAction::Start))
        }
        _ => host.run_checked(&invocation(script, action)),
    };
    host.forget();
    output
}

fn invocation(script: &Script, action: UnitAction) -> Command {
    let mut command = Command::new([&*script.path.to_string_lossy(), action.verb()]);
    command.argv.extend_from_slice(&script.arguments);
    command
}

fn set_start_at_boot(script: &Script, action: UnitAction, host: &mut Host) -> Result<Output> {
    let (name, enable) = (script.name(), action == UnitAction::Enable);
    if name.starts_with('-') {
        return Err(Failure::new(format!(
            "Unable to {} service {name}: its name starts with '-'",
            action.verb()
        )));
    }
    let is_debian = host.which("update-rc.d").is_some();
    let mut run = |tool: &str, words: &[&str]| {
        let command = host.tool(tool)?.args(words.iter().copied());
        host.run_checked(&command)
    };
    match &script.runlevel {
        Some(runlevel) => run("rc-update", &[if enable { "add" } else { "delete" }, "--", &name, runlevel]),
        None if is_debian => {
            if enable {
                // `enable` only turns the links that exist.
                run("update-rc.d", &[&name, "defaults"])?;
            }
            run("update-rc.d", &[&name, action.verb()])
        }
        None => run("chkconfig", &[&name, if enable { "on" } else { "off" }]),
    }
}

//! Changing systemd's units.
//!
//! `systemctl enable` ends with a reload, which takes longer than all else here. So that a loop pays for it
//! once, a reload that only affects the next boot waits for the end of the batch or for a change of another kind.

use std::path::Path;

use super::unit::{Systemd, UnitAction};
use crate::host::process::Output;
use crate::host::units::{Scope, full_name, is_plain};
use crate::{Failure, Host, Result};

/// Links in these pull a unit in at boot, and no job on a single unit follows them.
const BOOT_FOLDERS: &[&str] = &[
    "multi-user.target.wants",
    "graphical.target.wants",
    "default.target.wants",
    "timers.target.wants",
    "sockets.target.wants",
    "paths.target.wants",
];
/// Units that only wait for an event. Jobs on others go to `systemctl`, which explains why one failed.
const WAITING_TYPES: &[&str] = &[".timer", ".socket", ".path"];

pub(super) fn reload_manager(scope: Scope, host: &mut Host) -> Result<()> {
    let output = host.reload_units(scope)?;
    check_manager("daemon-reload", &output, host)
}

pub(super) fn reexec_manager(scope: Scope, host: &mut Host) -> Result<()> {
    let command = host.systemctl(scope, &["daemon-reexec"], &[])?;
    host.forget();
    let output = host.run(&command)?;
    check_manager("daemon-reexec", &output, host)
}

fn check_manager(verb: &str, output: &Output, host: &mut Host) -> Result<()> {
    if output.rc == 0 || host.is_offline() {
        return Ok(());
    }
    Err(Failure::new(format!("failure {} during {verb}: {}", output.rc, output.stderr)))
}

impl Systemd {
    pub(super) fn act(&self, name: &str, action: UnitAction, host: &mut Host) -> Result<()> {
        let unit = full_name(name);
        let is_done = match action {
            _ if !is_plain(&unit) => false,
            UnitAction::Enable | UnitAction::Disable => self.link_over_bus(&unit, action, host)?,
            UnitAction::Start => self.job_over_bus("StartUnit", name, action, host)?,
            UnitAction::Stop => self.job_over_bus("StopUnit", name, action, host)?,
            UnitAction::Restart => self.job_over_bus("RestartUnit", name, action, host)?,
            UnitAction::Reload | UnitAction::Mask | UnitAction::Unmask => false,
        };
        let result = if is_done { Ok(()) } else { self.run_systemctl(name, action, host) };
        host.units.forget_states();
        result
    }

    fn link_over_bus(&self, unit: &str, action: UnitAction, host: &mut Host) -> Result<bool> {
        // `systemctl` keeps a SysV script's links in step.
        if host.init_script(unit)?.is_some() {
            return Ok(false);
        }
        let links = host.call_systemd(self.scope, |bus, tick| match action {
            UnitAction::Enable => bus.enable(unit, self.force, tick),
            _ => bus.disable(unit, tick),
        })?;
        let Some(links) = links else { return Ok(false) };
        host.units.awaiting_reload.insert(unit.to_owned());
        if !links.iter().all(|link| only_matters_at_boot(link)) {
            host.settle_units()?;
        }
        Ok(true)
    }

    fn job_over_bus(&self, method: &str, name: &str, action: UnitAction, host: &mut Host) -> Result<bool> {
        if self.no_block || !WAITING_TYPES.iter().any(|kind| name.ends_with(kind)) {
            return Ok(false);
        }
        prepare_job(name, host)?;
        match host.call_systemd(self.scope, |bus, tick| bus.run_job(method, name, tick))?.as_deref() {
            None => Ok(false),
            Some("done" | "skipped") => Ok(true),
            Some(result) => {
                host.units.forget_states();
                let reason = format!("its job ended as '{result}'. `journalctl -u {name}` may tell why.");
                Err(refusal(name, action, &reason))
            }
        }
    }

    fn run_systemctl(&self, name: &str, action: UnitAction, host: &mut Host) -> Result<()> {
        use UnitAction::{Reload, Restart, Start, Stop};
        let is_job = matches!(action, Start | Stop | Restart | Reload);
        if is_job {
            prepare_job(name, host)?;
        }
        let flags = [(self.force, "--force"), (self.no_block, "--no-block")];
        let flags = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag));
        let words: Vec<&str> = flags.chain([action.verb()]).collect();
        let command = host.systemctl(self.scope, &words, &[name])?;
        let output = host.run(&command)?;
        if output.rc != 0 {
            return Err(refusal(name, action, &(output.stdout + &output.stderr)));
        }
        if is_job {
            // A service's programs may add an account or install a package.
            host.forget_all_but_units();
        } else if self.scope == Scope::System {
            // It has reloaded.
            host.units.awaiting_reload.clear();
            host.units.is_current = true;
        }
        Ok(())
    }
}

/// Playbooks rely on the reload after `enabled` to bring in the unit files that they wrote before.
fn prepare_job(name: &str, host: &mut Host) -> Result<()> {
    if !host.units.is_current || name.ends_with(".target") {
        host.settle_units()?;
    }
    Ok(())
}

fn only_matters_at_boot(link: &str) -> bool {
    Path::new(link).parent().is_some_and(|folder| BOOT_FOLDERS.iter().any(|name| folder.ends_with(name)))
}

fn refusal(name: &str, action: UnitAction, reason: &str) -> Failure {
    let verb = action.verb();
    Failure::new(match action {
        UnitAction::Mask | UnitAction::Unmask => {
            format!("Failed to {verb} the service ({name}): {}", reason.trim())
        }
        _ => format!("Unable to {verb} service {name}: {reason}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_whose_reload_can_wait() {
        let cases = [
            ("/etc/systemd/system/timers.target.wants/a.timer", true),
            ("/etc/systemd/system/multi-user.target.wants/a.service", true),
            ("/etc/systemd/system/sysinit.target.wants/a.service", false),
            ("/etc/systemd/system/b.service.wants/a.service", false),
            ("/etc/systemd/system/multi-user.target.requires/a.service", false),
            ("/etc/systemd/system/alias.service", false),
        ];
        for (link, expected) in cases {
            assert_eq!(only_matters_at_boot(link), expected, "{link}");
        }
    }
}

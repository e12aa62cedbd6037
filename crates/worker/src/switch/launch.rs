//! Starts the watcher where neither the end of the session nor, with systemd, a reboot ends it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use aplomb_ledger::{Result, Switch};
use aplomb_modules::Host;
use aplomb_modules::host::process::Command;
use aplomb_modules::jobs::THIS_PROGRAM;
use aplomb_protocol::Digest;

pub const DETACH: &str = "detach-switch";
pub const WATCH: &str = "watch";
const UNITS: &str = "/etc/systemd/system";
const WANTED: &str = "/etc/systemd/system/multi-user.target.wants";

/// Gives the reason why the switch will not survive a reboot.
pub fn start(switch: &Switch, may_install: bool, host: &mut Host) -> Result<Option<String>> {
    let program = switch.program();
    keep_program(&program)
        .map_err(|error| format!("Cannot copy the worker to {}: {error}", program.display()))?;
    let frailty = match () {
        () if !may_install => "this machine's ledger is not in its usual place".to_owned(),
        () if !rustix::process::geteuid().is_root() => "it does not run as root".to_owned(),
        () if host.service_manager() != "systemd" || host.is_offline() => {
            "the host has no systemd".to_owned()
        }
        () => match install(switch, host) {
            Ok(()) => return Ok(None),
            Err(why) => remove_unit(switch).map(|()| why)?,
        },
    };
    detached(switch, host).map(|()| Some(frailty))
}

/// A newer build may remove this one from the cache.
fn keep_program(copy: &Path) -> io::Result<()> {
    if !copy.exists() && std::env::current_exe().and_then(|this| fs::hard_link(this, copy)).is_err() {
        fs::copy(THIS_PROGRAM, copy)?;
    }
    File::open(copy)?.sync_all()
}

pub fn detached(switch: &Switch, host: &mut Host) -> Result<()> {
    let mut start = |program: &Path| {
        let command = Command::new([&*program.to_string_lossy(), DETACH, &switch.folder().to_string_lossy()]);
        host.run_checked(&command).map(drop)
    };
    // The ledger's file system may run no programs.
    let started = start(&switch.program()).or_else(|_| start(Path::new(THIS_PROGRAM)));
    started.map_err(|failure| format!("Cannot start the switch: {}", failure.message))
}

/// Starts the watcher and ends. Only a process that leads no group can start a session.
pub fn detach(folder: &Path) -> io::Result<()> {
    let mut watcher = std::process::Command::new(THIS_PROGRAM);
    watcher.arg(WATCH).arg(folder).current_dir("/");
    watcher.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

fn unit_name(folder: &Path) -> String {
    format!("aplomb-switch-{}.service", &Digest::of(folder.as_os_str().as_encoded_bytes()).to_string()[..8])
}

fn unit_files(switch: &Switch) -> [PathBuf; 2] {
    [WANTED, UNITS].map(|folder| Path::new(folder).join(unit_name(switch.folder())))
}

/// systemd reads a unit that it has not seen before without a `daemon-reload`, and this one never changes.
fn install(switch: &Switch, host: &mut Host) -> Result<()> {
    let text =
        unit_text(&switch.program(), switch.folder()).ok_or("systemd cannot name the ledger's folder")?;
    let [link, file] = unit_files(switch);
    let write = || {
        let mut unit = File::options().write(true).create(true).truncate(true).mode(0o644).open(&file)?;
        unit.write_all(text.as_bytes())?;
        fs::create_dir_all(WANTED)?;
        if !link.is_symlink() {
            symlink(&file, &link)?;
        }
        unit.sync_all()?;
        [UNITS, WANTED].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())
    };
    write().map_err(|error: io::Error| format!("{} cannot be written: {error}", file.display()))?;
    // The watcher of an earlier switch may be about to exit.
    let restart = host.tool("systemctl").map(|tool| tool.args(["restart", &unit_name(switch.folder())]));
    restart.and_then(|restart| host.run_checked(&restart)).map(drop).map_err(|failure| failure.message)
}

/// Nothing for a path that a unit could not hold as it is.
fn unit_text(program: &Path, folder: &Path) -> Option<String> {
    let is_plain =
        |path: &&str| !path.contains(|letter: char| letter.is_control() || "\"'\\%$".contains(letter));
    let (program, folder) = (program.to_str().filter(is_plain)?, folder.to_str().filter(is_plain)?);
    Some(format!(
        "[Unit]\n\
         Description=Aplomb's dead-man switch\n\
         RequiresMountsFor=\"{folder}\"\n\
         StartLimitIntervalSec=0\n\
         CollectMode=inactive-or-failed\n\
         IgnoreOnIsolate=yes\n\
         \n\
         [Service]\n\
         Type=exec\n\
         ExecStart=\"{program}\" {WATCH} \"{folder}\"\n\
         Restart=on-failure\n\
         RestartSec=2\n\
         # What a handler starts must outlive it.\n\
         KillMode=process\n\
         \n\
         [Install]\n\
         WantedBy=multi-user.target\n"
    ))
}

pub fn remove_unit(switch: &Switch) -> Result<()> {
    for path in unit_files(switch).iter().filter(|path| path.symlink_metadata().is_ok()) {
        match fs::remove_file(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(format!("Cannot remove {}: {error}", path.display()));
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_a_path_in_the_unit() {
        let cases = [
            ("/var/lib/aplomb", true),
            ("/srv/a b/é", true),
            ("/a\nUser=x", false),
            ("/a%h", false),
            ("/a\"", false),
        ];
        for (folder, fits) in cases {
            let text = unit_text(Path::new("/w"), Path::new(folder));
            assert_eq!(
                text.is_some_and(|text| text.contains(&format!("watch \"{folder}\"\n"))),
                fits,
                "{folder}"
            );
        }
    }
}

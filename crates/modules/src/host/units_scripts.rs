//! Services that SysV init or OpenRC runs from scripts in `/etc/init.d`.

use std::path::{Path, PathBuf};

use super::files::Kind;
use super::process::{Command, Output};
use crate::{Host, Result};

/// Those that a machine stays in.
const RUNLEVELS: [&str; 5] = ["S", "2", "3", "4", "5"];

fn script_name(service: &str) -> &str {
    service.strip_suffix(".service").filter(|name| !name.starts_with('/')).unwrap_or(service)
}

impl Host<'_> {
    /// As in Ansible, a full path names itself, which lets a unit file be enabled by its path.
    pub fn init_script(&mut self, service: &str) -> Result<Option<PathBuf>> {
        let path = Path::new("/etc/init.d").join(script_name(service));
        Ok(self.stat(&path)?.is_some_and(|stat| stat.kind == Kind::File).then_some(path))
    }

    /// Under SysV init.
    pub fn script_starts_at_boot(&mut self, service: &str) -> Result<bool> {
        if let Some(enabled) = self.patch(script_name(service)).enabled {
            return Ok(enabled);
        }
        let starts = |link: &str| link.starts_with('S') && link.get(3..) == Some(script_name(service));
        for level in RUNLEVELS {
            let folder = PathBuf::from(format!("/etc/rc{level}.d"));
            if self.stat(&folder)?.is_some()
                && self.list(&folder)?.iter().filter_map(|l| l.to_str()).any(starts)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Under OpenRC.
    pub fn script_is_in_runlevel(&mut self, service: &str, runlevel: &str) -> Result<bool> {
        if let Some(enabled) = self.patch(script_name(service)).enabled {
            return Ok(enabled);
        }
        Ok(self.lstat(&Path::new("/etc/runlevels").join(runlevel).join(script_name(service)))?.is_some())
    }

    /// `None` if the script has no `status`.
    pub fn script_is_running(&mut self, script: &Path) -> Result<Option<bool>> {
        let pretended = self.patch(&script.file_name().unwrap_or_default().to_string_lossy()).running;
        if pretended.is_some() || self.viewing(false, |host| host.stat(script))?.is_none() {
            return Ok(pretended.or(Some(false)));
        }
        Ok(says_running(&self.run(&Command::new([&*script.to_string_lossy(), "status"]))?))
    }

    /// Whether the command line of any process holds `text`.
    pub fn has_process(&mut self, text: &str) -> Result<bool> {
        let entries = self.list(Path::new("/proc"))?;
        let mut processes = entries.iter().filter_map(|entry| entry.to_str()?.parse::<u32>().ok());
        Ok(processes.any(|pid| {
            // It may have ended meanwhile.
            let words = self.read(Path::new(&format!("/proc/{pid}/cmdline"))).unwrap_or_default();
            String::from_utf8_lossy(&words).replace('\0', " ").contains(text)
        }))
    }
}

/// Some scripts exit with 0 whatever they find, and tell it in one line.
fn says_running(status: &Output) -> Option<bool> {
    let said = status.stdout.trim().to_lowercase();
    let denies = ["not running", "stopped", "dead"].iter().any(|words| said.contains(&format!(" {words}")));
    let has_status = ![&said, &status.stderr.to_lowercase()].iter().any(|text| text.starts_with("usage:"));
    has_status.then_some(status.rc == 0 && (said.contains('\n') || !denies))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_answers() {
        let cases = [
            (0, "", Some(true)),
            (0, "deadline is running.\n", Some(true)),
            (0, "web is running\nworker is stopped\n", Some(true)),
            (0, "web is NOT running.\n", Some(false)),
            (0, " * status: stopped\n", Some(false)),
            (3, "", Some(false)),
            (1, "Usage: web {start|stop}\n", None),
        ];
        for (rc, stdout, expected) in cases {
            let status = Output { rc, stdout: stdout.into(), stderr: String::new() };
            assert_eq!(says_running(&status), expected, "{stdout}");
        }
    }
}

use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Run, in_repository};

/// Disposable hosts `h1`..`hN` in the group `fleet`, gone when this is dropped or the test program dies.
pub struct Bed {
    name: String,
    folder: PathBuf,
}

impl Bed {
    /// `options` are those of `testbed up`.
    pub fn up(count: usize, options: &[&str]) -> Self {
        static BEDS: AtomicU32 = AtomicU32::new(0);
        let owner = process::id().to_string();
        let name = format!("it-{owner}-{}", BEDS.fetch_add(1, Ordering::Relaxed));
        let up = Run::of(testbed(&["up", &name, &count.to_string(), "--owner", &owner]).args(options));
        Self { name, folder: up.success().stdout.trim_end().into() }
    }

    pub fn inventory(&self) -> PathBuf {
        self.folder.join("inventory")
    }

    /// Runs, as the controller, the program and arguments that are added to it.
    pub fn controller(&self) -> Command {
        testbed(&["exec", &self.name])
    }

    /// Runs a script in a host as root, without ssh.
    pub fn shell(&self, host: &str, script: &str) -> Run {
        Run::of(&mut testbed(&["shell", &self.name, host, "sh", "-ec", script]))
    }

    /// The host's `/`, as seen from this machine.
    pub fn root(&self, host: &str) -> PathBuf {
        Run::of(&mut testbed(&["root", &self.name, host])).success().stdout.trim_end().into()
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        let down = Run::of(&mut testbed(&["down", &self.name]));
        assert!(down.code == 0 || std::thread::panicking(), "{down}");
    }
}

fn testbed(args: &[&str]) -> Command {
    let mut command = Command::new(in_repository("tests/hosts/testbed"));
    command.args(args);
    command
}

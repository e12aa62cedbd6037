use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tempfile::TempDir;

use super::Daemon;

const NOBODY: u32 = 65534;

/// A cluster of its own, which listens only on a socket in its folder.
pub struct Postgres {
    daemon: Mutex<Daemon>,
    folder: TempDir,
}

fn program(name: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path =
        versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
    // PostgreSQL refuses to run as root.
    let mut command = Command::new("setpriv");
    if rustix::process::geteuid().is_root() {
        command.args([&format!("--reuid={NOBODY}"), &format!("--regid={NOBODY}"), "--clear-groups"]);
    }
    command.arg(path.unwrap_or_else(|| PathBuf::from(name))).current_dir("/");
    command
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?} (run scripts/setup): {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn serve(folder: &TempDir) -> Daemon {
    let mut command = program("postgres");
    command.arg("-D").arg(folder.path()).arg("-k").arg(folder.path()).args(["-h", ""]);
    // QUIT ends it with no checkpoint, as a crash would.
    Daemon::start(&command, "QUIT", "ready to accept connections")
}

impl Postgres {
    pub fn start() -> Arc<Postgres> {
        let folder = tempfile::tempdir().unwrap();
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        succeed(
            program("initdb")
                .args(["--no-sync", "--no-locale", "-EUTF8", "-Uaplomb", "-Atrust"])
                .arg(folder.path()),
        );
        Arc::new(Postgres { daemon: Mutex::new(serve(&folder)), folder })
    }

    /// The one that other tests are using, if any is.
    pub fn shared() -> Arc<Postgres> {
        static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap();
        shared.upgrade().unwrap_or_else(|| {
            let started = Postgres::start();
            *shared = Arc::downgrade(&started);
            started
        })
    }

    /// The address of an empty database.
    pub fn new_database(&self) -> String {
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", DATABASES.fetch_add(1, Ordering::Relaxed));
        succeed(program("createdb").args(["-Uaplomb", "-h"]).arg(self.folder.path()).arg(&name));
        format!("postgres://localhost/{name}?user=aplomb&host={}", self.folder.path().display())
    }

    pub fn crash_and_restart(&self) {
        let mut daemon = self.daemon.lock().unwrap();
        daemon.stop();
        *daemon = serve(&self.folder);
    }
}

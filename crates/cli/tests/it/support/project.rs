use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Bed, Run};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// A run that hangs ends with exit code 124 instead of stopping the suite.
const DEADLINE: [&str; 3] = ["--foreground", "--kill-after=10", "600"];
const NOBODY: u32 = 65534;
const PRIVATE_FOLDERS: [(&str, &str); 8] = [
    ("APLOMB_STATE_DIR", "ledger"),
    ("HOME", "home"),
    ("TMPDIR", "tmp"),
    ("XDG_CACHE_HOME", "home/.cache"),
    ("XDG_CONFIG_HOME", "home/.config"),
    ("XDG_DATA_HOME", "home/.local/share"),
    ("XDG_RUNTIME_DIR", "run"),
    ("XDG_STATE_HOME", "home/.local/state"),
];

/// A scratch folder to run programs in, with a clean environment and a home of its own.
pub struct Project {
    bed: Option<Bed>,
    scratch: TempDir,
    aplomb: PathBuf,
    user: Option<u32>,
}

impl Project {
    pub fn new() -> Self {
        // Always in `/tmp`, so that a file that mentions its own path has the same size on every machine.
        let scratch = TempDir::with_prefix_in("aplomb-test-", "/tmp").unwrap();
        fs::create_dir(scratch.path().join("project")).unwrap();
        for (_, folder) in PRIVATE_FOLDERS {
            fs::create_dir_all(scratch.path().join(folder)).unwrap();
        }
        // Hides the machine's `/etc/ansible/ansible.cfg`.
        fs::write(scratch.path().join("home/.ansible.cfg"), "").unwrap();
        Self { bed: None, scratch, aplomb: env!("CARGO_BIN_EXE_aplomb").into(), user: None }
    }

    /// A project whose programs run as the bed's controller, with its inventory as the default.
    pub fn on(bed: Bed) -> Self {
        let mut project = Self::new();
        project.bed = Some(bed);
        project
    }

    /// Destroys its hosts, and goes on with these.
    pub fn replace_bed(&mut self, bed: Bed) {
        self.bed = Some(bed);
    }

    /// Removes its files, and passes its hosts on.
    pub fn into_bed(mut self) -> Option<Bed> {
        self.bed.take()
    }

    pub fn bed(&self) -> Option<&Bed> {
        self.bed.as_ref()
    }

    /// The folder that holds the project, the home and anything else of this test.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.scratch().join("project").join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Copies a folder's content in, with the modes that Git gives under the usual umask.
    pub fn copy_from(&self, folder: &Path) {
        Run::of(Command::new("cp").arg("-RPT").arg(folder).arg(self.path(""))).success();
        Run::of(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(self.path(""))).success();
    }

    /// Gives what is written so far to `nobody`, who runs every later program. Needs root.
    pub fn drop_privileges(&mut self) {
        // The build folder may be closed to other users. A copy by `cp` leaves this process no descriptor
        // open for writing, which another thread's fork could inherit and so make the program "busy".
        let copy = self.scratch().join("aplomb");
        Run::of(Command::new("install").arg(&self.aplomb).arg(&copy)).success();
        Run::of(Command::new("chown").args(["-hR", &format!("{NOBODY}:{NOBODY}")]).arg(self.scratch()))
            .success();
        fs::set_permissions(self.scratch(), fs::Permissions::from_mode(0o755)).unwrap();
        (self.aplomb, self.user) = (copy, Some(NOBODY));
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.bed.as_ref().map_or_else(|| Command::new("env"), Bed::controller);
        command.arg("timeout").args(DEADLINE).arg(program);
        command.current_dir(self.path("")).stdin(Stdio::null());
        command.env_clear().envs([("PATH", PATH), ("LANG", "C.UTF-8"), ("TZ", "UTC")]);
        command.envs(PRIVATE_FOLDERS.map(|(name, folder)| (name, self.scratch().join(folder))));
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn program(&self) -> &Path {
        &self.aplomb
    }

    pub fn aplomb_command(&self) -> Command {
        self.command(&self.aplomb)
    }

    pub fn aplomb(&self, args: &[&str]) -> Run {
        Run::of(self.aplomb_command().args(args))
    }
}

impl Drop for Project {
    /// Lets an ordinary user remove folders that a test closed.
    fn drop(&mut self) {
        Run::of(Command::new("chmod").args(["-R", "u+rwX"]).arg(self.scratch()));
    }
}

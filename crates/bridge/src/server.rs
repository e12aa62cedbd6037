//! The Python process. It ends, with all that it started, as soon as its socket closes.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, IoSlice};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use aplomb_template::{Error, Result};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::{Kind, Launch};

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../python/aplomb_bridge/", $name)))),*]
    };
}

const SOURCES: [(&str, &str); 10] = sources![
    "__init__.py",
    "action.py",
    "comparing.py",
    "connection.py",
    "inventory.py",
    "modules.py",
    "server.py",
    "templating.py",
    "wire.py",
    "worker.py"
];
const MAIN: &str = "from aplomb_bridge.server import main\nmain()\n";
const INSTALL: &str = "install ansible-core 2.19 or later, as with `pipx install --include-deps ansible`, \
    or set APLOMB_PYTHON to a Python that has it";
const LAST_WORDS_BYTES: u64 = 400;

pub struct Server {
    process: Child,
    control: UnixStream,
    /// What Python and its plugins print.
    log: File,
    _folder: TempDir,
}

impl Server {
    pub fn start(python: Option<&Path>, launch: &Launch, patience: Duration) -> Result<Server> {
        let python = python.ok_or_else(|| Error::invalid("no Python was found").with_hint(INSTALL))?;
        let fault = |what: String| Error::invalid(format!("{} {what}", python.display())).with_hint(INSTALL);
        let server =
            Server::spawn(python, launch).map_err(|error| fault(format!("cannot be run: {error}")))?;
        let mut greeting = String::new();
        let read = (server.control.set_read_timeout(Some(patience)))
            .and_then(|()| BufReader::new(&server.control).read_line(&mut greeting));
        match greeting.trim() {
            "ready" => Ok(server),
            "" if read.is_err() => Err(fault(format!("did not start in {} seconds", patience.as_secs()))),
            "" => Err(fault(format!("could not load ansible-core{}", server.last_words(0)))),
            said => Err(fault(said.to_owned())),
        }
    }

    fn spawn(python: &Path, launch: &Launch) -> io::Result<Server> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("aplomb-bridge-").permissions(private).tempdir()?;
        let (package, temporary) = (folder.path().join("aplomb_bridge"), folder.path().join("tmp"));
        [&package, &temporary].into_iter().try_for_each(fs::create_dir)?;
        SOURCES.iter().try_for_each(|(name, source)| fs::write(package.join(name), source))?;
        fs::write(folder.path().join("__main__.py"), MAIN)?;
        let (log, (control, theirs)) = (tempfile::tempfile()?, UnixStream::pair()?);
        // Python reads the settings itself, but knows nothing of `-M`.
        let modules = launch.plugin_folders.iter().filter(|(kind, _)| *kind == Kind::Module);
        let library = std::env::join_paths(modules.map(|(_, folder)| folder)).map_err(io::Error::other)?;
        let process = Command::new(python)
            // No `__pycache__` appears in the project.
            .arg("-B")
            .args([folder.path(), folder.path()])
            .current_dir(&launch.folder)
            .env_clear()
            .envs(&launch.environment)
            .envs((!library.is_empty()).then_some(("ANSIBLE_LIBRARY", library)))
            .envs([("ANSIBLE_LOCAL_TEMP", &temporary), ("TMPDIR", &temporary)])
            .envs([("ANSIBLE_NOCOLOR", "1"), ("ANSIBLE_DEPRECATION_WARNINGS", "0"), ("PYTHONUTF8", "1")])
            .stdin(OwnedFd::from(theirs))
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?)
            .spawn()?;
        Ok(Server { process, control, log, _folder: folder })
    }

    /// The socket of a new worker.
    pub fn fork(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let (descriptors, mut space) =
            ([theirs.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut enclosed = SendAncillaryBuffer::new(&mut space);
        enclosed.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&self.control, &[IoSlice::new(b"w")], &mut enclosed, SendFlags::empty())?;
        Ok(ours)
    }

    pub fn printed(&self) -> u64 {
        self.log.metadata().map_or(0, |log| log.len())
    }

    /// The last line that was printed after `since`, to end a sentence with.
    pub fn last_words(&self, since: u64) -> String {
        let end = self.printed();
        let start = end.saturating_sub(LAST_WORDS_BYTES).max(since).min(end);
        let mut tail = vec![0; (end - start) as usize];
        let tail = self.log.read_exact_at(&mut tail, start).map(|()| String::from_utf8_lossy(&tail));
        tail.unwrap_or_default().trim().lines().last().map(|line| format!(": {line}")).unwrap_or_default()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may be stuck, or not lead a group yet. Until it is waited for, no other process has its id.
        let _ = self.control.shutdown(Shutdown::Both);
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

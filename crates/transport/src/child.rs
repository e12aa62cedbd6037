//! Starting a program without copying the controller.
//!
//! The standard library forks as soon as a child needs a session of its own, and a fork takes as long as the
//! controller is large. With a child for each host, that cost would grow with the square of the fleet.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, WaitOptions, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

/// `execvpe` builds paths and argument lists on the stack.
const STACK_BYTES: usize = 256 << 10;
const EXIT_POLL: Duration = Duration::from_millis(2);
const ABANDONED_POLL: Duration = Duration::from_millis(100);
/// What `Command` keeps in place of a text with a NUL byte. It has no other way to tell.
const HAD_NUL: &str = "<string-with-nul>";

/// Children that were dropped while they ran. While there are any, a thread reaps them.
static ABANDONED: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub struct Child {
    pid: Pid,
    /// Set once it is reaped. The inner value is absent if someone else did that.
    ended: Option<Option<ExitStatus>>,
}

/// All that the child needs before it becomes the program, made beforehand since it may not allocate.
struct Launch<'a> {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    folder: Option<CString>,
    streams: [OwnedFd; 3],
    prepare: &'a dyn Fn() -> rustix::io::Result<()>,
    mask: libc::sigset_t,
    fault: Option<io::Error>,
}

impl Child {
    /// Takes the program, arguments, added variables and folder from `command`.
    ///
    /// # Safety
    ///
    /// `prepare` runs in the child, on this process's memory, and must do nothing but system calls.
    pub unsafe fn start(
        command: &Command,
        streams: [OwnedFd; 3],
        prepare: &dyn Fn() -> rustix::io::Result<()>,
    ) -> io::Result<Child> {
        let arguments = c_strings([command.get_program()].into_iter().chain(command.get_args()))?;
        let environment = c_strings(environment(command))?;
        let folder = c_strings(command.get_current_dir())?.pop();
        let mut launch = Launch {
            arguments: pointers(&arguments),
            environment: pointers(&environment),
            folder,
            streams,
            prepare,
            // No handler of this process may run in the child.
            mask: block(&all_signals()),
            fault: None,
        };
        let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread stands still until the child has run the program or exited, so the child has `launch`
        // and `stack` to itself.
        let pid = unsafe { libc::clone(become_program, top.cast(), flags, (&raw mut launch).cast()) };
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);
        block(&launch.mask);
        let child = Child { pid: pid?, ended: None };
        launch.fault.map_or(Ok(child), Err)
    }

    /// There is none once the process is reaped, when it could be another's.
    pub fn id(&self) -> Option<Pid> {
        self.ended.is_none().then_some(self.pid)
    }

    pub fn has_exited(&mut self) -> bool {
        self.ended = self.ended.or_else(|| reap(self.pid));
        self.ended.is_some()
    }

    /// For a process that is about to end. Safe to cancel.
    pub async fn wait(&mut self) -> Option<ExitStatus> {
        while !self.has_exited() {
            tokio::time::sleep(EXIT_POLL).await;
        }
        self.ended.flatten()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.has_exited() {
            return;
        }
        let mut running = abandoned();
        // With no thread to be had, a zombie is the lesser harm.
        if !running.is_empty() || std::thread::Builder::new().spawn(reap_abandoned).is_ok() {
            running.push(self.pid);
        }
    }
}

fn abandoned() -> MutexGuard<'static, Vec<Pid>> {
    ABANDONED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn reap_abandoned() {
    loop {
        std::thread::sleep(ABANDONED_POLL);
        let mut running = abandoned();
        running.retain(|pid| reap(*pid).is_none());
        if running.is_empty() {
            return;
        }
    }
}

fn all_signals() -> libc::sigset_t {
    let mut all = MaybeUninit::zeroed();
    // SAFETY: all zeros is a valid set, which the call fills.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        all.assume_init()
    }
}

/// Has this thread block these signals and no others. Gives those that it blocked before.
fn block(signals: &libc::sigset_t) -> libc::sigset_t {
    let mut before = *signals;
    // SAFETY: both are valid sets.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, signals, &mut before) };
    before
}

/// Also drops what the terminal sent while the child was in this process's group. Stopped before it became the
/// program, it would hold its parent for ever.
fn reset_signals() {
    for signal in libc::SIGHUP..=libc::SIGSYS {
        // SAFETY: neither call installs a handler.
        unsafe {
            // Rust ignores SIGPIPE, and programs expect that they do not.
            if libc::signal(signal, libc::SIG_IGN) != libc::SIG_IGN || signal == libc::SIGPIPE {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
    }
}

fn reap(pid: Pid) -> Option<Option<ExitStatus>> {
    let status = waitpid(Some(pid), WaitOptions::NOHANG).transpose()?;
    Some(status.ok().map(|(_, status)| ExitStatus::from_raw(status.as_raw())))
}

fn environment(command: &Command) -> impl Iterator<Item = OsString> {
    let inherited = std::env::vars_os().map(|(name, value)| (name, Some(value)));
    let added = command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsStr::to_owned)));
    let variables: BTreeMap<_, _> = inherited.chain(added).collect();
    variables.into_iter().filter_map(|(name, value)| Some([name, value?].join(OsStr::new("="))))
}

fn c_strings(texts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    let convert = |text: &OsStr| CString::new(if text == HAD_NUL { b"\0" } else { text.as_bytes() });
    texts.into_iter().map(|text| Ok(convert(text.as_ref())?)).collect()
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect()
}

extern "C" fn become_program(launch: *mut c_void) -> c_int {
    // SAFETY: `Child::start` passes a `Launch`, and does not touch it meanwhile.
    let launch = unsafe { &mut *launch.cast::<Launch>() };
    launch.fault = launch.execute().err();
    127
}

impl Launch<'_> {
    fn execute(&self) -> io::Result<()> {
        let [input, output, errors] = &self.streams;
        dup2_stdin(input).and(dup2_stdout(output)).and(dup2_stderr(errors))?;
        self.folder.as_deref().map(rustix::process::chdir).transpose()?;
        (self.prepare)()?;
        reset_signals();
        block(&self.mask);
        // SAFETY: both lists end with a null pointer, and their strings outlive the launch.
        unsafe { libc::execvpe(self.arguments[0], self.arguments.as_ptr(), self.environment.as_ptr()) };
        Err(io::Error::last_os_error())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::path::Path;

    use rustix::process::{Signal, getpid, kill_process};

    use super::*;

    fn start(command: &Command) -> io::Result<(Child, String)> {
        start_after(command, || Ok(()))
    }

    fn start_after(command: &Command, first: fn() -> rustix::io::Result<()>) -> io::Result<(Child, String)> {
        let (mut reader, writer) = io::pipe()?;
        let streams = [File::open("/dev/null")?.into(), writer.try_clone()?.into(), writer.into()];
        let prepare = || first().and(rustix::process::setsid().map(drop));
        // SAFETY: `prepare` makes only system calls.
        let child = unsafe { Child::start(command, streams, &prepare) }?;
        let mut said = String::new();
        reader.read_to_string(&mut said).map(|_| (child, said))
    }

    #[tokio::test]
    async fn a_child_gets_what_its_command_names() {
        let script =
            r#"echo "$0 $PWD $ADDED ${PATH:+inherited}"; cut -d' ' -f6 /proc/$$/stat >&2; kill -PIPE $$"#;
        let mut command = Command::new("sh");
        command.args(["-c", script, "é 1"]).env("ADDED", "a=b").current_dir("/proc");
        let (mut child, said) = start(&command).unwrap();
        assert_eq!(said, format!("é 1 /proc a=b inherited\n{}\n", child.pid));
        assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGPIPE));
        assert_eq!(child.id(), None);
    }

    #[test]
    fn what_cannot_start_says_why() {
        let fault = |command: &Command| start(command).err().map(|error| error.kind());
        assert_eq!(fault(&Command::new("no-such-program")), Some(io::ErrorKind::NotFound));
        assert_eq!(fault(Command::new("true").current_dir("/dev/null")), Some(io::ErrorKind::NotADirectory));
        assert_eq!(fault(Command::new("true").arg("a\0b")), Some(io::ErrorKind::InvalidInput));
    }

    #[test]
    fn a_key_pressed_during_the_start_does_not_reach_the_program() {
        let press =
            || [Signal::INT, Signal::TSTP].into_iter().try_for_each(|key| kill_process(getpid(), key));
        let (_, said) =
            start_after(Command::new("grep").args(["SigBlk", "/proc/self/status"]), press).unwrap();
        assert_eq!(said, "SigBlk:\t0000000000000000\n");
    }

    #[test]
    fn a_dropped_child_is_reaped() {
        let (child, _) = start(Command::new("sh").args(["-c", "exec sleep 0.2 >&- 2>&-"])).unwrap();
        let entry = format!("/proc/{}", child.pid);
        drop(child);
        let is_gone = |_| {
            std::thread::sleep(ABANDONED_POLL);
            !Path::new(&entry).exists()
        };
        assert!((0..600).any(is_gone));
    }
}

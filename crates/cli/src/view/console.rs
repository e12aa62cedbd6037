//! The process's standard output and error: one buffer, and a status line below it on a terminal.

use std::io::{self, IsTerminal};
use std::os::fd::BorrowedFd;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use aplomb_project::Settings;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};
use rustix::termios;

use super::Page;

const BUFFER_BYTES: usize = 64 << 10;
const ERASE_LINE: &str = "\r\x1b[K";
const ERASE_LINE_ABOVE: &str = "\x1b[A\x1b[K";
const DEFAULT_COLUMNS: usize = 80;

#[derive(Default)]
struct Console {
    buffer: String,
    status: String,
    /// The status as the terminal has it now.
    drawn: String,
    /// A question has the terminal.
    asking: bool,
    /// `None` leaves it to each stream.
    colors: Option<bool>,
    /// Why standard output takes nothing more. The run goes on without it.
    fault: Option<Errno>,
}

static CONSOLE: LazyLock<Mutex<Console>> = LazyLock::new(|| {
    let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Mutex::new(Console { colors: refused.then_some(false), ..Console::default() })
});

fn console() -> MutexGuard<'static, Console> {
    CONSOLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Console {
    fn flush(&mut self) {
        let unchanged = self.buffer.is_empty() && self.status == self.drawn;
        if unchanged || self.asking && stdout().is_terminal() {
            return;
        }
        if !self.drawn.is_empty() {
            let above = ERASE_LINE_ABOVE.repeat(self.drawn.matches('\n').count());
            self.buffer.insert_str(0, &format!("{ERASE_LINE}{above}"));
        }
        self.buffer.push_str(&self.status);
        self.drawn.clone_from(&self.status);
        if self.fault.is_none() {
            self.fault = write_all(stdout(), self.buffer.as_bytes()).err();
        }
        self.buffer.clear();
    }

    /// Leaves the cursor at the start of an empty line.
    fn make_way(&mut self) {
        self.status.clear();
        self.flush();
    }
}

/// Waits where the standard library would fail: another program may have made the stream non-blocking.
fn write_all(stream: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(stream, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub fn choose_colors(settings: &Settings) {
    console().colors = settings.force_color.then_some(true).or(settings.no_color.then_some(false));
}

fn is_screen(stream: BorrowedFd) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Whether standard output is a terminal that can redraw a line.
pub fn has_screen() -> bool {
    is_screen(stdout())
}

/// A page for [`print`].
pub fn page() -> Page {
    Page::new(console().colors.unwrap_or_else(has_screen))
}

/// A page for [`print_aside`].
pub fn aside_page() -> Page {
    Page::new(console().colors.unwrap_or_else(|| is_screen(stderr())))
}

pub fn columns() -> usize {
    let size = termios::tcgetwinsize(stdout()).ok();
    size.map(|size| usize::from(size.ws_col)).filter(|columns| *columns > 0).unwrap_or(DEFAULT_COLUMNS)
}

/// Adds whole lines to standard output. They leave with the next [`flush`] at the latest.
pub fn print(lines: &str) {
    let mut console = console();
    console.buffer.push_str(lines);
    if console.buffer.len() >= BUFFER_BYTES {
        console.flush();
    }
}

/// Writes to standard error, after all that was printed before.
pub fn print_aside(lines: &str) {
    let mut console = console();
    console.make_way();
    let _ = write_all(stderr(), lines.as_bytes());
}

/// `lines` must fit the terminal. A job in the background has none.
pub fn set_status(lines: &str) {
    let behind = termios::tcgetpgrp(stdout()).is_ok_and(|group| group != rustix::process::getpgrp());
    if !behind {
        lines.clone_into(&mut console().status);
    }
}

pub fn flush() {
    console().flush();
}

/// Keeps the terminal free of output and of the status line while `ask` runs.
pub fn hold_for<T>(ask: impl FnOnce() -> T) -> T {
    {
        let mut console = console();
        console.make_way();
        console.asking = true;
    }
    let answer = ask();
    console().asking = false;
    answer
}

/// Takes the terminal back from the status line, and from a question that will get no answer.
pub fn reclaim() {
    let mut console = console();
    if std::mem::take(&mut console.asking) && stdout().is_terminal() {
        console.buffer.insert(0, '\n');
    }
    console.make_way();
}

/// A reader that has gone away, as `head` does, is no fault.
pub(super) fn finish() -> io::Result<()> {
    reclaim();
    console().fault.filter(|fault| *fault != Errno::PIPE).map_or(Ok(()), |fault| Err(fault.into()))
}

//! Questions to the user, on the terminal itself so that they work when output is piped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::Mutex;

use aplomb_transport::Prompter;
use rustix::termios::{self, LocalModes, OptionalActions, Termios};

pub struct Terminal {
    device: File,
    /// As it was found, for when a question is interrupted.
    modes: Termios,
    asking: Mutex<()>,
}

impl Terminal {
    /// `None` if there is none, or if this is a background job that must not read from it.
    pub fn open() -> Option<Terminal> {
        let device = File::options().read(true).write(true).open("/dev/tty").ok()?;
        let in_front = termios::tcgetpgrp(&device).ok()? == rustix::process::getpgrp();
        let modes = termios::tcgetattr(&device).ok().filter(|_| in_front)?;
        Some(Terminal { device, modes, asking: Mutex::default() })
    }

    pub fn restore(&self) -> io::Result<()> {
        Ok(termios::tcsetattr(&self.device, OptionalActions::Now, &self.modes)?)
    }
}

impl Prompter for Terminal {
    fn ask(&self, question: &str, echo: bool) -> io::Result<String> {
        let _turn = self.asking.lock();
        let mut modes = self.modes.clone();
        modes.local_modes.set(LocalModes::ECHO, echo);
        modes.local_modes.insert(LocalModes::ECHONL);
        termios::tcsetattr(&self.device, OptionalActions::Now, &modes)?;
        let mut answer = String::new();
        let read = (&self.device)
            .write_all(question.as_bytes())
            .and_then(|()| BufReader::new(&self.device).read_line(&mut answer));
        self.restore()?;
        match read? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(answer.trim_end_matches(['\r', '\n']).to_owned()),
        }
    }
}

//! Questions to the user, on the terminal itself so that they work when output is piped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::{Mutex, PoisonError};

use aplomb_transport::Prompter;
use rustix::termios::{self, LocalModes, OptionalActions, Termios};

use crate::view::console;
use crate::view::page::escaped_lines;

pub struct Terminal {
    device: File,
    turn: Mutex<()>,
    /// The modes from before the question that is open now.
    saved: Mutex<Option<Termios>>,
}

impl Terminal {
    /// `None` if there is none, or if this is a background job that must not read from it.
    pub fn open() -> Option<Terminal> {
        let device = File::options().read(true).write(true).open("/dev/tty").ok()?;
        let in_front = termios::tcgetpgrp(&device).ok()? == rustix::process::getpgrp();
        in_front.then(|| Terminal { device, turn: Mutex::default(), saved: Mutex::default() })
    }

    /// Undoes what an open question did to the terminal. One that has been hung up needs nothing.
    pub fn restore(&self) {
        if let Some(modes) = self.saved.lock().unwrap_or_else(PoisonError::into_inner).take() {
            let _ = termios::tcsetattr(&self.device, OptionalActions::Now, &modes);
        }
    }

    fn read_answer(&self, question: &str, echo: bool) -> io::Result<String> {
        let mut modes = termios::tcgetattr(&self.device)?;
        *self.saved.lock().unwrap_or_else(PoisonError::into_inner) = Some(modes.clone());
        modes.local_modes.set(LocalModes::ECHO, echo);
        modes.local_modes.insert(LocalModes::ECHONL);
        termios::tcsetattr(&self.device, OptionalActions::Now, &modes)?;
        // A server words some of ssh's questions.
        (&self.device).write_all(escaped_lines(question).as_bytes())?;
        let mut answer = String::new();
        match BufReader::new(&self.device).read_line(&mut answer)? {
            0 => (&self.device).write_all(b"\n").and(Err(io::ErrorKind::UnexpectedEof.into())),
            _ => Ok(answer.trim_end_matches(['\r', '\n']).to_owned()),
        }
    }
}

impl Prompter for Terminal {
    fn ask(&self, question: &str, echo: bool) -> io::Result<String> {
        let _turn = self.turn.lock();
        let answer = console::hold_for(|| self.read_answer(question, echo));
        self.restore();
        answer
    }
}

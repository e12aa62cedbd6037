//! Hears from systemd when it has finished a job. Timers, sockets and targets leave no file that inotify could watch.
//!
//! systemd sends its signals to whoever connects to its private socket, with no bus in between. They only raise
//! suspicion, so they are not decoded: each name in them stands between two zero bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

const SOCKET: &str = "/run/systemd/private";
const LONGEST_NAME: usize = 256;

pub struct Manager {
    socket: UnixStream,
    word: Vec<u8>,
    /// The last signal about a job was about its end.
    has_ended: bool,
}

impl Manager {
    /// Only root may.
    pub fn connect() -> io::Result<Manager> {
        let mut socket = UnixStream::connect(SOCKET)?;
        socket.write_all(b"\0AUTH EXTERNAL 30\r\nBEGIN\r\n")?;
        socket.set_nonblocking(true)?;
        Ok(Manager { socket, word: Vec::new(), has_ended: false })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Gives the words that may name a unit whose job has ended. Says whether the connection still stands.
    pub fn read(&mut self, mut hear: impl FnMut(&str)) -> bool {
        let mut buffer = [0; 8192];
        loop {
            match self.socket.read(&mut buffer) {
                Ok(0) => return false,
                Ok(count) => buffer[..count].iter().for_each(|byte| self.take(*byte, &mut hear)),
                Err(error) => return matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
            }
        }
    }

    fn take(&mut self, byte: u8, hear: &mut impl FnMut(&str)) {
        if byte != 0 {
            return self.word.extend((self.word.len() < LONGEST_NAME).then_some(byte));
        }
        match std::str::from_utf8(&self.word) {
            Ok("JobRemoved") => self.has_ended = true,
            Ok("JobNew" | "PropertiesChanged" | "UnitNew" | "UnitRemoved") => self.has_ended = false,
            Ok(word) if self.has_ended && word.contains('.') => hear(word),
            _ => {}
        }
        self.word.clear();
    }
}

//! A host whose controller is in the same process.

use std::io::{self, Write};

use aplomb_protocol::{Blob, Request};

use crate::{Controller, Host};

#[derive(Default)]
pub struct Listener {
    /// What any blob holds.
    pub content: Vec<u8>,
    pub shown: Vec<u8>,
    pub signs_of_life: usize,
}

impl Controller for Listener {
    fn receive(&mut self, _: &Blob, sink: &mut dyn Write) -> io::Result<()> {
        sink.write_all(&self.content)
    }

    fn send(&mut self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn show_output(&mut self, text: &[u8]) {
        self.shown.extend(text);
    }

    fn keep_alive(&mut self) {
        self.signs_of_life += 1;
    }
}

pub fn with_host<T>(request: &Request, work: impl FnOnce(&mut Host) -> T) -> (T, Listener) {
    let mut listener = Listener::default();
    let mut host = Host::new(&mut listener);
    host.begin(request);
    let result = work(&mut host);
    drop(host);
    (result, listener)
}

//! The registry. Adding a module takes its file and one line here.

use crate::Entry;

mod ping;

pub static MODULES: &[Entry] = &[Entry::of::<ping::Ping>()];

pub fn find(name: &str) -> Option<&'static Entry> {
    MODULES.iter().find(|entry| entry.name == name)
}

//! The registry. Adding a module takes its file and one line here.

use crate::Entry;

mod command;
mod ping;
mod raw;
mod script;
mod shell;

pub static MODULES: &[Entry] = &[
    Entry::of::<command::CommandModule>(),
    Entry::of::<ping::Ping>(),
    Entry::of::<raw::Raw>(),
    Entry::of::<script::ScriptModule>(),
    Entry::of::<shell::Shell>(),
];

pub fn find(name: &str) -> Option<&'static Entry> {
    MODULES.iter().find(|entry| entry.name == name)
}

//! The registry. Adding a module takes its file and one line here.

use crate::Entry;

mod apt;
mod command;
mod group;
mod package;
mod ping;
mod raw;
mod script;
mod service;
mod setup;
mod shell;
mod systemd;
mod user;

pub static MODULES: &[Entry] = &[
    Entry::of::<apt::Apt>(),
    Entry::of::<command::CommandModule>(),
    Entry::of::<group::Group>(),
    Entry::of::<package::Package>(),
    Entry::of::<ping::Ping>(),
    Entry::of::<raw::Raw>(),
    Entry::of::<script::ScriptModule>(),
    Entry::of::<service::Service>(),
    Entry::of::<setup::Setup>(),
    Entry::of::<shell::Shell>(),
    Entry::of::<systemd::Systemd>(),
    Entry::of::<user::User>(),
];

pub fn find(name: &str) -> Option<&'static Entry> {
    MODULES.iter().find(|entry| entry.name == name)
}

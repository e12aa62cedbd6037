//! The registry. Adding a module takes its file and one line here.

use crate::Entry;

mod apt;
mod blockinfile;
mod command;
pub mod copy;
pub mod fetch;
mod file;
mod find;
mod group;
mod lineinfile;
mod package;
mod ping;
mod raw;
mod replace;
mod script;
mod service;
mod setup;
mod shell;
mod slurp;
mod stat;
mod systemd;
mod tempfile;
pub mod template;
mod user;

pub static MODULES: &[Entry] = &[
    Entry::of::<apt::Apt>(),
    Entry::of::<blockinfile::BlockInFile>(),
    Entry::of::<command::CommandModule>(),
    Entry::of::<copy::Copy>(),
    Entry::of::<fetch::Fetch>(),
    Entry::of::<file::File>(),
    Entry::of::<find::Find>(),
    Entry::of::<group::Group>(),
    Entry::of::<lineinfile::LineInFile>(),
    Entry::of::<package::Package>(),
    Entry::of::<ping::Ping>(),
    Entry::of::<raw::Raw>(),
    Entry::of::<replace::Replace>(),
    Entry::of::<script::ScriptModule>(),
    Entry::of::<service::Service>(),
    Entry::of::<setup::Setup>(),
    Entry::of::<shell::Shell>(),
    Entry::of::<slurp::Slurp>(),
    Entry::of::<stat::Stat>(),
    Entry::of::<systemd::Systemd>(),
    Entry::of::<tempfile::Tempfile>(),
    Entry::of::<template::Template>(),
    Entry::of::<user::User>(),
];

pub fn find(name: &str) -> Option<&'static Entry> {
    MODULES.iter().find(|entry| entry.name == name)
}

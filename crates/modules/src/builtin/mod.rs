//! The registry. Adding a module takes its file and one line here.

use crate::Entry;

mod alternatives;
mod apt;
mod apt_key;
mod apt_repository;
pub mod assemble;
mod async_status;
mod authorized_key;
mod blockinfile;
mod command;
pub mod copy;
mod cron;
mod deb822_repository;
mod debconf;
mod dnf;
mod dpkg_selections;
pub mod fetch;
mod file;
mod find;
mod get_url;
mod getent;
mod git;
mod group;
mod hostname;
mod ini_file;
mod known_hosts;
mod lineinfile;
mod locale_gen;
mod modprobe;
mod mount;
mod openssh_keypair;
pub mod package;
mod package_facts;
mod pamd;
mod ping;
mod pip;
mod raw;
mod replace;
mod script;
mod service;
mod service_facts;
mod setup;
mod shell;
mod slurp;
mod stat;
mod sysctl;
mod systemd;
mod tempfile;
pub mod template;
mod timezone;
pub mod unarchive;
mod uri;
mod user;
mod wait_for;

pub static MODULES: &[Entry] = &[
    Entry::of::<alternatives::Alternatives>(),
    Entry::of::<apt::Apt>(),
    Entry::of::<apt_key::AptKey>(),
    Entry::of::<apt_repository::AptRepository>(),
    Entry::of::<assemble::Assemble>(),
    Entry::of::<async_status::AsyncStatus>(),
    Entry::of::<authorized_key::AuthorizedKey>(),
    Entry::of::<blockinfile::BlockInFile>(),
    Entry::of::<command::CommandModule>(),
    Entry::of::<copy::Copy>(),
    Entry::of::<cron::Cron>(),
    Entry::of::<deb822_repository::Deb822Repository>(),
    Entry::of::<debconf::Debconf>(),
    Entry::of::<dnf::Dnf>(),
    Entry::of::<dpkg_selections::DpkgSelections>(),
    Entry::of::<fetch::Fetch>(),
    Entry::of::<file::File>(),
    Entry::of::<find::Find>(),
    Entry::of::<get_url::GetUrl>(),
    Entry::of::<getent::Getent>(),
    Entry::of::<git::Git>(),
    Entry::of::<group::Group>(),
    Entry::of::<hostname::Hostname>(),
    Entry::of::<ini_file::IniFile>(),
    Entry::of::<known_hosts::KnownHosts>(),
    Entry::of::<lineinfile::LineInFile>(),
    Entry::of::<locale_gen::LocaleGen>(),
    Entry::of::<modprobe::Modprobe>(),
    Entry::of::<mount::Mount>(),
    Entry::of::<openssh_keypair::OpensshKeypair>(),
    Entry::of::<package::Package>(),
    Entry::of::<package_facts::PackageFacts>(),
    Entry::of::<pamd::Pamd>(),
    Entry::of::<ping::Ping>(),
    Entry::of::<pip::Pip>(),
    Entry::of::<raw::Raw>(),
    Entry::of::<replace::Replace>(),
    Entry::of::<script::ScriptModule>(),
    Entry::of::<service::Service>(),
    Entry::of::<service_facts::ServiceFacts>(),
    Entry::of::<setup::Setup>(),
    Entry::of::<shell::Shell>(),
    Entry::of::<slurp::Slurp>(),
    Entry::of::<stat::Stat>(),
    Entry::of::<sysctl::Sysctl>(),
    Entry::of::<systemd::Systemd>(),
    Entry::of::<tempfile::Tempfile>(),
    Entry::of::<template::Template>(),
    Entry::of::<timezone::Timezone>(),
    Entry::of::<unarchive::Unarchive>(),
    Entry::of::<uri::Uri>(),
    Entry::of::<user::User>(),
    Entry::of::<wait_for::WaitFor>(),
];

pub fn find(name: &str) -> Option<&'static Entry> {
    MODULES.iter().find(|entry| entry.name == name)
}

//! The host's full name, as Python's `getfqdn` finds it: from its name to an address, and back.

use std::net::IpAddr;
use std::time::Duration;

use super::{Folder, Survey};
use crate::change::run::SHELL;
use crate::host::process::{Command, Running};
use crate::{Host, Result};

const THERE_AND_BACK: &str = r#"found=$(getent ahosts -- "$1") && exec getent hosts -- "${found%% *}""#;
/// For a lookup outside the gathering of facts, which has a timeout of its own.
const PATIENCE: Duration = Duration::from_secs(10);

pub enum Lookup {
    Done(Option<String>),
    /// A static program cannot load the name service's libraries, so `getent` asks them.
    Asking(Running),
}

impl Lookup {
    pub fn start(root: &Folder, name: &str, host: &Host) -> Lookup {
        match in_hosts_file(&root.text("/etc/hosts").unwrap_or_default(), name) {
            None => (host.start(&Command::new([SHELL, "-c", THERE_AND_BACK, SHELL, name])))
                .map_or(Lookup::Done(None), Lookup::Asking),
            found => Lookup::Done(found),
        }
    }

    pub fn finish(self, survey: &mut Survey) -> Result<Option<String>> {
        Ok(match self {
            Lookup::Done(found) => found,
            Lookup::Asking(running) => (survey.hear(running, "The lookup of the host's own name")?)
                .and_then(|output| answer(&output.stdout)),
        })
    }
}

/// The full name, or else `name` itself.
pub fn of(name: &str, host: &mut Host) -> Result<String> {
    let found = match Lookup::start(&Folder::root(), name, host) {
        Lookup::Done(found) => found,
        Lookup::Asking(running) => {
            host.finish_within(running, PATIENCE)?.and_then(|output| answer(&output.stdout))
        }
    };
    Ok(found.unwrap_or_else(|| name.to_owned()))
}

fn answer(printed: &str) -> Option<String> {
    entries(printed).next().and_then(|(_, names)| fullest(names))
}

/// The address of each line, and its names.
fn entries(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split('#').next()?.trim().split_once(char::is_whitespace))
}

fn fullest(names: &str) -> Option<String> {
    let mut names = names.split_whitespace();
    names.clone().find(|name| name.contains('.')).or_else(|| names.next()).map(str::to_owned)
}

fn in_hosts_file(text: &str, name: &str) -> Option<String> {
    let named =
        entries(text).filter(|(_, names)| names.split_whitespace().any(|own| own.eq_ignore_ascii_case(name)));
    // The resolver prefers IPv6.
    let address = named.filter_map(|(address, _)| address.parse().ok()).min_by_key(IpAddr::is_ipv4)?;
    fullest(entries(text).find(|(other, _)| other.parse() == Ok(address))?.1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn hosts_files() {
        let cases = [
            ("127.0.0.1 localhost\n127.0.1.1\tweb.example.org web", Some("web.example.org")),
            ("10.0.0.1 web web.example.org\r\n", Some("web.example.org")),
            ("10.0.0.1 WEB # web.example.org", Some("WEB")),
            ("127.0.0.1 localhost\n127.0.0.1 web.example.org web", Some("localhost")),
            ("10.0.0.1 web.four web\nfd00::1 web.six web", Some("web.six")),
            ("# 10.0.0.1 web\n10.0.0.2 web2\nnonsense web", None),
        ];
        for (text, expected) in cases {
            assert_eq!(super::in_hosts_file(text, "web").as_deref(), expected, "{text}");
        }
    }
}

use aplomb_protocol::{Outcome, Payload, fields};

use crate::change::Effect;
use crate::change::setting::Method;
use crate::facts::fqdn_of;
use crate::files::{Attributes, Mode, Passage, TextFile};
use crate::host::settings::{Setting, Topic};
use crate::host::snapshot::state_from;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

/// The kernel's limit.
const MAX_LENGTH: usize = 64;

pub struct Hostname;

params! {
    pub struct Args {
        /// The name: up to 64 letters, digits, dots, hyphens and underscores. `/etc/hosts` is left as it is.
        name: String,
        /// How the host keeps its name. All of these keep it in `/etc/hostname`.
        _use_ignored: Option<Strategy>,
    }
}

choices! {
    pub enum Strategy { Alpine = "alpine", Debian = "debian", Systemd = "systemd" }
}

pub struct State {
    live: Setting,
    file: TextFile,
}

impl Module for Hostname {
    const NAME: &'static str = "hostname";
    const SUMMARY: &'static str = "Sets the host's name, now and in `/etc/hostname`.";
    const PART: Part = Part {
        drift: "It compares the kernel's name and the file's.",
        ownership: "It owns `setting:hostname` and the name in the file.",
        undo: "The file's old content comes back. The kernel's name does not, and is listed.",
    };

    type Args = Args;
    type State = State;

    fn observe(_: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        // Containers mount it.
        let file = TextFile { unsafe_writes: true, ..TextFile::open("/etc/hostname".as_ref(), host)? };
        Ok(State { live: host.setting(Topic::Hostname, "")?, file })
    }

    fn plan(Args { name, .. }: &Args, State { live, file }: &State) -> Result<Plan> {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || ".-_".contains(letter);
        if !(1..=MAX_LENGTH).contains(&name.len()) || !name.chars().all(is_allowed) {
            let rule = format!("up to {MAX_LENGTH} letters, digits, dots, hyphens and underscores");
            return Err(Failure::new(format!("'{name}' is not a host name: use {rule}")));
        }
        let mut plan = Plan::returning(fields! { "name" => name });
        if live.get("name") != Some(name) {
            plan.changes.push(live.change(state_from([("name", name)]), Method::Hostname(name.clone())));
        }
        if file.text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))
            != Some(name)
        {
            let readable = Attributes::default().with_mode(Some(Mode::Bits(0o644)));
            plan.changes.push(file.write(&format!("{name}\n")).with(readable).into());
        }
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        state.file.claim("name", Passage::Pattern(&args.name), claims);
        claims.named(state.live.resource.clone(), state_from([("name", &args.name)]));
    }

    fn report(
        Args { name, .. }: &Args,
        _: &State,
        _: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let fqdn = fqdn_of(host.setting(Topic::Hostname, "")?.get("name").unwrap_or(name), host)?;
        let facts = fields! {
            "ansible_hostname" => name.split('.').next(),
            "ansible_nodename" => name,
            "ansible_fqdn" => &fqdn,
            "ansible_domain" => fqdn.split_once('.').map_or("", |(_, domain)| domain),
        };
        outcome.fields.insert("ansible_facts".to_owned(), facts.into());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::steps;

    #[test]
    fn plans() {
        let cases = [
            ("web", "web", "# note\nweb\n", ""),
            ("web", "old", "web\n", "hostname web (name old>web)"),
            ("web", "web", "", r"write /f web\n"),
            (
                "a·b",
                "web",
                "",
                "'a b' is not a host name: use up to 64 letters, digits, dots, hyphens and underscores",
            ),
        ];
        for (name, live, text, expected) in cases {
            let live =
                Setting { resource: Topic::Hostname.resource(""), state: state_from([("name", live)]) };
            let state = State { live, file: TextFile::holding("/f", text) };
            assert_eq!(steps::<Hostname>(&format!("name={name}"), &state), expected);
        }
    }
}

mod shortcuts;

use std::collections::BTreeMap;

use aplomb_protocol::{Fields, Outcome, Payload, Status, fields};

use crate::change::Effect;
use crate::host::units::Scope;
use crate::{Failure, Host, Module, Part, Plan, Result};

/// These say more than the state of the unit's file does.
const FAULTS: [&str; 3] = ["not-found", "masked", "failed"];
const PLAIN: [&str; 5] = ["--type=service", "--all", "--plain", "--no-legend", "--no-pager"];

pub struct ServiceFacts;

#[derive(Debug, PartialEq)]
pub struct Service {
    state: String,
    /// Init scripts have none.
    status: Option<String>,
}

type Services = BTreeMap<String, Service>;

impl Module for ServiceFacts {
    const NAME: &'static str = "service_facts";
    const SUMMARY: &'static str = "Returns systemd's services and the init scripts as the fact `services`.";
    const PART: Part =
        Part { drift: "It compares nothing, and shows services as they are now.", ..Part::READS };

    type Args = ();
    type State = Services;

    fn observe(_: &(), _: &Payload, host: &mut Host) -> Result<Services> {
        host.viewing(false, observe)
    }

    fn plan(_: &(), services: &Services) -> Result<Plan> {
        if services.is_empty() {
            return Ok(Plan::saying(
                "Failed to find any services. Only systemd and Debian's init scripts are asked.",
            ));
        }
        let described = services.iter().map(|(name, Service { state, status })| {
            let mut facts = fields! { "name" => name, "state" => state };
            facts.extend(status.iter().map(|status| ("status".to_owned(), status.into())));
            facts.insert("source".to_owned(), if status.is_some() { "systemd" } else { "sysv" }.into());
            (name.clone(), facts.into())
        });
        Ok(Plan::returning(
            fields! { "ansible_facts" => fields! { "services" => described.collect::<Fields>() } },
        ))
    }

    fn report(_: &(), services: &Services, _: &[Effect], _: &mut Host, outcome: &mut Outcome) -> Result<()> {
        if services.is_empty() {
            outcome.status = Status::Skipped;
        }
        Ok(())
    }
}

fn observe(host: &mut Host) -> Result<Services> {
    let has_systemd = host.service_manager() == "systemd" && !host.is_offline();
    let service = host.tool("service").ok();
    let redirected =
        if has_systemd && service.is_some() { shortcuts::redirected_scripts(host)? } else { None };
    // It runs every init script, so it works while systemd is asked.
    let scripts = service.filter(|_| redirected.is_none());
    let scripts = scripts.map(|service| host.start(&service.args(["--status-all"]).env("LC_ALL", "C")));
    let scripts = scripts.transpose().map_err(Failure::cannot("run", "service"))?;
    let mut services = Services::new();
    if has_systemd {
        services = units(&systemctl(&["list-units"], &PLAIN, host)?, &unit_files(host)?);
        add_states(&mut services, host)?;
    }
    services.extend(redirected.into_iter().flatten().map(script));
    if let Some(running) = scripts {
        services.extend(init_scripts(&host.finish(running)?.stdout));
    }
    Ok(services)
}

fn systemctl(verb: &[&str], words: &[&str], host: &mut Host) -> Result<String> {
    let command = host.tool("systemctl")?.args(verb.iter().chain(words).copied());
    Ok(host.run_checked(&command)?.stdout)
}

/// A unit that has a file and is not loaded gets the state `unknown`.
fn units(loaded: &str, files: &str) -> Services {
    let mut services = Services::new();
    for line in loaded.lines() {
        if let [name, load, active, sub, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let state = if sub == "running" { "running" } else { "stopped" }.to_owned();
            let status = Some(if FAULTS.contains(&load) { load } else { active }.to_owned());
            services.insert(name.to_owned(), Service { state, status });
        }
    }
    for line in files.lines() {
        if let [name, status, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let unloaded = || Service { state: "unknown".to_owned(), status: None };
            let known = &mut services.entry(name.to_owned()).or_insert_with(unloaded).status;
            if !known.as_deref().is_some_and(|known| FAULTS.contains(&known)) {
                *known = Some(status.to_owned());
            }
        }
    }
    services
}

/// As `systemctl list-unit-files` prints them.
fn unit_files(host: &mut Host) -> Result<String> {
    let Some(files) = shortcuts::service_files(host) else {
        return systemctl(&["list-unit-files"], &PLAIN, host);
    };
    let (plain, others): (Vec<_>, Vec<_>) = files.iter().partition(|(_, is_static)| **is_static);
    // The names are taken as wildcards, in which an escape such as `\x2d` would not match itself.
    let patterns: Vec<String> = others.iter().map(|(name, _)| name.replace(['\\', '['], "?")).collect();
    let words: Vec<&str> =
        PLAIN.into_iter().chain(["--"]).chain(patterns.iter().map(String::as_str)).collect();
    let known: String = plain.iter().map(|(name, _)| format!("{name} static\n")).collect();
    Ok(known + &systemctl(&["list-unit-files"], &words, host)?)
}

/// A template has no state of its own.
fn add_states(services: &mut Services, host: &mut Host) -> Result<()> {
    let open =
        services.iter_mut().filter(|(name, unit)| unit.state == "unknown" && !name.ends_with("@.service"));
    let open: Vec<_> = open.collect();
    open.iter().for_each(|(name, _)| host.foresee_unit(Scope::System, name));
    for (name, unit) in open {
        unit.state = host.real_unit(Scope::System, name)?.active_state;
    }
    Ok(())
}

fn script((name, runs): (String, bool)) -> (String, Service) {
    (name, Service { state: if runs { "running" } else { "stopped" }.to_owned(), status: None })
}

fn init_scripts(listing: &str) -> impl Iterator<Item = (String, Service)> {
    listing.lines().filter_map(|line| {
        let ["[", mark, "]", name] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some(script((name.to_owned(), mark == "+")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listings() {
        let cases = [
            ("a loaded active running A b", "a enabled enabled", "running", "enabled"),
            ("a loaded active exited A", "a static -", "stopped", "static"),
            ("a loaded inactive dead A", "", "stopped", "inactive"),
            ("a not-found inactive dead a", "", "stopped", "not-found"),
            ("a loaded failed failed A", "a enabled enabled", "stopped", "failed"),
            ("", "a alias -", "unknown", "alias"),
        ];
        for (loaded, files, state, status) in cases {
            let expected = Service { state: state.to_owned(), status: Some(status.to_owned()) };
            assert_eq!(units(loaded, files)["a"], expected, "{loaded} {files}");
        }
    }
}

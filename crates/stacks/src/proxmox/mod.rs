//! The guests of Proxmox VE, against the stacks and the backup jobs. `docs/proxmox.md` describes the behaviour.

mod declared;

use std::collections::{BTreeMap, HashSet};

use aplomb_fleet::{Assessment, Finding, Kind};
use aplomb_project::inventory::proxmox::server_in;
use aplomb_project::project_file::ProxmoxEntry;
use aplomb_proxmox::{Api, Guest, Login, Rights, Server, backed_up, printable, text};
use aplomb_pytext::wildcard;
use aplomb_template::{Error, Result, Value};

use self::declared::Declared;
use crate::drift::sentence;
use crate::{Estate, Instance};

/// The variables of the inventory plugin, of the bpg provider and of Telmate's.
const URL_VARIABLES: [&str; 3] = ["PROXMOX_URL", "PROXMOX_VE_ENDPOINT", "PM_API_URL"];
const MAX_PRIVILEGES_SHOWN: usize = 6;

pub fn survey(estate: &Estate, _: &[&Instance]) -> Assessment {
    let mut whole = Assessment::default();
    estate
        .each(&estate.file().proxmox, |entry| assess(estate, entry))
        .into_iter()
        .for_each(|part| whole.merge(part));
    whole
}

fn assess(estate: &Estate, entry: &ProxmoxEntry) -> Assessment {
    let server = server(estate, entry);
    let host = || server.as_ref().ok()?.host();
    let name =
        entry.name.as_ref().map(ToString::to_string).or_else(host).unwrap_or_else(|| "server".to_owned());
    let mut cluster = Cluster { estate, entry, name, found: Assessment::default() };
    let shared = &estate.shared;
    let api = server.and_then(|server| Api::open(&server, &shared.environment.vars, shared.masker()));
    if let Err(error) = api.and_then(|api| cluster.judge(&api)) {
        cluster.unread(&error);
    }
    cluster.found
}

fn server(estate: &Estate, entry: &ProxmoxEntry) -> Result<Server> {
    let (loader, environment) = (&estate.shared.loader, &estate.shared.environment);
    if let Some(file) = &entry.inventory {
        return Ok(Server { authorities: entry.ca.clone(), ..server_in(file, loader, environment)? });
    }
    let variables: BTreeMap<String, String> = match &entry.credentials {
        Some(file) => {
            loader.secret_environment(file)?.into_iter().map(|(name, it)| (name, it.to_string())).collect()
        }
        None => environment.vars.clone(),
    };
    let variable = |name: &str| variables.get(name).filter(|value| !value.is_empty()).cloned();
    let url =
        entry.url.as_ref().map(ToString::to_string).or_else(|| URL_VARIABLES.into_iter().find_map(variable));
    let url = url.ok_or_else(|| Error::invalid("there is no `url`, nor PROXMOX_URL"))?;
    let login = Login::of_variables(variable).map_err(|_| {
        Error::invalid("there is no login").with_hint(
            "name a sealed file in `credentials`, with PROXMOX_USER, PROXMOX_TOKEN_ID and PROXMOX_TOKEN_SECRET",
        )
    })?;
    Ok(Server {
        validate_certs: entry.validate_certs,
        authorities: entry.ca.clone(),
        ..Server::new(url, login)
    })
}

fn is_exempt(guest: &Guest, patterns: &[String]) -> bool {
    let names = [&guest.vmid.to_string(), guest.name()];
    guest.is_template()
        || patterns.iter().any(|pattern| names.iter().any(|name| wildcard::matches(pattern, name)))
}

struct Cluster<'a> {
    estate: &'a Estate,
    entry: &'a ProxmoxEntry,
    name: String,
    found: Assessment,
}

impl Cluster<'_> {
    fn judge(&mut self, api: &Api) -> Result<()> {
        let ((rights, guests), (nodes, saved)) = api.both(
            || api.both(|| Rights::ask(api), || Guest::all(api)),
            || api.both(|| api.list("/nodes"), || backed_up(api)),
        );
        let (mut rights, guests) = (rights?, guests?);
        self.judge_privileges(&rights);
        let declared = nodes.and_then(|nodes| self.declared_on(&nodes));
        if let (Ok(declared), None) = (&declared, rights.blind_spot()) {
            let listed: HashSet<u64> = guests.iter().map(|guest| guest.vmid).collect();
            rights.ask_about(api, declared.difference(&listed).map(|vmid| format!("/vms/{vmid}")))?;
        }
        if let Some(why) = rights.blind_spot() {
            let detail = format!("The login cannot see every guest, since {why}.");
            self.report(None, Kind::Unknown, "proxmox-hidden", detail);
        }
        self.found.compared = guests.len();
        self.found.proxmox_servers = 1;
        self.judge_stacks(&guests, declared);
        self.judge_backups(&guests, &saved?);
        Ok(())
    }

    fn declared_on(&self, nodes: &[Value]) -> Result<HashSet<u64>> {
        let nodes: HashSet<&str> = nodes.iter().map(|node| text(node, "node")).collect();
        let is_here = |guest: &Declared| guest.node.as_deref().is_none_or(|node| nodes.contains(node));
        Ok(declared::guests(self.estate, &self.entry.stacks)?
            .into_iter()
            .filter(is_here)
            .map(|it| it.vmid)
            .collect())
    }

    fn judge_privileges(&mut self, rights: &Rights) {
        let writing = rights.writing();
        let held = writing.iter().map(|(name, path)| printable(&format!("{name} on {path}")));
        let shown = aplomb_pytext::abridge(held, MAX_PRIVILEGES_SHOWN, ", ");
        if !shown.is_empty() {
            let detail = format!("The login for reading can write: it holds {shown}.");
            self.report(None, Kind::Guard, "proxmox-may-write", detail);
        }
    }

    fn judge_stacks(&mut self, guests: &[Guest], declared: Result<HashSet<u64>>) {
        let needing: Vec<&Guest> =
            guests.iter().filter(|guest| !is_exempt(guest, &self.entry.no_stack)).collect();
        match declared {
            Ok(declared) => {
                for guest in needing.into_iter().filter(|guest| !declared.contains(&guest.vmid)) {
                    self.report(
                        Some(guest),
                        Kind::Unmanaged,
                        "proxmox-no-stack",
                        "No stack declares it.".into(),
                    );
                }
            }
            Err(_) if needing.is_empty() => {}
            Err(error) => self.unread(&error.context("which guests are declared")),
        }
    }

    fn judge_backups(&mut self, guests: &[Guest], saved: &HashSet<u64>) {
        for guest in guests {
            if !saved.contains(&guest.vmid) && !is_exempt(guest, &self.entry.no_backup) {
                self.report(
                    Some(guest),
                    Kind::Guard,
                    "proxmox-no-backup",
                    "No enabled backup job saves it.".into(),
                );
            }
        }
    }

    fn unread(&mut self, error: &Error) {
        self.report(None, Kind::Unknown, "proxmox-unread", sentence(error));
    }

    fn report(&mut self, guest: Option<&Guest>, kind: Kind, reason: &'static str, detail: String) {
        let address = match guest {
            Some(guest) => format!("{} on {}", guest.label(), self.name),
            None => format!("Proxmox {}", self.name),
        };
        let source = self
            .entry
            .origin
            .as_ref()
            .map(|at| format!("{}:{}", self.estate.shared.relative(&at.file), at.line));
        self.found.findings.push(Finding {
            address: Some(address),
            source,
            ..Finding::new(kind, reason, detail)
        });
    }
}

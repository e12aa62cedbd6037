//! From a cluster's nodes, guests and pools to hosts and groups.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aplomb_proxmox::{Api, Guest, field, is_set, printable, text};
use aplomb_template::{Dict, Error, Result, Value, dict};

use super::facts;
use crate::inventory::constructed::Constructed;
use crate::inventory::options::Options;
use crate::inventory::{GroupId, HostId, Inventory};

/// In the order in which a node's guests are added.
const KINDS: [&str; 2] = ["qemu", "lxc"];

pub(super) struct Cluster {
    nodes: Vec<Value>,
    guests: Vec<Guest>,
    pools: Vec<Value>,
}

impl Cluster {
    pub fn ask(api: &Api, options: &Options) -> Result<Cluster> {
        let wants_guests = !options.flag("exclude_vms", false)?;
        let (members, rest) = api.both(
            || api.list("/cluster/status"),
            || wants_guests.then(|| api.both(|| Guest::all(api), || api.list("/pools"))),
        );
        let (guests, pools) = rest.unwrap_or((Ok(Vec::new()), Ok(Vec::new())));
        let nodes = members?.into_iter().filter(|member| text(member, "type") == "node").collect();
        Ok(Cluster { nodes, guests: guests?, pools: pools? })
    }
}

/// A guest with its facts.
type Known<'a> = (&'a Guest, Dict);

struct Builder<'a> {
    api: &'a Api,
    options: Options<'a>,
    constructed: Constructed<'a>,
    source: &'a Arc<Dict>,
    inventory: &'a mut Inventory,
    has_extended_statuses: bool,
}

pub(super) fn add(
    api: &Api,
    cluster: &Cluster,
    options: Options,
    source: &Arc<Dict>,
    inventory: &mut Inventory,
) -> Result<()> {
    let (wants_facts, has_extended_statuses) =
        (options.flag("want_facts", false)?, options.flag("qemu_extended_statuses", false)?);
    if has_extended_statuses && !wants_facts {
        return Err(options.fault("qemu_extended_statuses", "needs `want_facts`"));
    }
    let constructed = Constructed::read(options)?;
    let mut builder = Builder { api, options, constructed, source, inventory, has_extended_statuses };
    builder.add_nodes(&cluster.nodes)?;

    let mut guests = builder.within_reach(cluster);
    if wants_facts {
        guests = builder.with_facts(&guests);
    }
    guests = builder.filtered(guests)?;
    if !wants_facts && options.flag("want_post_filter_facts", false)? {
        guests = builder.with_facts(&guests);
    }
    let hosts = builder.add_guests(&guests)?;
    builder.add_pools(cluster, &hosts)
}

/// The plugin's own spelling of the names that it makes.
fn safe(name: &str) -> String {
    let letters = name.chars().filter(|letter| *letter != ' ');
    letters.map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect()
}

impl Builder<'_> {
    fn group(&mut self, name: &str) -> Result<GroupId> {
        let prefix = self.options.text("group_prefix", "proxmox_");
        self.inventory.ensure_group(&safe(&(prefix + &name.to_lowercase())).into())
    }

    fn join(&mut self, host: HostId, group: &str) -> Result<()> {
        let group = self.group(group)?;
        self.inventory.join(host, group);
        Ok(())
    }

    fn variables(&self, facts: &Dict) -> Dict {
        let prefix = self.options.text("facts_prefix", "proxmox_");
        let named = |name: &Value| Value::from(safe(&format!("{prefix}{}", name.to_string().to_lowercase())));
        facts.iter().map(|(name, value)| (named(name), value.clone())).collect()
    }

    fn warn(&self, warning: Error) {
        self.options.loader.warn(warning.at(self.options.place("plugin")));
    }

    /// `templates` are the options that may name it, the preferred one first.
    fn host(&mut self, entry: &Value, templates: &[&str]) -> Result<HostId> {
        let template = templates.iter().find(|key| !self.options.get(key).is_none());
        let made = template.zip(entry.as_dict()).map(|(key, fields)| self.options.rendered(key, fields));
        let name = made.transpose()?.flatten().unwrap_or_else(|| text(entry, "name").to_owned());
        Ok(self.inventory.ensure_host(name.into(), self.source)?.0)
    }

    fn add_nodes(&mut self, nodes: &[Value]) -> Result<()> {
        let extended: &[&str] = if self.has_extended_statuses { &["prelaunch", "paused"] } else { &[] };
        for kind in ["lxc", "qemu", "running", "stopped", "templates"].iter().chain(extended) {
            self.group(&format!("all_{kind}"))?;
        }
        for node in nodes {
            if !self.options.flag("exclude_nodes", false)? {
                self.add_node(node)?;
            }
            if is_set(node, "online") && !self.options.flag("exclude_vms", false)? {
                for kind in KINDS {
                    self.group(&format!("{}_{kind}", text(node, "name")))?;
                }
            }
        }
        Ok(())
    }

    fn add_node(&mut self, node: &Value) -> Result<()> {
        let host = self.host(node, &["hostname"])?;
        self.join(host, "nodes")?;
        if self.options.flag("want_proxmox_nodes_ansible_host", false)? && !field(node, "ip").is_none() {
            self.inventory.set_host_vars(host, &Arc::new(dict! { "ansible_host" => text(node, "ip") }));
        }
        if is_set(node, "online") { self.constructed.compose(self.inventory, host) } else { Ok(()) }
    }

    /// Node by node.
    fn within_reach<'c>(&self, cluster: &'c Cluster) -> Vec<Known<'c>> {
        let online = cluster.nodes.iter().filter(|node| is_set(node, "online"));
        let online: HashMap<&str, usize> = online.map(|node| text(node, "name")).zip(0..).collect();
        let (mut guests, lost): (Vec<&Guest>, Vec<&Guest>) = cluster
            .guests
            .iter()
            .partition(|guest| online.contains_key(guest.node()) && !guest.name().is_empty());
        for guest in lost {
            let why = match online.contains_key(guest.node()) {
                true => "it has no name".to_owned(),
                false => format!("its node {} is offline", printable(guest.node())),
            };
            self.warn(Error::invalid(format!("{} is left out: {why}", guest.label())));
        }
        guests.sort_by_key(|guest| (online[guest.node()], guest.kind() != KINDS[0]));
        guests.into_iter().map(|guest| (guest, facts::basic(guest))).collect()
    }

    fn with_facts<'c>(&self, guests: &[Known<'c>]) -> Vec<Known<'c>> {
        let api = self.api;
        let gathered = api.each(guests, |(guest, basic)| {
            let mut facts = basic.clone();
            let failure = facts::gather(api, guest, &mut facts).err();
            (*guest, facts, failure)
        });
        let settle = |(guest, mut facts, failure): (&'c Guest, Dict, Option<Error>)| {
            if let Some(error) = failure {
                facts.extend(
                    dict! { "fact_gathering_failed" => true, "fact_gathering_error" => error.message() },
                );
                self.warn(error.context(format_args!("{} lacks some facts", guest.label())));
            }
            (guest, facts)
        };
        gathered.into_iter().map(settle).collect()
    }

    fn filtered<'c>(&self, guests: Vec<Known<'c>>) -> Result<Vec<Known<'c>>> {
        let kept = |known: Known<'c>| self.passes(&known).map(|passes| passes.then_some(known)).transpose();
        guests.into_iter().filter_map(kept).collect()
    }

    fn passes(&self, (guest, facts): &Known) -> Result<bool> {
        let variables = self.variables(facts);
        for filter in self.options.items("filters") {
            let passes = self.options.evaluate(filter, &variables).and_then(|value| value.is_truthy());
            let place = filter.as_text().and_then(|text| text.origin()).or(self.options.place("filters"));
            match passes.map_err(|error| error.at(place)) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) if self.constructed.is_strict || error.is_fatal() => {
                    return Err(error.context(format_args!("a filter, for {}", guest.label())));
                }
                Err(error) => self.warn(error.context("a filter keeps the guests that it fails for")),
            }
        }
        Ok(true)
    }

    /// Gives their hosts, by the guests' ids.
    fn add_guests(&mut self, guests: &[Known]) -> Result<HashMap<u64, HostId>> {
        let (mut hosts, mut taken) = (HashMap::new(), HashSet::new());
        for (guest, facts) in guests {
            let host = self.host(&guest.resource, &[&format!("{}_hostname", guest.kind()), "hostname"])?;
            if !taken.insert(host) {
                let warning =
                    Error::invalid(format!("{} and another guest of its name are one host", guest.label()));
                self.warn(warning.with_hint("tell them apart with `hostname`"));
            }
            let variables = Arc::new(self.variables(facts));
            self.inventory.set_host_vars(host, &variables);
            self.constructed.compose(self.inventory, host)?;
            self.constructed.group(self.inventory, host)?;
            self.groups_of(guest, facts).iter().try_for_each(|group| self.join(host, group))?;
            hosts.insert(guest.vmid, host);
        }
        Ok(hosts)
    }

    fn groups_of(&self, guest: &Guest, facts: &Dict) -> Vec<String> {
        if guest.is_template() {
            return vec!["all_templates".to_owned()];
        }
        let fact = |name: &str| facts.get(name).and_then(Value::as_str);
        let status = match fact("status").unwrap_or_default() {
            "running" if self.has_extended_statuses => fact("qmpstatus").unwrap_or("running"),
            status => status,
        };
        let kind = guest.kind();
        vec![format!("all_{kind}"), format!("{}_{kind}", guest.node()), format!("all_{status}")]
    }

    fn add_pools(&mut self, cluster: &Cluster, hosts: &HashMap<u64, HostId>) -> Result<()> {
        for pool in &cluster.pools {
            self.group(&format!("pool_{}", text(pool, "poolid")))?;
        }
        for guest in &cluster.guests {
            if let (Some(host), Some(pool)) =
                (hosts.get(&guest.vmid), field(&guest.resource, "pool").as_str())
            {
                self.join(*host, &format!("pool_{pool}"))?;
            }
        }
        Ok(())
    }
}

//! Interfaces, their addresses and the default routes.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use aplomb_protocol::{Data, Fields, fields};
use indexmap::IndexMap;

use super::netlink::{Address, Link, Netlink, Route};
use super::{Folder, Survey};

/// The "default" address is the one on the route to these, as in Ansible. Nothing is sent to them.
const FAR_AWAY: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(8, 8, 8, 8)),
    IpAddr::V6(Ipv6Addr::new(0x2404, 0x6800, 0x400a, 0x800, 0, 0, 0, 0x1012)),
];

pub fn facts(survey: &mut Survey) -> Fields {
    let mut facts = Fields::new();
    let mut read = || -> io::Result<()> {
        let mut kernel = Netlink::open()?;
        let defaults = [kernel.route_to(FAR_AWAY[0])?, kernel.route_to(FAR_AWAY[1])?];
        let mut network = Network { links: kernel.links()?, addresses: kernel.addresses()?, defaults };
        let devices = survey.root.folder("/sys/class/net");
        network.sort_as(devices.listing());
        facts = network.facts(&devices);
        facts.extend(locally_reachable(&kernel.local_ranges()?));
        Ok(())
    };
    if let Err(error) = read() {
        survey
            .warnings
            .push(format!("Some network facts are missing. Cannot list the links or routes: {error}"));
    }
    facts
}

type Interfaces = IndexMap<String, Fields>;

struct Network {
    links: Vec<Link>,
    addresses: Vec<Address>,
    /// For IPv4 and IPv6.
    defaults: [Option<Route>; 2],
}

impl Network {
    /// Ansible's lists follow the order of `/sys/class/net`, and files are rendered from them.
    fn sort_as(&mut self, names: impl Iterator<Item = String>) {
        let places: HashMap<_, _> = names.zip(0..).collect();
        self.links.sort_by_key(|link| places.get(&link.name));
        let places: HashMap<_, _> = self.links.iter().map(|link| link.index).zip(0..).collect();
        // A link may have come or gone between the two questions to the kernel.
        self.addresses.retain(|address| places.contains_key(&address.link));
        self.addresses.sort_by_key(|address| places[&address.link]);
    }

    /// Once sorted, so that each link's addresses stand together.
    fn facts(&self, devices: &Folder) -> Fields {
        let mut addresses = self.addresses.iter().peekable();
        let mut interfaces = Interfaces::new();
        for link in &self.links {
            interfaces.insert(link.name.clone(), interface(link, &devices.folder(&link.name)));
            while let Some(address) = addresses.next_if(|address| address.link == link.index) {
                attach(address, &link.name, &mut interfaces);
            }
        }
        let outward = |is_family: fn(&IpAddr) -> bool| {
            let ips = self
                .addresses
                .iter()
                .map(|address| address.ip)
                .filter(|ip| is_family(ip) && !ip.is_loopback());
            ips.map(|ip| ip.to_string()).collect::<Vec<_>>()
        };
        let [four, six] = self.defaults.each_ref().map(|route| self.default(route.as_ref()?, &interfaces));
        let interfaces =
            interfaces.into_iter().map(|(name, facts)| (name.replace(':', "_"), Data::Map(facts)));
        let mut facts: Fields = interfaces.collect();
        facts.extend(fields! {
            "interfaces" => facts.keys().collect::<Vec<_>>(),
            "default_ipv4" => four.unwrap_or_default(),
            "default_ipv6" => six.unwrap_or_default(),
            "all_ipv4_addresses" => outward(IpAddr::is_ipv4),
            "all_ipv6_addresses" => outward(IpAddr::is_ipv6),
        });
        facts
    }

    fn default(&self, route: &Route, interfaces: &Interfaces) -> Option<Fields> {
        let link_of = |index| self.links.iter().find(|link| link.index == index);
        let mut facts: Fields =
            route.gateway.iter().map(|ip| ("gateway".to_owned(), ip.to_string().into())).collect();
        facts.extend(fields! { "interface" => &link_of(route.link)?.name });
        // The source address may sit on another link than the route's.
        if let Some(address) = self.addresses.iter().find(|address| Some(address.ip) == route.source) {
            let link = link_of(address.link)?;
            facts.extend(describe(address));
            facts.extend(fields! {
                "macaddress" => hardware_address(link),
                "mtu" => link.mtu,
                "type" => interfaces.get(&link.name)?.get("type").cloned(),
            });
            facts.extend(address.label.iter().map(|label| ("alias".to_owned(), label.into())));
        }
        Some(facts)
    }
}

fn hardware_address(link: &Link) -> String {
    link.address.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}

fn interface(link: &Link, folder: &Folder) -> Fields {
    let kind = match link.hardware {
        1 => "ether",
        32 => "infiniband",
        512 => "ppp",
        772 => "loopback",
        65534 => "tunnel",
        _ => "unknown",
    };
    let mut facts = fields! {
        "device" => &link.name,
        "macaddress" => (!link.address.is_empty() && link.address != [0; 6]).then(|| hardware_address(link)),
        "mtu" => link.mtu,
        "active" => !link.down,
        "module" => folder.link_name("device/driver/module"),
        "type" => kind,
        "pciid" => folder.link_name("device"),
        "speed" => folder.number::<i64>("speed"),
        "promisc" => link.promiscuous,
        "perm_macaddress" => folder.value("bonding_slave/perm_hwaddr"),
    };
    if let Some(id) = folder.value("bridge/bridge_id") {
        let stp = folder.number("bridge/stp_state") == Some(1);
        facts.extend(fields! { "type" => "bridge", "interfaces" => folder.folder("brif").listing().collect::<Vec<_>>(), "id" => id, "stp" => stp });
    }
    if folder.has("bonding") {
        facts.extend(bond(&folder.folder("bonding")));
    }
    facts.retain(|_, value| *value != Data::Null);
    facts
}

fn bond(settings: &Folder) -> Fields {
    let first_word = |file| settings.value(file)?.split(' ').next().map(str::to_owned);
    let primary = settings.value("primary");
    fields! {
        "type" => "bonding",
        "slaves" => settings.value("slaves").unwrap_or_default().split_whitespace().collect::<Vec<_>>(),
        "mode" => first_word("mode"),
        "miimon" => first_word("miimon"),
        "lacp_rate" => first_word("lacp_rate"),
        "all_slaves_active" => primary.as_ref().map(|_| settings.number("all_slaves_active") == Some(1)),
        "primary" => primary,
    }
}

/// An IPv4 address with a label of its own makes an interface of that name, and a secondary one is in both.
fn attach(address: &Address, link: &str, interfaces: &mut Interfaces) {
    let mut push = |name: &str, only: Option<&str>, list: &str| {
        let interface = interfaces.entry(name.to_owned()).or_default();
        if let Some(key) = only.filter(|key| !interface.contains_key(*key)) {
            interface.insert(key.to_owned(), describe(address).into());
        } else if let Data::List(items) = interface.entry(list.to_owned()).or_insert(Data::List(Vec::new())) {
            items.push(describe(address).into());
        }
    };
    if address.ip.is_ipv6() {
        return push(link, None, "ipv6");
    }
    let label = address.label.as_deref().unwrap_or(link);
    push(label, (!address.secondary).then_some("ipv4"), "ipv4_secondaries");
    if address.secondary && label != link {
        push(link, None, "ipv4_secondaries");
    }
}

fn describe(address: &Address) -> Fields {
    let IpAddr::V4(ip) = address.ip else {
        let scope = match address.scope {
            200 => "site",
            253 => "link",
            254 => "host",
            _ => "global",
        };
        return fields! { "address" => address.ip.to_string(), "prefix" => address.prefix.to_string(), "scope" => scope };
    };
    let mask = Ipv4Addr::from_bits(!u32::MAX.unbounded_shr(address.prefix.into()));
    fields! {
        "address" => ip.to_string(),
        "broadcast" => address.broadcast.map(|ip| ip.to_string()).unwrap_or_default(),
        "netmask" => mask.to_string(),
        "network" => (ip & mask).to_string(),
        "prefix" => address.prefix.to_string(),
    }
}

fn locally_reachable(ranges: &[(IpAddr, u8)]) -> Fields {
    let listed = |is_family: fn(&IpAddr) -> bool, single: u8| {
        let mut seen = HashSet::new();
        let own = ranges.iter().filter(|range| is_family(&range.0) && seen.insert(*range));
        own.map(|(ip, prefix)| if *prefix == single { ip.to_string() } else { format!("{ip}/{prefix}") })
            .collect::<Vec<_>>()
    };
    let families = fields! { "ipv4" => listed(IpAddr::is_ipv4, 32), "ipv6" => listed(IpAddr::is_ipv6, 128) };
    fields! { "locally_reachable_ips" => families }
}

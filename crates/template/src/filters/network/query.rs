//! The questions that `ipaddr` answers about one address.

use super::address::Address;
use crate::{Error, Result, Value};

/// Blocks that IANA's registries of special addresses mark as not globally reachable, and the exceptions in them.
const PRIVATE: &[&str] = &[
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "240.0.0.0/4",
    "::/127",
    "::ffff:0:0/96",
    "64:ff9b:1::/48",
    "100::/64",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "fc00::/7",
    "fe80::/10",
];
const NOT_PRIVATE: &[&str] = &[
    "192.0.0.9",
    "192.0.0.10",
    "2001:1::1",
    "2001:1::2",
    "2001:3::/32",
    "2001:4:112::/48",
    "2001:20::/28",
    "2001:30::/28",
];
const MULTICAST: &[&str] = &["224.0.0.0/4", "ff00::/8"];
const MAPPED: u128 = 0xffff << 32;

/// An address, and how it was given.
pub struct Subject {
    pub address: Address,
    pub has_prefix: bool,
    /// What a query that only selects gives back.
    pub written: String,
}

impl Subject {
    /// Reads an address in any notation, or its number. `bits` restricts the family.
    pub fn read(value: &Value, bits: Option<u32>) -> Option<Subject> {
        let text = match value {
            Value::Str(text) => text.to_string(),
            Value::Int(number @ 1..) => number.to_string(),
            _ => return None,
        };
        let has_prefix = text.contains('/');
        let (address, written) = match Address::parse(&text) {
            Some(address) => (address, text),
            None => from_numbers(&text, bits).map(|address| (address, address.to_string()))?,
        };
        bits.is_none_or(|bits| bits == address.bits).then_some(Subject { address, has_prefix, written })
    }

    fn shown(&self, ip: String) -> Value {
        if self.has_prefix { format!("{ip}/{}", self.address.prefix) } else { ip }.into()
    }

    fn selected_if(&self, passes: bool) -> Value {
        passes.then_some(self.written.as_str()).into()
    }

    /// IPv6 in brackets, as URLs need it.
    pub fn wrapped(&self) -> Value {
        if self.address.is_v4() {
            self.selected_if(true)
        } else {
            self.shown(format!("[{}]", self.address.ip()))
        }
    }

    pub fn answer(&self, query: &Value) -> Result<Value> {
        let name = query.to_text()?;
        if let Ok(index) = name.parse() {
            return Ok(self.nth(index));
        }
        if let Some(answer) =
            self.property(&name).or_else(|| self.host(&name)).or_else(|| self.selection(&name))
        {
            return Ok(answer);
        }
        match name.as_str() {
            "first_usable" | "last_usable" | "next_usable" | "previous_usable" | "range_usable" => {
                self.usable(&name)
            }
            "int" if self.has_prefix => Ok(self.shown(self.address.number.to_string())),
            "int" => integer(Some(self.address.number)),
            "peer" => self.peer(),
            "size" => integer(self.address.hostmask().checked_add(1)),
            "size_usable" => integer(Some(self.usable_range().map_or(0, |(first, last)| last - first + 1))),
            _ => match Address::parse(&name) {
                Some(network) => Ok(self.selected_if(network.contains(self.address))),
                None => Err(Error::invalid(format!(
                    "{} is neither a known query nor a network",
                    query.describe()
                ))),
            },
        }
    }

    fn nth(&self, index: i128) -> Value {
        let address = self.address;
        match position(index, address.hostmask()) {
            _ if address.host_bits() == 0 => self.shown(address.ip()),
            Some(offset) => address.at(address.first() + offset).to_string().into(),
            None => false.into(),
        }
    }

    fn property(&self, name: &str) -> Option<Value> {
        let address = self.address;
        let (network, netmask, hostmask) = (
            address.show(address.first()),
            address.show(address.netmask()),
            address.show(address.hostmask()),
        );
        Some(match name {
            "" => self.shown(address.ip()),
            "6to4" => self.six_to_four(),
            "bool" => true.into(),
            "broadcast" => (address.host_bits() > 1).then(|| address.show(address.last())).into(),
            "cidr" => address.to_string().into(),
            "hostmask" | "wildcard" => hostmask.into(),
            "ipv4" | "v4" if address.is_v4() => self.selected_if(true),
            "ipv4" | "v4" => embedded_v4(address).map_or(false.into(), |address| address.to_string().into()),
            "ipv6" | "v6" if address.is_v4() => {
                Address { number: MAPPED | address.number, prefix: address.prefix + 96, bits: 128 }
                    .to_string()
                    .into()
            }
            "ipv6" | "v6" => self.selected_if(true),
            "net" => address.is_network().then(|| address.to_string()).into(),
            "netmask" => netmask.into(),
            "network" | "network_id" => network.into(),
            "network/prefix" | "subnet" => address.network().to_string().into(),
            "network_netmask" => format!("{network} {netmask}").into(),
            "network_wildcard" => format!("{network} {hostmask}").into(),
            "prefix" => address.prefix.into(),
            "revdns" => reverse_name(address).into(),
            "type" => if address.is_network() { "network" } else { "address" }.into(),
            "version" => if address.is_v4() { 4 } else { 6 }.into(),
            "wrap" => self.wrapped(),
            _ => return None,
        })
    }

    /// The queries that a network's own address has no answer to.
    fn host(&self, name: &str) -> Option<Value> {
        let address = self.address;
        let is_host = !address.is_network() || address.host_bits() == 1;
        let in_network = is_host && address.host_bits() > 0;
        Some(match name {
            "address" | "ip" => (is_host || !address.is_v4()).then(|| address.ip()).into(),
            "host" => is_host.then(|| address.to_string()).into(),
            "ip/prefix" => in_network.then(|| address.to_string()).into(),
            "ip_netmask" => {
                in_network.then(|| format!("{} {}", address.ip(), address.show(address.netmask()))).into()
            }
            "address/prefix" | "host/prefix" | "gateway" | "gw" | "hostnet" | "router" => {
                let is_edge =
                    address.host_bits() > 1 && [address.first(), address.last()].contains(&address.number);
                if is_edge { false.into() } else { address.to_string().into() }
            }
            _ => return None,
        })
    }

    fn selection(&self, name: &str) -> Option<Value> {
        let address = self.address;
        let is_private = || address.is_in(PRIVATE) && !address.is_in(NOT_PRIVATE);
        Some(self.selected_if(match name {
            "link-local" => address.is_in(&["169.254.0.0/16", "fe80::/10"]),
            "lo" | "loopback" => address.is_in(&["127.0.0.0/8", "::1"]),
            "multicast" => address.is_in(MULTICAST),
            "private" => is_private(),
            "public" => !is_private() && !address.is_in(MULTICAST) && address.as_mask().is_none(),
            "unicast" => !address.is_in(MULTICAST),
            _ => return None,
        }))
    }

    fn usable_range(&self) -> Option<(u128, u128)> {
        let reserved = u128::from(self.address.host_bits() > 1);
        (self.address.host_bits() > 0)
            .then(|| (self.address.first() + reserved, self.address.last() - reserved))
    }

    fn usable(&self, name: &str) -> Result<Value> {
        if !self.has_prefix {
            return Err(Error::invalid(format!("`{name}` needs an address with a prefix")));
        }
        let Some((first, last)) = self.usable_range() else { return Ok(Value::None) };
        let address = self.address;
        let number = match name {
            "first_usable" => Some(first),
            "last_usable" => Some(last),
            "next_usable" => address.number.checked_add(1),
            "previous_usable" => address.number.checked_sub(1),
            _ => return Ok(format!("{}-{}", address.show(first), address.show(last)).into()),
        };
        Ok(number.filter(|number| (first..=last).contains(number)).map(|number| address.show(number)).into())
    }

    fn peer(&self) -> Result<Value> {
        let address = self.address;
        match (address.host_bits(), address.number & 3) {
            (1, _) | (2, 1 | 2) => Ok(address.show(address.number ^ address.hostmask()).into()),
            _ => Err(Error::invalid("only a host in a point-to-point network has a peer")),
        }
    }

    fn six_to_four(&self) -> Value {
        let address = self.address;
        match address.is_v4() {
            true if !address.is_network() => {
                format!("2002:{:04x}:{:04x}::1/48", address.number >> 16, address.number & 0xffff).into()
            }
            false if address.is_in(&["2002::/16"]) => self.selected_if(true),
            _ => false.into(),
        }
    }
}

/// `number` or `number/prefix`.
fn from_numbers(text: &str, bits: Option<u32>) -> Option<Address> {
    let (number, prefix) =
        text.split_once('/').map_or((text, None), |(number, prefix)| (number, Some(prefix)));
    let (number, prefix) = (number.parse().ok()?, prefix.map(str::parse).transpose().ok()?);
    let mut families = [32, 128].into_iter().filter(|&family| bits.is_none_or(|bits| bits == family));
    families.find_map(|bits| Address::from_number(number, bits)?.with_prefix(prefix.unwrap_or(bits)))
}

/// Where an index points among the places from 0 to `last`. A negative one counts from the end.
pub fn position(index: i128, last: u128) -> Option<u128> {
    match u128::try_from(index) {
        Ok(index) => Some(index).filter(|&index| index <= last),
        Err(_) => last.checked_sub(index.unsigned_abs() - 1),
    }
}

fn integer(number: Option<u128>) -> Result<Value> {
    let number = number.and_then(|number| i128::try_from(number).ok());
    number.map(Value::Int).ok_or_else(|| Error::invalid("the integer would be wider than 128 bits"))
}

fn embedded_v4(address: Address) -> Option<Address> {
    Address::from_number(address.number, 32)
        .or(Address::from_number(address.number ^ MAPPED, 32))?
        .with_prefix(address.prefix.checked_sub(96)?)
}

fn reverse_name(address: Address) -> String {
    let digit = |place: u32| match address.is_v4() {
        true => format!("{}.", address.number >> (8 * place) & 0xff),
        false => format!("{:x}.", address.number >> (4 * place) & 0xf),
    };
    let (places, zone) = if address.is_v4() { (4, "in-addr.arpa.") } else { (32, "ip6.arpa.") };
    (0..places).map(digit).collect::<String>() + zone
}

//! An IP address with the length of its network's prefix.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub number: u128,
    pub prefix: u32,
    /// 32 or 128.
    pub bits: u32,
}

impl Address {
    /// `address`, `address/prefix` or `address/mask`.
    pub fn parse(text: &str) -> Option<Address> {
        let (address, suffix) =
            text.split_once('/').map_or((text, None), |(address, suffix)| (address, Some(suffix)));
        let address = match address.parse().ok()? {
            IpAddr::V4(address) => Address::from_number(address.to_bits().into(), 32)?,
            IpAddr::V6(address) => Address::from_number(address.to_bits(), 128)?,
        };
        let Some(suffix) = suffix else { return Some(address) };
        let mask = || {
            Some(suffix)
                .filter(|mask| !mask.contains('/'))
                .and_then(Address::parse)
                .filter(|mask| mask.bits == address.bits)
        };
        address.with_prefix(suffix.parse().ok().or_else(|| mask()?.as_mask())?)
    }

    pub fn from_number(number: u128, bits: u32) -> Option<Address> {
        (number <= low_bits(bits)).then_some(Address { number, prefix: bits, bits })
    }

    pub fn with_prefix(self, prefix: u32) -> Option<Address> {
        (prefix <= self.bits).then_some(Address { prefix, ..self })
    }

    pub fn at(self, number: u128) -> Address {
        Address { number, ..self }
    }

    /// The prefix length that it stands for, if it is a netmask or a host mask.
    pub fn as_mask(self) -> Option<u32> {
        let host_bits = |mask: u128| (mask.count_ones() == mask.trailing_ones()).then(|| mask.count_ones());
        host_bits(self.number ^ low_bits(self.bits)).or(host_bits(self.number)).map(|count| self.bits - count)
    }

    pub fn is_v4(self) -> bool {
        self.bits == 32
    }

    pub fn host_bits(self) -> u32 {
        self.bits - self.prefix
    }

    pub fn hostmask(self) -> u128 {
        low_bits(self.host_bits())
    }

    pub fn netmask(self) -> u128 {
        low_bits(self.bits) ^ self.hostmask()
    }

    pub fn first(self) -> u128 {
        self.number & self.netmask()
    }

    pub fn last(self) -> u128 {
        self.number | self.hostmask()
    }

    pub fn network(self) -> Address {
        self.at(self.first())
    }

    /// Whether it names a network of several addresses and none of the hosts in it.
    pub fn is_network(self) -> bool {
        self.host_bits() > 0 && self.number == self.first()
    }

    pub fn contains(self, other: Address) -> bool {
        self.bits == other.bits && self.first() <= other.first() && other.last() <= self.last()
    }

    /// Whether the address itself lies in one of these networks.
    pub fn is_in(self, networks: &[&str]) -> bool {
        let alone = Address { prefix: self.bits, ..self };
        networks.iter().filter_map(|network| Address::parse(network)).any(|network| network.contains(alone))
    }

    /// A number as an address of this family, without a prefix.
    pub fn show(self, number: u128) -> String {
        let v4 = Ipv4Addr::from_bits(number as u32);
        match number {
            _ if self.is_v4() => v4.to_string(),
            0x1_0000..=0xffff_ffff => format!("::{v4}"),
            _ => Ipv6Addr::from_bits(number).to_string(),
        }
    }

    pub fn ip(self) -> String {
        self.show(self.number)
    }
}

pub fn low_bits(count: u32) -> u128 {
    u128::MAX.checked_shr(128 - count).unwrap_or(0)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.ip(), self.prefix)
    }
}

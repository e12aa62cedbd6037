//! Links, addresses and routes, asked of the kernel as `ip` asks. See rtnetlink(7).

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::buffer::spare_capacity;
use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

const HEADER_BYTES: usize = 16;
const DATAGRAM_BYTES: usize = 64 << 10;
const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const NLM_F_REQUEST: u16 = 1;
const NLM_F_DUMP: u16 = 0x300;

/// A kind of request: its number, and the size of the fixed part of its messages.
#[derive(Clone, Copy)]
struct Kind(u16, usize);

const GET_LINK: Kind = Kind(18, 16);
const GET_ADDRESS: Kind = Kind(22, 8);
const GET_ROUTE: Kind = Kind(26, 12);

const IFLA_ADDRESS: u16 = 1;
const IFLA_IFNAME: u16 = 3;
const IFLA_MTU: u16 = 4;
const IFLA_OPERSTATE: u16 = 16;
const IFLA_PROMISCUITY: u16 = 30;
const IF_OPER_DOWN: u8 = 2;
const IFA_ADDRESS: u16 = 1;
const IFA_LOCAL: u16 = 2;
const IFA_LABEL: u16 = 3;
const IFA_BROADCAST: u16 = 4;
const IFA_F_SECONDARY: u8 = 1;
const RTA_DST: u16 = 1;
const RTA_OIF: u16 = 4;
const RTA_GATEWAY: u16 = 5;
const RTA_PREFSRC: u16 = 7;
const RTN_LOCAL: u8 = 2;
const RT_TABLE_LOCAL: u8 = 255;

/// A router holds a million routes, which would take seconds to read.
const MAX_ROUTES: usize = 20_000;

#[derive(Clone, Debug, Default)]
pub struct Link {
    pub index: u32,
    pub name: String,
    /// An `ARPHRD_` number.
    pub hardware: u16,
    pub address: Vec<u8>,
    pub mtu: u32,
    pub down: bool,
    pub promiscuous: bool,
}

#[derive(Clone, Debug)]
pub struct Address {
    pub link: u32,
    pub ip: IpAddr,
    pub prefix: u8,
    pub scope: u8,
    pub secondary: bool,
    /// Such as `eth0:1`.
    pub label: Option<String>,
    pub broadcast: Option<IpAddr>,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub link: u32,
    pub source: Option<IpAddr>,
    pub gateway: Option<IpAddr>,
}

pub struct Netlink {
    socket: OwnedFd,
    datagram: Vec<u8>,
}

impl Netlink {
    pub fn open() -> io::Result<Netlink> {
        let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        Ok(Netlink { socket, datagram: Vec::with_capacity(DATAGRAM_BYTES) })
    }

    pub fn links(&mut self) -> io::Result<Vec<Link>> {
        self.dump(GET_LINK, usize::MAX, |message| {
            Some(Link {
                index: number(&message.fixed[4..])?,
                name: message.text(IFLA_IFNAME)?,
                hardware: short(&message.fixed[2..])?,
                address: message.attribute(IFLA_ADDRESS).unwrap_or_default().to_vec(),
                mtu: message.number(IFLA_MTU)?,
                down: message.attribute(IFLA_OPERSTATE) == Some(&[IF_OPER_DOWN]),
                promiscuous: message.number(IFLA_PROMISCUITY) > Some(0),
            })
        })
    }

    pub fn addresses(&mut self) -> io::Result<Vec<Address>> {
        self.dump(GET_ADDRESS, usize::MAX, |message| {
            Some(Address {
                link: number(&message.fixed[4..])?,
                // On a point-to-point link the second is the peer's.
                ip: message.ip(IFA_LOCAL).or_else(|| message.ip(IFA_ADDRESS))?,
                prefix: message.fixed[1],
                secondary: message.fixed[2] & IFA_F_SECONDARY != 0,
                scope: message.fixed[3],
                label: message.text(IFA_LABEL),
                broadcast: message.ip(IFA_BROADCAST),
            })
        })
    }

    /// The ranges that the host takes as its own. It uses up the socket, as it may stop halfway.
    pub fn local_ranges(mut self) -> io::Result<Vec<(IpAddr, u8)>> {
        self.dump(GET_ROUTE, MAX_ROUTES, |message| {
            let is_local = message.fixed[4] == RT_TABLE_LOCAL && message.fixed[7] == RTN_LOCAL;
            is_local.then(|| Some((message.ip(RTA_DST)?, message.fixed[1])))?
        })
    }

    /// The route that a packet would take. None is sent.
    pub fn route_to(&mut self, target: IpAddr) -> io::Result<Option<Route>> {
        let (family, octets) = match target {
            IpAddr::V4(ip) => (AddressFamily::INET, ip.octets().to_vec()),
            IpAddr::V6(ip) => (AddressFamily::INET6, ip.octets().to_vec()),
        };
        let mut body = vec![0; GET_ROUTE.1];
        body[..2].copy_from_slice(&[family.as_raw() as u8, octets.len() as u8 * 8]);
        body.extend([4 + octets.len() as u16, RTA_DST].map(u16::to_ne_bytes).as_flattened());
        body.extend(octets);
        self.send(GET_ROUTE, NLM_F_REQUEST, &body)?;
        let answer = self.receive()?.find(|(kind, _)| *kind != NLMSG_ERROR);
        Ok(answer.and_then(|(_, body)| Message::new(GET_ROUTE, body)).and_then(|message| {
            Some(Route {
                link: message.number(RTA_OIF)?,
                source: message.ip(RTA_PREFSRC),
                gateway: message.ip(RTA_GATEWAY),
            })
        }))
    }

    fn dump<T>(
        &mut self,
        kind: Kind,
        limit: usize,
        parse: impl Fn(&Message) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        self.send(kind, NLM_F_REQUEST | NLM_F_DUMP, &vec![0; kind.1])?;
        let (mut found, mut seen) = (Vec::new(), 0);
        while seen <= limit {
            for (answer, body) in self.receive()? {
                match answer {
                    NLMSG_DONE => return Ok(found),
                    NLMSG_ERROR => {
                        return Err(io::Error::from_raw_os_error(
                            number(body).unwrap_or(0).wrapping_neg() as i32
                        ));
                    }
                    _ => found.extend(Message::new(kind, body).as_ref().and_then(&parse)),
                }
                seen += 1;
            }
        }
        Err(io::Error::other(format!("there are more than {limit} of them")))
    }

    fn send(&self, kind: Kind, flags: u16, body: &[u8]) -> io::Result<()> {
        let length = (HEADER_BYTES + body.len()) as u32;
        let request =
            [&length.to_ne_bytes()[..], &kind.0.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();
        retry_on_intr(|| rustix::io::write(&self.socket, &request))?;
        Ok(())
    }

    /// The kind and the body of each message in the next datagram.
    fn receive(&mut self) -> io::Result<impl Iterator<Item = (u16, &[u8])>> {
        self.datagram.clear();
        retry_on_intr(|| rustix::io::read(&self.socket, spare_capacity(&mut self.datagram)))?;
        let messages = records(&self.datagram, |start| Some(number(start)? as usize));
        Ok(messages.filter_map(|message| Some((short(message.get(4..)?)?, message.get(HEADER_BYTES..)?))))
    }
}

/// Splits at the length that each record starts with. Records are aligned to four bytes.
fn records(mut bytes: &[u8], length: fn(&[u8]) -> Option<usize>) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = bytes.get(..length(bytes).filter(|length| *length >= 4)?)?;
        bytes = bytes.get(record.len().next_multiple_of(4)..).unwrap_or_default();
        Some(record)
    })
}

fn number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_ne_bytes)
}

fn short(bytes: &[u8]) -> Option<u16> {
    bytes.first_chunk().copied().map(u16::from_ne_bytes)
}

struct Message<'a> {
    fixed: &'a [u8],
    attributes: &'a [u8],
}

impl<'a> Message<'a> {
    fn new(kind: Kind, body: &'a [u8]) -> Option<Message<'a>> {
        body.split_at_checked(kind.1).map(|(fixed, attributes)| Message { fixed, attributes })
    }

    fn attribute(&self, wanted: u16) -> Option<&'a [u8]> {
        let mut attributes = records(self.attributes, |start| short(start).map(usize::from));
        attributes.find(|attribute| short(&attribute[2..]) == Some(wanted)).map(|attribute| &attribute[4..])
    }

    fn number(&self, wanted: u16) -> Option<u32> {
        number(self.attribute(wanted)?)
    }

    fn text(&self, wanted: u16) -> Option<String> {
        Some(String::from_utf8_lossy(self.attribute(wanted)?).trim_end_matches('\0').to_owned())
    }

    fn ip(&self, wanted: u16) -> Option<IpAddr> {
        let bytes = self.attribute(wanted)?;
        <[u8; 4]>::try_from(bytes)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn knows_the_loopback() {
        let own = IpAddr::V4(Ipv4Addr::LOCALHOST);
        let mut kernel = Netlink::open().unwrap();
        let link = kernel.links().unwrap().into_iter().find(|link| link.name == "lo").unwrap();
        assert_eq!((link.hardware, link.down), (772, false));
        let address = kernel.addresses().unwrap().into_iter().find(|address| address.ip == own).unwrap();
        assert_eq!((address.link, address.prefix, address.label.as_deref()), (link.index, 8, Some("lo")));
        let route = kernel.route_to(own).unwrap().unwrap();
        assert_eq!((route.link, route.source, route.gateway), (link.index, Some(own), None));
        assert!(kernel.local_ranges().unwrap().contains(&(own, 32)));
    }
}

//! `dns`: the addresses of a name, from the host's resolver or from one server.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use aplomb_protocol::guard::{Dns, Seen, split_port};

use super::{cause, network};
use crate::{Failure, Host, Result};

const RESEND_AFTER: Duration = Duration::from_secs(1);
const HEADER_BYTES: usize = 12;
const A: u16 = 1;
const AAAA: u16 = 28;
const NO_SUCH_NAME: u8 = 3;

#[derive(Debug, PartialEq)]
struct Reply {
    code: u8,
    is_cut_short: bool,
    addresses: Vec<IpAddr>,
}

pub fn observe(dns: &Dns, host: &mut Host) -> Result<Seen> {
    let parse =
        |text: &String| text.parse().map_err(|_| Failure::new(format!("{text} is not an IP address")));
    let wanted: Vec<IpAddr> = dns.answer.iter().map(parse).collect::<Result<_>>()?;
    let Some(server) = &dns.server else { return Ok(compare(&network::addresses(&dns.name)?, &wanted)) };
    let (name, port) =
        split_port(server).ok_or_else(|| Failure::new(format!("{server} is not HOST:PORT")))?;
    let Some(address) = network::addresses(name)?.into_iter().next() else {
        return Ok(Seen::Gone(format!("has a server, {server}, whose name does not resolve")));
    };
    let (mut found, mut is_cut_short) = (Vec::new(), false);
    for (kind, is_of_kind) in [(A, IpAddr::is_ipv4 as fn(&IpAddr) -> bool), (AAAA, IpAddr::is_ipv6)] {
        if !found.is_empty() && !wanted.iter().any(is_of_kind) {
            break;
        }
        let reply = match ask(&query(&dns.name, kind)?, SocketAddr::new(address, port.unwrap_or(53)), host) {
            Ok(reply) => reply,
            Err(error) => {
                return Ok(Seen::Violates(format!("got no answer from {server}: {}", cause(&error))));
            }
        };
        is_cut_short |= reply.is_cut_short;
        match reply.code {
            0 => found.extend(reply.addresses),
            NO_SUCH_NAME => break,
            code => return Ok(Seen::Violates(format!("got {} from {server}", error_name(code)))),
        }
    }
    match compare(&found, &wanted) {
        seen if is_cut_short && seen != Seen::Holds => Err(Failure::new("the answer is too long for UDP")),
        seen => Ok(seen),
    }
}

fn compare(found: &[IpAddr], wanted: &[IpAddr]) -> Seen {
    match wanted.iter().find(|address| !found.contains(address)) {
        _ if found.is_empty() => Seen::Gone("has no address".into()),
        Some(missing) => {
            let found: Vec<String> = found.iter().map(IpAddr::to_string).collect();
            Seen::Violates(format!("resolves to {}, and not to {missing}", found.join(", ")))
        }
        None => Seen::Holds,
    }
}

fn error_name(code: u8) -> String {
    match code {
        2 => "SERVFAIL".to_owned(),
        5 => "REFUSED".to_owned(),
        code => format!("error {code}"),
    }
}

fn query(name: &str, kind: u16) -> Result<Vec<u8>> {
    let id = getrandom::u32().map_err(Failure::cannot("look up", name))? as u16;
    // It asks for recursion, and has one question.
    let mut bytes = [id, 0x0100, 1, 0, 0, 0].map(u16::to_be_bytes).concat();
    for label in name.strip_suffix('.').unwrap_or(name).split('.') {
        if !(1..64).contains(&label.len()) || !label.is_ascii() || name.len() > 254 {
            return Err(Failure::new("it is not a valid name"));
        }
        bytes.extend([label.len() as u8].into_iter().chain(label.bytes()));
    }
    bytes.extend([0].into_iter().chain(kind.to_be_bytes()).chain([0, 1]));
    Ok(bytes)
}

fn ask(query: &[u8], server: SocketAddr, host: &mut Host) -> io::Result<Reply> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(server)?;
    let mut bytes = [0; 4096];
    loop {
        // This fails once no time is left.
        socket.set_read_timeout(Some(host.time_left().min(RESEND_AFTER)))?;
        socket.send(query)?;
        match socket.recv(&mut bytes) {
            Ok(count) => {
                return read(query, &bytes[..count]).ok_or_else(|| io::Error::other("it is malformed"));
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error),
        }
    }
}

fn read(query: &[u8], bytes: &[u8]) -> Option<Reply> {
    let header =
        bytes.get(..HEADER_BYTES).filter(|header| header[..2] == query[..2] && header[2] & 0x80 != 0)?;
    let mut reply =
        Reply { code: header[3] & 0x0f, is_cut_short: header[2] & 0x02 != 0, addresses: Vec::new() };
    // The question is repeated before the answers.
    let mut rest = bytes.get(query.len()..).unwrap_or_default();
    for _ in 0..u16::from_be_bytes([header[6], header[7]]) {
        let (fixed, after) = after_name(rest)?.split_first_chunk::<10>()?;
        let data;
        (data, rest) = after.split_at_checked(u16::from_be_bytes([fixed[8], fixed[9]]).into())?;
        match u16::from_be_bytes([fixed[0], fixed[1]]) {
            A => reply.addresses.push(<[u8; 4]>::try_from(data).ok()?.into()),
            AAAA => reply.addresses.push(<[u8; 16]>::try_from(data).ok()?.into()),
            _ => {}
        }
    }
    Some(reply)
}

/// A name is labels up to an empty one, or up to a pointer of two bytes.
fn after_name(mut bytes: &[u8]) -> Option<&[u8]> {
    loop {
        match *bytes.first()? {
            0 => return bytes.get(1..),
            0xc0.. => return bytes.get(2..),
            length => bytes = bytes.get(1 + usize::from(length)..)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_past_an_alias_and_a_torn_reply_gives_none() {
        let query = query("www.lab.", A).unwrap();
        let mut bytes = query.clone();
        (bytes[2], bytes[7]) = (0x81, 2);
        bytes.extend(b"\xc0\x0c\0\x05\0\x01\0\0\0\0\0\x04\x01a\xc0\x10");
        bytes.extend(b"\x01a\x03lab\0\0\x01\0\x01\0\0\0\0\0\x04\x0a\0\0\x07");
        let addresses = vec![IpAddr::from([10, 0, 0, 7])];
        assert_eq!(read(&query, &bytes), Some(Reply { code: 0, is_cut_short: false, addresses }));
        assert!((0..bytes.len()).all(|length| read(&query, &bytes[..length]).is_none()));
        assert_eq!(read(&query, &query), None);
    }
}

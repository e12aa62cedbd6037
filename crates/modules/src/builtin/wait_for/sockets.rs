//! Looking at TCP ports, from outside and in the kernel's tables.

use std::io::{ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use aplomb_pytext::Regex;

use crate::{Failure, Host, Result, choices};

/// The longest that a system call blocks before the controller hears of the worker again.
const SLICE: Duration = Duration::from_millis(200);
/// Even a look that comes after the deadline gets this long.
const SHORTEST_LOOK: Duration = Duration::from_millis(500);
const MAX_HEARD_BYTES: usize = 1 << 20;

choices! {
    /// In the order of the kernel's numbers, which start at 1.
    pub enum TcpState {
        Established = "ESTABLISHED", SynSent = "SYN_SENT", SynReceived = "SYN_RECV", FinWait1 = "FIN_WAIT1",
        FinWait2 = "FIN_WAIT2", TimeWait = "TIME_WAIT",
    }
}

/// Empty for a name that is not known. A static program cannot load the name service, so `getent` asks it.
fn addresses(name: &str, host: &mut Host) -> Result<Vec<IpAddr>> {
    if let Ok(address) = name.parse() {
        return Ok(vec![address]);
    }
    let command = host.tool("getent")?.args(["ahosts", "--", name]);
    let listed = host.run(&command)?.stdout;
    let mut found: Vec<IpAddr> =
        listed.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect();
    found.dedup();
    Ok(found)
}

pub fn connect(
    name: &str,
    port: u16,
    patience: Duration,
    deadline: Instant,
    host: &mut Host,
) -> Result<Option<TcpStream>> {
    for address in addresses(name, host)? {
        let limit = patience.min(deadline.saturating_duration_since(Instant::now())).max(SHORTEST_LOOK);
        let (sender, attempt) = mpsc::channel();
        let dial = move || sender.send(TcpStream::connect_timeout(&SocketAddr::new(address, port), limit));
        std::thread::Builder::new().spawn(dial).map_err(Failure::cannot("connect to", name))?;
        loop {
            match attempt.recv_timeout(SLICE) {
                Ok(Ok(stream)) => return Ok(Some(stream)),
                Err(RecvTimeoutError::Timeout) => host.stay_awake()?,
                _ => break,
            }
        }
    }
    Ok(None)
}

/// Whether the peer sends a match before it closes the connection.
pub fn hears(mut stream: TcpStream, pattern: &Regex, deadline: Instant, host: &mut Host) -> Result<bool> {
    stream.set_read_timeout(Some(SLICE)).map_err(Failure::cannot("read from", "the port"))?;
    let deadline = deadline.max(Instant::now() + SHORTEST_LOOK);
    let (mut heard, mut piece) = (Vec::new(), vec![0; 64 << 10]);
    while Instant::now() < deadline && heard.len() < MAX_HEARD_BYTES {
        host.stay_awake()?;
        match stream.read(&mut piece) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => continue,
            Ok(0) | Err(_) => break,
            Ok(count) => heard.extend(&piece[..count]),
        }
        if pattern.is_match(&String::from_utf8_lossy(&heard))? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn has_connections(
    name: &str,
    port: u16,
    states: &[TcpState],
    excluded: &[String],
    host: &mut Host,
) -> Result<bool> {
    let mut known = |name: &str| match addresses(name, host)? {
        found if found.is_empty() => Err(Failure::new(format!("Cannot find the address of {name}."))),
        found => Ok(found),
    };
    let own = known(name)?;
    let excluded = excluded.iter().map(|name| known(name)).collect::<Result<Vec<_>>>()?.concat();
    let counts = |(local, peer, state): (SocketAddr, SocketAddr, usize)| {
        local.port() == port
            && own.iter().any(|own| own.is_unspecified() || *own == local.ip())
            && !excluded.contains(&peer.ip())
            && states.iter().any(|wanted| *wanted as usize + 1 == state)
    };
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].map(Path::new) {
        if host.stat(table)?.is_some()
            && String::from_utf8_lossy(&host.read(table)?).lines().filter_map(connection).any(counts)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn connection(line: &str) -> Option<(SocketAddr, SocketAddr, usize)> {
    let mut words = line.split_whitespace().skip(1);
    Some((endpoint(words.next()?)?, endpoint(words.next()?)?, usize::from_str_radix(words.next()?, 16).ok()?))
}

/// The kernel prints an address as 32-bit words in the machine's own byte order.
fn endpoint(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let digits = hex::decode(address).ok()?;
    let bytes: Vec<u8> =
        digits.as_chunks::<4>().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()).collect();
    let address = match <[u8; 4]>::try_from(&*bytes) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    #[test]
    fn endpoints() {
        let cases = [
            ("0100007F:0016", Some("127.0.0.1:22")),
            ("0000000000000000FFFF00000100007F:0050", Some("127.0.0.1:80")),
            ("00000000000000000000000001000000:01BB", Some("[::1]:443")),
            ("local_address", None),
        ];
        for (text, expected) in cases {
            assert_eq!(super::endpoint(text).map(|found| found.to_string()).as_deref(), expected);
        }
    }
}

//! `http` and `tcp`.

use std::net::{IpAddr, SocketAddr, TcpStream};

use aplomb_protocol::guard::{Http, Seen, endpoint};

use super::cause;
use crate::http::{self, Follow, Keep, Request, Url};
use crate::{Failure, Host, Result};

/// A redirect or a proxy would answer for a server that is down, so neither is used.
pub fn http(check: &Http, host: &mut Host) -> Result<Seen> {
    if !Url::parse(&check.url).is_some_and(|url| matches!(&*url.scheme, "http" | "https")) {
        return Err(Failure::new("it does not start with http:// or https://"));
    }
    let mut request = Request {
        follow: Follow::None,
        use_proxy: false,
        use_netrc: false,
        offers_login: true,
        timeout: host.time_left() + super::TICK,
        keep: if check.body.is_some() { Keep::InMemory } else { Keep::IfJson },
        ..Request::checking(&check.url, check.validate_certs)
    };
    request.set_header("user-agent", "aplomb-guard");
    let response = host.exchange(request)?;
    let Some(status) = response.status.and_then(|status| u16::try_from(status).ok()) else {
        let why =
            response.message.trim_start_matches("Request failed: <urlopen error ").trim_end_matches('>');
        return Ok(Seen::Violates(format!("gave no answer: {why}")));
    };
    let lacks = |text: &String| !String::from_utf8_lossy(&response.body).contains(text);
    let is_wanted =
        if check.status.is_empty() { response.is_success() } else { check.status.contains(&status) };
    Ok(match is_wanted {
        false => Seen::Violates(format!("answered with status {status}")),
        true if check.body.as_ref().is_some_and(lacks) => {
            Seen::Violates("answered without the text of `body`".into())
        }
        true => Seen::Holds,
    })
}

pub fn tcp(address: &str, host: &mut Host) -> Result<Seen> {
    let (name, port) = endpoint(address).ok_or_else(|| Failure::new("it is not HOST:PORT"))?;
    let mut seen = Seen::Gone("has a name that does not resolve".into());
    for address in addresses(name)? {
        match TcpStream::connect_timeout(&SocketAddr::new(address, port), host.time_left()) {
            Ok(_) => return Ok(Seen::Holds),
            Err(error) => seen = Seen::Violates(format!("takes no connection: {}", cause(&error))),
        }
    }
    Ok(seen)
}

/// As the host's own programs would find them. Empty for a name that is not known.
pub fn addresses(name: &str) -> Result<Vec<IpAddr>> {
    let found = name.parse().map_or_else(|_| http::addresses(name), |address| Ok(vec![address]));
    found.map_err(Failure::cannot("look up", name))
}

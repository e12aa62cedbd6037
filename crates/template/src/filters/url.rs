//! URLs.

use std::fmt::Write;

use super::Family;
use super::input::{Optional, elements, expected, is_mapping, one_of, string, stringify};
use super::mappings::{pair, pairs};
use super::text::transform;
use crate::{Args, Dict, Error, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("urldecode", |templar, value, args| transform(templar, value, args, decode)),
    ("urlencode", urlencode),
    ("urlsplit", urlsplit),
];

fn decode(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut pieces = text.as_bytes().split(|&byte| byte == b'%');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| hex::decode(digits).ok()) {
            Some(byte) => bytes.extend(byte.iter().chain(&piece[2..])),
            None => bytes.extend(b"%".iter().chain(piece)),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn encode(text: &str, in_query: bool) -> String {
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        match byte {
            b' ' if in_query => encoded.push('+'),
            b'/' if !in_query => encoded.push('/'),
            _ if byte.is_ascii_alphanumeric() || b"_.-~".contains(&byte) => encoded.push(byte.into()),
            _ => _ = write!(encoded, "%{byte:02X}"),
        }
    }
    encoded
}

fn urlencode(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    let fields = match value {
        Value::List(_) | Value::Tuple(_) => elements(templar, &value)?,
        _ if is_mapping(&value) => pairs(templar, &value, pair)?,
        _ => return Ok(encode(&value.to_text()?, false).into()),
    };
    let part = |part| stringify(templar, part).map(|text| encode(&text, true));
    let fields = fields.iter().map(|field| match field.as_list() {
        Some([name, value]) => Ok(format!("{}={}", part(name)?, part(value)?)),
        _ => Err(expected("a pair of name and value", field)),
    });
    Ok(fields.collect::<Result<Vec<_>>>()?.join("&").into())
}

/// The five parts that Python's `urlsplit` finds.
pub struct Url<'a> {
    pub scheme: String,
    pub location: &'a str,
    path: &'a str,
    query: &'a str,
    fragment: &'a str,
}

impl<'a> Url<'a> {
    pub fn split(text: &'a str) -> Url<'a> {
        let text = text.trim_start_matches(|c| c <= ' ').trim_end_matches(['\t', '\r', '\n']);
        let is_scheme = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) = text.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", text));
        let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (location, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        Url { scheme: scheme.to_lowercase(), location, path, query, fragment }
    }

    fn parts(&self) -> Result<[(&'static str, Value); 9]> {
        let (account, server) =
            self.location.rsplit_once('@').map_or((None, self.location), |(a, b)| (Some(a), b));
        let (user, password) = account.and_then(|account| account.split_once(':')).unzip();
        let (host, port) = match server.strip_prefix('[').map(|rest| rest.split_once(']')) {
            Some(Some((host, rest))) => (host, rest.trim_start_matches(':')),
            Some(None) => return Err(Error::invalid("the URL's `[` is not closed")),
            None => server.split_once(':').unwrap_or((server, "")),
        };
        let port = (!port.is_empty()).then(|| port.parse::<u16>().map(u32::from)).transpose();
        Ok([
            ("fragment", self.fragment.into()),
            ("hostname", (!host.is_empty()).then(|| host.to_lowercase()).into()),
            ("netloc", self.location.into()),
            ("password", password.into()),
            ("path", self.path.into()),
            ("port", port.map_err(|_| Error::invalid("the URL's port is not a number up to 65535"))?.into()),
            ("query", self.query.into()),
            ("scheme", self.scheme.as_str().into()),
            ("username", user.or(account).into()),
        ])
    }
}

fn urlsplit(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [wanted] = args.bind(["query"])?;
    let parts = Url::split(string(&value)?).parts()?;
    match wanted.given().filter(|wanted| wanted.as_str() != Some("")) {
        Some(wanted) => one_of("the part", &wanted, &parts.each_ref().map(|(name, part)| (*name, part)))
            .cloned()
            .map_err(|error| error.context("unknown URL component")),
        None => Ok(Dict::from_iter(parts.map(|(name, part)| (name.into(), part))).into()),
    }
}

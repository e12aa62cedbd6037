//! Tests of what a string says.

use super::{Family, plain};
use crate::filters::input::{Optional, string, stringify};
use crate::filters::network::Address;
use crate::filters::regex::{compile, flags};
use crate::filters::text::method;
use crate::filters::url::Url;
use crate::{Args, Result, Templar, Value};

pub const TESTS: Family = &[
    ("ansible.utils.ipv4", |_, value, args| {
        plain(args, value.as_str().and_then(address).is_some_and(Address::is_v4))
    }),
    ("ansible.utils.ipv6", |_, value, args| {
        plain(args, value.as_str().and_then(address).is_some_and(|ip| !ip.is_v4()))
    }),
    ("lower", |templar, value, args| method(templar, &value, "islower", args)?.is_truthy()),
    ("match", |templar, value, args| matches(templar, value, args, Extent::Start)),
    ("regex", regex),
    ("search", |templar, value, args| matches(templar, value, args, Extent::Anywhere)),
    ("upper", |templar, value, args| method(templar, &value, "isupper", args)?.is_truthy()),
    ("uri", |templar, value, args| uri(templar, &value, args).map(|uri| uri.is_some())),
    ("url", |templar, value, args| {
        Ok(uri(templar, &value, args)?.is_some_and(|url| !url.location.is_empty() || url.scheme == "file"))
    }),
    ("urn", |_, value, args| {
        plain(args, value.as_str().is_some_and(|text| Url::split(text).scheme == "urn"))
    }),
];

/// An address, or a network whose host bits are zero. IPv6 may name its zone after a `%`.
fn address(text: &str) -> Option<Address> {
    let bare = text.split_once('%').filter(|(bare, zone)| bare.contains(':') && !zone.is_empty());
    Address::parse(bare.map_or(text, |(bare, _)| bare)).filter(|address| *address == address.network())
}

#[derive(Clone, Copy)]
enum Extent {
    Anywhere,
    Start,
    Whole,
}

fn regex(templar: &Templar, value: Value, mut args: Args) -> Result<bool> {
    const EXTENTS: &[(&str, Extent)] =
        &[("search", Extent::Anywhere), ("match", Extent::Start), ("fullmatch", Extent::Whole)];
    let extent = if args.positional.len() == 4 { args.positional.pop() } else { args.take("match_type") };
    matches(templar, value, args, extent.one_of("`match_type`", EXTENTS)?)
}

fn matches(templar: &Templar, value: Value, args: Args, extent: Extent) -> Result<bool> {
    let [pattern, ignore_case, multiline] = args.bind(["pattern", "ignorecase", "multiline"])?;
    let pattern = pattern.map_or_else(|| Ok("".into()), |pattern| string(&pattern).cloned())?;
    let (regex, text) = (compile(&pattern, flags(ignore_case, multiline)?)?, stringify(templar, &value)?);
    Ok(match extent {
        Extent::Anywhere => regex.is_match(&text)?,
        Extent::Start => regex.match_start(&text)?.is_some(),
        Extent::Whole => regex.fullmatch(&text)?.is_some(),
    })
}

/// Any string is a URI, unless its scheme is not among the given ones.
fn uri<'v>(templar: &Templar, value: &'v Value, args: Args) -> Result<Option<Url<'v>>> {
    let [schemes] = args.bind(["schemes"])?;
    let Some(url) = value.as_str().map(Url::split) else { return Ok(None) };
    let allowed = schemes
        .given()
        .map_or(Ok(true), |schemes| templar.contains(&schemes, &url.scheme.as_str().into()))?;
    Ok(allowed.then_some(url))
}

//! The IP address filters of the `ansible.utils` collection.

mod address;
mod query;

pub use address::Address;
use address::low_bits;
use query::{Subject, position};

use super::Family;
use super::input::{Optional, expected};
use super::numbers::to_integer;
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("ansible.utils.ipaddr", ipaddr),
    ("ansible.utils.ipmath", ipmath),
    ("ansible.utils.ipsubnet", ipsubnet),
    ("ansible.utils.ipv4", |_, value, args| {
        args.bind(["query"]).and_then(|[query]| ask(&value, query, Some(32)))
    }),
    ("ansible.utils.ipv6", |_, value, args| {
        args.bind(["query"]).and_then(|[query]| ask(&value, query, Some(128)))
    }),
    ("ansible.utils.ipwrap", ipwrap),
];

fn ipaddr(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [query, version] = args.bind(["query", "version"])?;
    let bits = match version.integer_or(0)? {
        0 => None,
        4 => Some(32),
        6 => Some(128),
        _ => return Err(Error::invalid("`version` must be 4 or 6")),
    };
    ask(&value, query, bits)
}

fn ask(value: &Value, query: Option<Value>, bits: Option<u32>) -> Result<Value> {
    if value.as_str().is_none() && value.as_int().is_none() && value.as_list().is_none() {
        return Err(expected("an address or a list of them", value));
    }
    answer(value.fully_defined()?, &query.given().unwrap_or_else(|| "".into()), bits)
}

/// What is not an address gives false. A list keeps only the answers that are true.
fn answer(value: &Value, query: &Value, bits: Option<u32>) -> Result<Value> {
    match value.as_list() {
        Some(items) => {
            let answers = items.iter().map(|item| answer(item, query, bits));
            answers
                .filter(|answer| !answer.as_ref().is_ok_and(|answer| answer.is_truthy() == Ok(false)))
                .collect()
        }
        None => Subject::read(value, bits).map_or(Ok(false.into()), |subject| subject.answer(query)),
    }
}

fn ipwrap(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [query] = args.bind(["query"])?;
    let query = query.given().unwrap_or_else(|| "".into());
    let wrap = |item: &Value| match Subject::read(item.defined()?, None) {
        Some(subject) if subject.answer(&query)?.is_truthy()? => Ok(subject.wrapped()),
        _ => Ok(item.clone()),
    };
    match &value {
        Value::Str(_) | Value::Bool(_) => wrap(&value),
        _ => value
            .as_list()
            .ok_or_else(|| expected("an address or a list of them", &value))?
            .iter()
            .map(wrap)
            .collect(),
    }
}

fn not_an_address(value: &Value) -> Error {
    Error::invalid(format!("{} is not an IP address or network", value.describe()))
}

fn ipmath(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [amount] = args.exactly(["amount"])?;
    let address = value.as_str().and_then(Address::parse).ok_or_else(|| not_an_address(&value))?;
    let sum = address.number.checked_add_signed(to_integer(&amount)?);
    let moved = sum.and_then(|number| Address::from_number(number, address.bits));
    moved
        .map(|moved| moved.ip().into())
        .ok_or_else(|| Error::invalid("the result lies outside the range of addresses"))
}

fn ipsubnet(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [query, index] = args.bind(["query", "index"])?;
    let Some(Subject { address, .. }) = Subject::read(&value, None) else { return Ok(false.into()) };
    let Some(query) = query.given().filter(|query| query.as_str() != Some("")) else {
        return Ok(address.network().to_string().into());
    };
    let Ok(prefix) = query.to_text()?.parse() else { return place_in(address, &query) };
    let Some(resized) = address.with_prefix(prefix) else { return Ok(false.into()) };
    let index = index.given().as_ref().map(to_integer).transpose()?;
    let found = match index {
        _ if address.host_bits() == 0 => supernet(resized, index.unwrap_or(0)),
        Some(index) => subnet(address.network(), prefix, index),
        None => {
            let more_bits = prefix.checked_sub(address.prefix);
            let count =
                more_bits.and_then(|bits| 1u128.checked_shl(bits)).map(|count| count.to_string().into());
            return count.ok_or_else(|| {
                Error::invalid(format!("the network cannot be divided into /{prefix} subnets"))
            });
        }
    };
    Ok(found.map_or(false.into(), |network| network.to_string().into()))
}

/// One of the networks around a single address, from the widest down to a pair.
fn supernet(widest: Address, index: i128) -> Option<Address> {
    let narrowing = position(index, widest.host_bits().checked_sub(1)?.into())?;
    widest.with_prefix(widest.prefix + narrowing as u32).map(Address::network)
}

fn subnet(network: Address, prefix: u32, index: i128) -> Option<Address> {
    let part = network.with_prefix(prefix)?;
    let place = position(index, low_bits(prefix.saturating_sub(network.prefix)))?;
    Some(part.at(network.number + place.unbounded_shl(part.host_bits())))
}

/// Which part of its size it is in the outer network, counting from 1.
fn place_in(inner: Address, outer: &Value) -> Result<Value> {
    let network = Subject::read(outer, None).ok_or_else(|| not_an_address(outer))?.address;
    if !network.contains(inner) {
        return Err(Error::invalid(format!("the address is not in {}", outer.describe())));
    }
    Ok((inner.number & network.hostmask())
        .unbounded_shr(inner.host_bits())
        .saturating_add(1)
        .to_string()
        .into())
}

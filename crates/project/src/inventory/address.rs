//! Host entries: ports, as in `db:2222`, and ranges, as in `web[01:20]`.

use std::net::Ipv6Addr;

use aplomb_template::{Error, Result};

use super::edit::{MAX_HOSTS, too_many_hosts};

/// The longest name that DNS allows, which keeps a range from multiplying a long text.
const MAX_NAME_BYTES: usize = 255;
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Splits `host:port` or `[address]:port`. Text that is neither is all name.
pub fn split_port(entry: &str) -> (&str, Option<u32>) {
    let split = entry.rsplit_once(':').and_then(|(host, port)| {
        let port = port.parse().ok().filter(|_| !port.starts_with('+'))?;
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let host = bracketed
            .filter(|host| is_ipv6(host) || is_host_name(host))
            .or(is_host_name(host).then_some(host))?;
        Some((host, Some(port)))
    });
    split.unwrap_or((entry, None))
}

/// Whether the colons in this text belong to one address.
pub(super) fn is_address(text: &str) -> bool {
    is_ipv6(text) || split_port(text).1.is_some()
}

fn is_ipv6(text: &str) -> bool {
    without_ranges(text).parse::<Ipv6Addr>().is_ok()
}

fn is_host_name(text: &str) -> bool {
    without_ranges(text).split('.').all(|label| {
        label.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
            && !label.starts_with('-')
            && label.ends_with(char::is_alphanumeric)
    })
}

/// The text before the first pair of brackets, inside it and after it.
fn split_range(text: &str) -> Option<(&str, &str, &str)> {
    let (head, rest) = text.split_once('[')?;
    rest.split_once(']').map(|(range, tail)| (head, range, tail))
}

fn without_ranges(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((head, _, tail)) = split_range(text).filter(|(_, range, _)| range.contains(':')) {
        plain.extend([head, "0"]);
        text = tail;
    }
    plain + text
}

pub(super) fn expand(mut pattern: &str) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    let mut count = 1usize;
    while let Some((head, range, tail)) = split_range(pattern) {
        let values = range_values(range)?;
        count =
            count.checked_mul(values.len()).filter(|&count| count <= MAX_HOSTS).ok_or_else(too_many_hosts)?;
        parts.push((head, values));
        pattern = tail;
    }
    if pattern.contains('[') {
        return Err(Error::invalid("this `[` is never closed"));
    }
    let longest = |(head, values): &(&str, Vec<String>)| head.len() + values.last().map_or(0, String::len);
    if count > 1 && parts.iter().map(longest).sum::<usize>() + pattern.len() > MAX_NAME_BYTES {
        return Err(long_names());
    }
    let name = |index: usize| {
        let (mut name, mut repeats) = (String::new(), count);
        for (head, values) in &parts {
            repeats /= values.len();
            name.extend([head, values[index / repeats % values.len()].as_str()]);
        }
        name + pattern
    };
    Ok((0..count).map(name).collect())
}

fn long_names() -> Error {
    Error::invalid(format!("a range gives names of more than {MAX_NAME_BYTES} bytes"))
}

fn range_values(range: &str) -> Result<Vec<String>> {
    let invalid = |why: &str| {
        Error::invalid(format!("the range `[{range}]` {why}"))
            .with_hint("write it as [1:9], [01:20], [a:f] or [1:9:2]")
    };
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, "1"),
        [first, last, step] => (first, last, step),
        _ => return Err(invalid("needs a start and an end")),
    };
    let step =
        step.parse().ok().filter(|&step| step > 0).ok_or_else(|| invalid("needs a step of 1 or more"))?;
    let first = if first.is_empty() { "0" } else { first };
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    let letters = letter(first).zip(letter(last));
    let bounds = letters.or_else(|| first.parse().ok().zip(last.parse().ok()));
    let (from, to) = bounds.ok_or_else(|| invalid("needs two numbers or two letters"))?;
    let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
    if width > 0 && last.len() != width {
        return Err(invalid("has leading zeros, so both ends need the same number of digits"));
    }
    if width > MAX_NAME_BYTES {
        return Err(long_names());
    }
    if to.checked_sub(from).ok_or_else(|| invalid("ends before it starts"))? / step >= MAX_HOSTS {
        return Err(too_many_hosts());
    }
    let value =
        |at: usize| if letters.is_some() { LETTERS[at..=at].to_owned() } else { format!("{at:0>width$}") };
    Ok((from..=to).step_by(step).map(value).collect())
}

//! The types that SOPS gives to unquoted text. They are YAML 1.2's, with `0644`, `1_000` and dates.

use std::ops::Range;

use aplomb_pytext::{Flags, Regex};

use crate::fault::{Fault, Result};
use crate::sops::tree::{Kind, Node};

const TIME: &str = r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt ])(\d\d?):(\d\d?):(\d\d?)(\.\d+)?(Z|[-+]\d\d:\d\d)?)?";

pub fn resolve(text: &str) -> Result<Node> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Node::Null,
        "true" | "True" | "TRUE" => Node::flag(true),
        "false" | "False" | "FALSE" => Node::flag(false),
        ".nan" | ".NaN" | ".NAN" => Node::float(f64::NAN),
        "-.inf" | "-.Inf" | "-.INF" => Node::float(f64::NEG_INFINITY),
        _ if matches!(text.strip_prefix('+').unwrap_or(text), ".inf" | ".Inf" | ".INF") => {
            Node::float(f64::INFINITY)
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            match time(text).or_else(|| integer(&digits)) {
                Some(node) => node,
                None if digits.bytes().all(|byte| b"0123456789+-.eE".contains(&byte)) => {
                    float(&digits)?.unwrap_or_else(|| Node::text(text))
                }
                None => Node::text(text),
            }
        }
        _ => Node::text(text),
    })
}

/// In JSON every number is a float.
pub fn resolve_json(text: &str) -> Result<Node> {
    float(text)?.map_or_else(|| resolve(text), Ok)
}

fn integer(text: &str) -> Option<Node> {
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (radix, digits) = match digits.to_ascii_lowercase().as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'o', ..] => (8, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    let number = i64::from_str_radix(&format!("{sign}{digits}"), radix).ok();
    number
        .filter(|_| !digits.starts_with(['+', '-']))
        .map(|number| Node::Scalar(Kind::Int, number.to_string().into()))
}

fn float(text: &str) -> Result<Option<Node>> {
    let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) else { return Ok(None) };
    let digits = text.trim_start_matches(['+', '-', '0']);
    if !digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && digits != number.abs().to_string()
    {
        return Err(Fault::new("SOPS would round this long number").with_hint("put it in quotes"));
    }
    Ok(Some(Node::float(number)))
}

fn time(text: &str) -> Option<Node> {
    text.get(4..5).filter(|dash| *dash == "-")?;
    let pattern = Regex::cached(TIME, Flags::ASCII).expect("the pattern is valid");
    let found = pattern.fullmatch(text).ok()??;
    let part = |group| found.group_span(group).map_or("", |span| &text[span]);
    let small = |group| part(group).parse::<i8>().unwrap_or(0);
    let moment = jiff::civil::DateTime::new(
        part(1).parse().ok()?,
        small(2),
        small(3),
        small(5),
        small(6),
        small(7),
        0,
    );
    // A time after a `T` needs a zone, and one after a space can have none.
    let moment = moment.ok().filter(|_| part(4).trim().is_empty() == part(9).is_empty())?;
    let fraction = part(8)[..part(8).len().min(10)].trim_end_matches('0').trim_end_matches('.');
    let zone = if matches!(part(9), "" | "+00:00" | "-00:00") { "Z" } else { part(9) };
    Some(Node::Scalar(Kind::Time, format!("{moment}{fraction}{zone}").into()))
}

/// The shortest digits. An exponent outside `plain` is written out, with at least `width` digits.
pub fn float_text(number: f64, plain: Range<i32>, width: usize) -> String {
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((digits, exponent)) if !plain.contains(&exponent) => {
            format!("{digits}e{exponent:+0size$}", size = width + 1)
        }
        _ => number.to_string(),
    }
}

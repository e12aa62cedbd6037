//! Byte counts for people to read, and back.

use super::Family;
use super::input::{Optional, expected, number};
use super::numbers::{to_float, to_integer};
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("filesizeformat", filesizeformat),
    ("human_readable", human_readable),
    ("human_to_bytes", human_to_bytes),
];

/// By powers of 1024.
const LETTERS: [&str; 9] = ["B", "K", "M", "G", "T", "P", "E", "Z", "Y"];
const PREFIXES: [&str; 9] = ["", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"];

fn power_of(letter: &str) -> Option<usize> {
    LETTERS.iter().position(|known| known.eq_ignore_ascii_case(letter))
}

fn largest_power(size: f64, base: f64) -> usize {
    (1..LETTERS.len()).rfind(|&power| size >= base.powi(power as i32)).unwrap_or(0)
}

fn filesizeformat(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [binary] = args.bind(["binary"])?;
    let size = to_float(&value).ok_or_else(|| expected("a number", &value))?;
    let (base, unit) = if binary.flag_or(false)? { (1024.0, "iB") } else { (1000.0, "B") };
    Ok(Value::from(match largest_power(size, base) {
        0 if size == 1.0 => "1 Byte".to_owned(),
        0 => format!("{} Bytes", size as i128),
        1 if unit == "B" => format!("{:.1} kB", size / base),
        power => format!("{:.1} {}{unit}", size / base.powi(power as i32), LETTERS[power]),
    }))
}

fn human_readable(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [bits, unit] = args.bind(["isbits", "unit"])?;
    let (size, bits) = (number(&value)?, bits.flag_or(false)?);
    let power = match unit.given() {
        Some(unit) => unit.as_str().and_then(power_of).unwrap_or(0),
        None => largest_power(size, 1024.0),
    };
    let unit = match power {
        0 => if bits { "bits" } else { "Bytes" }.to_owned(),
        _ => [LETTERS[power], if bits { "b" } else { "B" }].concat(),
    };
    Ok(format!("{:.2} {unit}", size / 1024f64.powi(power as i32)).into())
}

fn human_to_bytes(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [default_unit, bits] = args.bind(["default_unit", "isbits"])?;
    let (symbol, word) = if bits.flag_or(false)? { ("b", "bit") } else { ("B", "byte") };
    let (text, default_unit) = (value.to_text()?, default_unit.string_or("B")?);
    let (amount, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = Some(unit.trim()).filter(|unit| !unit.is_empty()).unwrap_or(&default_unit);
    let power = unit.get(..1).and_then(power_of).filter(|&power| {
        let short = if power == 0 { symbol.to_owned() } else { [LETTERS[power], symbol].concat() };
        unit.len() == 1 || unit == short || unit.eq_ignore_ascii_case(&[PREFIXES[power], word].concat())
    });
    let Some((amount, power)) = amount.parse::<f64>().ok().zip(power) else {
        let example = format!("write a number and a unit, such as `1.5 M{symbol}`");
        return Err(
            Error::invalid(format!("{} is not a size in {word}s", value.describe())).with_hint(example)
        );
    };
    to_integer(&(amount * 1024f64.powi(power as i32)).round_ties_even().into()).map(Value::Int)
}

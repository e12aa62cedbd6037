//! The text of a `line` resource, and finding it again from its digest alone.

use std::ops::Range;

use aplomb_protocol::{Digest, State};

/// Lines are summed as the digits of a number in this base, so a search costs the same for a block as for a line.
const BASE: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

/// Where a passage is in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// Line numbers, from 0.
    Lines(Range<usize>),
    Gone,
    /// It is a pattern, or was wanted absent, so there is no text to look for.
    Untraceable,
}

/// The `text` and `lines` of a claim on whole lines.
pub fn properties(text: &str) -> [(&'static str, String); 2] {
    let values = if text.is_empty() { line_values(b"\n") } else { line_values(text.as_bytes()) };
    [("text", digest(sum(&values))), ("lines", values.len().to_string())]
}

/// The last place of the passage that `wants` describes. `is_it` gets each candidate's `text`.
pub fn find(content: &[u8], wants: &State, mut is_it: impl FnMut(&str) -> bool) -> Whereabouts {
    let Some(count) =
        wants.get("lines").and_then(|count| count.parse::<u32>().ok()).filter(|count| *count > 0)
    else {
        return Whereabouts::Untraceable;
    };
    let (values, weight, count) = (line_values(content), BASE.wrapping_pow(count), count as usize);
    let (mut window, mut found) = (0u128, Whereabouts::Gone);
    for (index, value) in values.iter().enumerate() {
        let left = index.checked_sub(count).map_or(0, |left| values[left].wrapping_mul(weight));
        window = window.wrapping_mul(BASE).wrapping_add(*value).wrapping_sub(left);
        if index + 1 >= count && is_it(&digest(window)) {
            found = Whereabouts::Lines(index + 1 - count..index + 1);
        }
    }
    found
}

/// Line endings do not count.
fn line_values(content: &[u8]) -> Vec<u128> {
    let value = |line: &[u8]| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let digest = Digest::of(line.strip_suffix(b"\r").unwrap_or(line));
        u128::from_le_bytes(std::array::from_fn(|at| digest.0[at]))
    };
    content.split_inclusive(|byte| *byte == b'\n').map(value).collect()
}

fn sum(values: &[u128]) -> u128 {
    values.iter().fold(0, |sum, value| sum.wrapping_mul(BASE).wrapping_add(*value))
}

fn digest(sum: u128) -> String {
    hex::encode(&Digest::of(&sum.to_le_bytes()).0[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passage_is_found_by_its_digest() {
        let cases = [
            ("a\nb\na", "a", Whereabouts::Lines(2..3)),
            ("a\r\nb\r\nc\r\n", "b\nc\n", Whereabouts::Lines(1..3)),
            ("a\n\nb\n", "", Whereabouts::Lines(1..2)),
            ("c\nb\n", "b\nc", Whereabouts::Gone),
            ("ab\n", "a", Whereabouts::Gone),
            ("a\n", "a\nb", Whereabouts::Gone),
        ];
        for (content, text, expected) in cases {
            let wants = State::from(properties(text).map(|(name, value)| (name.to_owned(), value)));
            assert_eq!(find(content.as_bytes(), &wants, |text| text == wants["text"]), expected, "{text:?}");
        }
        assert_eq!(find(b"a\n", &State::new(), |_| true), Whereabouts::Untraceable);
    }
}

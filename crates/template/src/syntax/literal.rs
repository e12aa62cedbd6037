//! String and number literals.

use crate::Value;
use crate::repr::escape_code;

/// The text between the quotes of the string literal that starts the source, if it is closed.
pub fn quoted(source: &str) -> Option<&str> {
    let mut bytes = source.bytes().enumerate();
    let (_, quote) = bytes.next()?;
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            _ if byte == quote => return Some(&source[1..index]),
            _ => {}
        }
    }
    None
}

/// Reads Python's escapes. An unknown one keeps its backslash, and a broken one gives `None`.
pub fn unescape(mut rest: &str) -> Option<String> {
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.split_once('\\') {
        text += plain;
        let letter = escape.chars().next()?;
        rest = &escape[letter.len_utf8()..];
        let (digits, radix) = match letter {
            'x' => (rest.get(..2)?, 16),
            'u' => (rest.get(..4)?, 16),
            'U' => (rest.get(..8)?, 16),
            '0'..='7' => {
                rest = escape;
                (&rest[..rest.chars().take(3).take_while(|digit| digit.is_digit(8)).count()], 8)
            }
            'N' => return None,
            _ => {
                push_simple_escape(&mut text, letter);
                continue;
            }
        };
        text.push(char::from_u32(u32::from_str_radix(digits, radix).ok()?)?);
        rest = &rest[digits.len()..];
    }
    Some(text + rest)
}

fn push_simple_escape(text: &mut String, letter: char) {
    match letter {
        '\n' => {}
        '\\' | '\'' | '"' => text.push(letter),
        'a' => text.push('\x07'),
        'b' => text.push('\x08'),
        'f' => text.push('\x0c'),
        'n' => text.push('\n'),
        'r' => text.push('\r'),
        't' => text.push('\t'),
        'v' => text.push('\x0b'),
        _ if letter.is_ascii() => text.extend(['\\', letter]),
        // Jinja spells the character as an escape first, and then the two backslashes pair up.
        _ => *text += &escape_code(letter),
    }
}

/// The number that starts the source and its length, or `None` if it is too large.
/// After a dot it is always an integer, so that `a.0.1` is two subscripts.
pub fn number(source: &str, after_dot: bool) -> Option<(Value, usize)> {
    let prefix = source.get(..2).map(str::to_ascii_lowercase);
    let radix =
        [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(known, _)| prefix.as_deref() == Some(known));
    if let Some((_, radix)) = radix
        && let end @ 3.. = digits_end(source, 2, radix)
    {
        return Some((i128::from_str_radix(&source[2..end].replace('_', ""), radix).ok()?.into(), end));
    }
    let whole = digits_end(source, 0, 10);
    let extend = |end: usize, markers: &[&str]| {
        let start = |marker: &&str| source[end..].starts_with(*marker).then(|| end + marker.len());
        let starts_digits = |start: &usize| source[*start..].starts_with(|next: char| next.is_ascii_digit());
        markers
            .iter()
            .filter_map(start)
            .find(starts_digits)
            .map_or(end, |start| digits_end(source, start, 10))
    };
    let end =
        if after_dot { whole } else { extend(extend(whole, &["."]), &["e", "E", "e-", "E-", "e+", "E+"]) };
    if end > whole {
        return Some((source[..end].replace('_', "").parse::<f64>().ok()?.into(), end));
    }
    // Only zeros may follow a leading zero.
    let end = if source.starts_with('0') { digits_end(source, 0, 1) } else { whole };
    Some((source[..end].replace('_', "").parse::<i128>().ok()?.into(), end))
}

/// The end of a run of digits below the radix, which single underscores may part.
fn digits_end(source: &str, mut end: usize, radix: u32) -> usize {
    loop {
        let next = end + usize::from(source[end..].starts_with('_'));
        if !source[next..].starts_with(|digit: char| digit.to_digit(16).is_some_and(|value| value < radix)) {
            return end;
        }
        end = next + 1;
    }
}

//! The `key=value` form of arguments.

use std::ops::Range;

use aplomb_template::{Dict, Error, Result, Text, Value};

/// What a command keeps for itself out of its free-form text.
const COMMAND_OPTIONS: &[&str] =
    &["chdir", "creates", "executable", "removes", "stdin", "stdin_add_newline", "strip_empty_ends", "warn"];

/// Holds the words that are not `key=value`.
pub const FREE_FORM: &str = "_raw_params";

/// Reads `a=1 b="two words" rest`.
pub fn parse_pairs(text: &Text) -> Result<Dict> {
    let (words, balanced) = split(text);
    if !balanced {
        return Err(
            Error::invalid("a quote or a Jinja block in these arguments is never closed").at(text.origin())
        );
    }
    Ok(separate(text, &words, |_| true))
}

/// Reads a command line, taking out only options such as `chdir=`.
pub fn parse_command(text: &Text) -> Dict {
    separate(text, &split(text).0, |key| COMMAND_OPTIONS.contains(&key))
}

/// The first word and the rest, as in `action: copy src=a dest=b`.
pub fn split_first(text: &Text) -> (Text, Text) {
    let end = split(text).0.first().map_or(0, |word| word.end);
    (text.derive(text[..end].trim()), text.derive(text[end..].trim_start()))
}

fn separate(text: &Text, words: &[Range<usize>], is_option: impl Fn(&str) -> bool) -> Dict {
    let mut pairs = Dict::default();
    let mut rest = String::new();
    let mut copied = 0;
    let starts_line = |at: usize| at == 0 || text[..at].ends_with('\n');
    for range in words {
        let word = &text[range.clone()];
        let after = &text[range.end..];
        let dropped = match key_and_value(word).filter(|(key, _)| is_option(key)) {
            Some((key, value)) => {
                pairs.insert(text.derive(key).into(), text.derive(unquote(&unescape(value))).into());
                usize::from(after.starts_with(' ') || after.starts_with('\n') && starts_line(range.start))
            }
            // A lone backslash joins its line to the next.
            None if word == "\\" && after.starts_with('\n') => 1,
            None => continue,
        };
        rest.push_str(&text[copied..range.start]);
        copied = range.end + dropped;
    }
    if copied == 0 && !words.is_empty() {
        pairs.insert(FREE_FORM.into(), text.clone().into());
        return pairs;
    }
    let tail = &text[copied..];
    rest.push_str(tail);
    if !rest.trim().is_empty() {
        let rest = if tail.trim().is_empty() { rest.trim_end_matches([' ', '\n']) } else { &rest };
        pairs.insert(FREE_FORM.into(), text.derive(rest).into());
    }
    pairs
}

fn key_and_value(word: &str) -> Option<(&str, &str)> {
    let (key, value) = word.split_once('=')?;
    let plain =
        !key.is_empty() && !key.ends_with('\\') && !key.contains("{%") && !key.starts_with(['"', '\'']);
    let inside_braces = key.matches("{{").count() > key.matches("}}").count();
    (plain && !inside_braces).then_some((key, value))
}

/// Cuts at spaces and line ends that are outside quotes and Jinja blocks, and says whether all were closed.
fn split(text: &str) -> (Vec<Range<usize>>, bool) {
    let bytes = text.as_bytes();
    let mut words = Vec::new();
    let (mut start, mut quote, mut depth) = (None, None, 0usize);
    let mut at = 0;
    while at < bytes.len() {
        let mut width = 1;
        match (bytes[at], bytes.get(at + 1)) {
            (b' ' | b'\n', _) if quote.is_none() && depth == 0 => {
                words.extend(start.take().map(|start| start..at));
                at += 1;
                continue;
            }
            (b'\\', Some(b'"' | b'\'')) => width = 2,
            (mark @ (b'"' | b'\''), _) if quote.is_none() => quote = Some(mark),
            (mark, _) if quote == Some(mark) => quote = None,
            // `${#list[@]}` is shell, not the start of a comment.
            (b'{', Some(b'#')) if !text[at..].contains("#}") => {}
            (b'{', Some(b'{' | b'%' | b'#')) => (depth, width) = (depth + 1, 2),
            (b'}' | b'%' | b'#', Some(b'}')) if depth > 0 => (depth, width) = (depth - 1, 2),
            _ => {}
        }
        start.get_or_insert(at);
        at += width;
    }
    words.extend(start.map(|start| start..bytes.len()));
    (words, quote.is_none() && depth == 0)
}

fn unquote(value: &str) -> &str {
    let inner = ['"', '\''].iter().find_map(|mark| value.strip_prefix(*mark)?.strip_suffix(*mark));
    inner.filter(|inner| !inner.ends_with('\\')).unwrap_or(value)
}

/// Reads backslash escapes as Python does.
pub fn unescape(value: &str) -> String {
    let mut plain = String::with_capacity(value.len());
    let mut rest = value;
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let (character, width) = escaped(after).unwrap_or(('\\', 0));
        plain.push(character);
        rest = &after[width..];
    }
    plain + rest
}

/// The character that follows a backslash stands for, and how many bytes spell it.
fn escaped(text: &str) -> Option<(char, usize)> {
    let code = |digits: usize| {
        let number = u32::from_str_radix(text.get(1..=digits)?, 16).ok()?;
        Some((char::from_u32(number)?, digits + 1))
    };
    match text.chars().next()? {
        'x' => code(2),
        'u' => code(4),
        'U' => code(8),
        letter => "\\'\"abfnrtv".find(letter).map(|at| (b"\\'\"\x07\x08\x0c\n\r\t\x0b"[at].into(), 1)),
    }
}

/// The free-form text of parsed arguments.
pub fn free_form(args: &Dict) -> Option<&Value> {
    args.get(FREE_FORM)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(args: Dict) -> Vec<String> {
        args.iter().map(|(key, value)| format!("{key}:{value}")).collect()
    }

    #[test]
    fn pairs() {
        let cases: &[(&str, &[&str])] = &[
            ("a=1  b='x y'", &["a:1", "b:x y"]),
            (r#"c="one\ntwo = 2" d=\d"#, &["c:one\ntwo = 2", r"d:\d"]),
            (
                "a={{ x | f('p q') }} b={% if y %}1{% endif %}",
                &["a:{{ x | f('p q') }}", "b:{% if y %}1{% endif %}"],
            ),
            ("a=1\nb=2\n", &["a:1", "b:2"]),
            ("{{ f(a=1) }}", &["_raw_params:{{ f(a=1) }}"]),
            ("main.yml a=é", &["a:é", "_raw_params:main.yml"]),
            ("", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(shown(parse_pairs(&(*text).into()).unwrap()), *expected, "{text}");
        }
        assert!(parse_pairs(&"a='open".into()).is_err());
    }

    #[test]
    fn commands() {
        let cases: &[(&str, &[&str])] = &[
            ("echo k=v chdir=/x 'a  b'", &["chdir:/x", "_raw_params:echo k=v 'a  b'"]),
            ("chdir=/x\ncreates=y\nmake\n", &["chdir:/x", "creates:y", "_raw_params:make\n"]),
            ("make creates=out", &["creates:out", "_raw_params:make"]),
            ("echo 'chdir=/x' it's", &["_raw_params:echo 'chdir=/x' it's"]),
            ("a \\\nb\nc\n", &["_raw_params:a b\nc\n"]),
        ];
        for (text, expected) in cases {
            assert_eq!(shown(parse_command(&(*text).into())), *expected, "{text}");
        }
    }
}

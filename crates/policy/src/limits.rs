//! Refuses text that would take Cedar much stack or much time, before Cedar sees it.

const LARGEST_FILE: usize = 64 << 10;
pub const LARGEST_SET: usize = 256 << 10;
pub const MOST_POLICIES: usize = 200;
const DEEPEST: usize = 12;
const MOST_OPERATORS: usize = 300;
/// Cedar copies the left side of `is … in`, so each one can double the work.
const MOST_TYPE_TESTS: usize = 4;

/// Gives the offset at which each policy starts, or that of the fault with its cause.
pub fn check(text: &str) -> Result<Vec<usize>, (usize, String)> {
    if text.len() > LARGEST_FILE {
        return Err((0, format!("a file of policies has at most {} KiB", LARGEST_FILE >> 10)));
    }
    let (mut depth, mut operators, mut type_tests) = (0_usize, 0, 0);
    let (mut starts, mut before) = (Vec::new(), [";", ";"]);
    for (at, token) in tokens(text) {
        starts.extend((before[1] == ";").then_some(at));
        match token {
            ";" if depth == 0 => (operators, type_tests) = (0, 0),
            "(" | "[" | "{" => (depth, operators) = (depth + 1, operators + 1),
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            "is" => type_tests += 1,
            // This is copied too, once for each part.
            "." if before[0] == "has" => return Err((at, "`has` takes one name".to_owned())),
            "." | "&" | "|" | "+" | "-" | "*" | "!" | "if" => operators += 1,
            _ => {}
        }
        let limits = [
            (depth, DEEPEST, "levels of brackets"),
            (operators, MOST_OPERATORS, "operators"),
            (type_tests, MOST_TYPE_TESTS, "uses of `is`"),
        ];
        if let Some((_, most, what)) = limits.into_iter().find(|(count, most, _)| count > most) {
            return Err((at, format!("a policy has at most {most} {what}")));
        }
        before = [before[1], token];
    }
    Ok(starts)
}

/// Words, strings and single signs, without comments.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    let all = std::iter::from_fn(move || {
        let (at, rest) = (end, &text[end..]);
        let is_word = |letter: char| letter.is_ascii_alphabetic() || letter == '_';
        let length = match rest.chars().next()? {
            '/' if rest.starts_with("//") => rest.find(['\n', '\r']),
            '"' => string_length(rest),
            first if is_word(first) => rest.find(|letter: char| !is_word(letter) && !letter.is_ascii_digit()),
            other => Some(other.len_utf8()),
        };
        end += length.unwrap_or(rest.len());
        Some((at, &text[at..end]))
    });
    all.filter(|(_, token)| !token.starts_with("//") && !token.starts_with(char::is_whitespace))
}

fn string_length(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    let closes = |byte: u8| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    };
    text.bytes().skip(1).position(closes).map(|at| at + 2)
}

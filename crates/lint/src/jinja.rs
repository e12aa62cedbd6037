//! Finds the plugins and files that a template names. It reads words, so any file can be given to it.

use aplomb_project::playbook::short_name;
use aplomb_template::{Text, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token<'t> {
    Quoted(&'t str),
    /// With its dots.
    Word(&'t str),
    Sign(char),
}

/// What a template takes from elsewhere.
#[derive(Debug, PartialEq)]
pub enum Use<'t> {
    Filter(&'t str),
    /// With its first term as a template, and whether the lookup may fail or never be reached.
    Lookup {
        plugin: &'t str,
        term: String,
        is_optional: bool,
    },
    /// The name, as a template, of another that it includes, imports or extends.
    Template(String),
}

/// The role's folder that a lookup reads its term from.
pub fn folder_of_lookup(plugin: &str) -> Option<&'static str> {
    match short_name(plugin) {
        "template" => Some("templates"),
        "file" | "fileglob" | "unvault" | "community.sops.sops" => Some("files"),
        _ => None,
    }
}

/// Every string in a value.
pub fn texts<'v>(value: &'v Value, found: &mut Vec<&'v Text>) {
    match value {
        Value::Str(text) => found.push(text),
        Value::Dict(entries) => entries.values().for_each(|inner| texts(inner, found)),
        _ => value.as_list().unwrap_or_default().iter().for_each(|inner| texts(inner, found)),
    }
}

/// The tokens up to the end of a tag, and the text after that.
fn tokens(mut text: &str) -> (Vec<Token<'_>>, &str) {
    let is_letter = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '.');
    let (mut found, mut depth) = (Vec::new(), 0);
    while let Some(first) = text.chars().next() {
        let mut rest = &text[first.len_utf8()..];
        match first {
            '}' | '%' if rest.starts_with('}') && (depth <= 0 || first == '%') => return (found, &rest[1..]),
            '\'' | '"' => {
                let is_end = |(at, _): &(usize, &str)| {
                    (at - rest[..*at].trim_end_matches('\\').len()).is_multiple_of(2)
                };
                let end = rest.match_indices(first).find(is_end).map_or(rest.len(), |(at, _)| at);
                found.push(Token::Quoted(&rest[..end]));
                rest = rest.get(end + 1..).unwrap_or_default();
            }
            _ if is_letter(first) => {
                rest = text.trim_start_matches(is_letter);
                found.push(Token::Word(&text[..text.len() - rest.len()]));
            }
            _ if first.is_whitespace() || first == '-' => {}
            _ => {
                depth += i32::from(first == '{') - i32::from(first == '}');
                found.push(Token::Sign(first));
            }
        }
        text = rest;
    }
    (found, text)
}

/// The text before the first `{{ }}` or `{% %}`, that tag, and the text after it.
pub fn next_tag(text: &str) -> Option<(&str, &str, &str)> {
    let (start, _) = text.match_indices('{').find(|(at, _)| text[at + 1..].starts_with(['{', '%', '#']))?;
    let inside = &text[start + 2..];
    let after = match text[start..].starts_with("{#") {
        true => inside.split_once("#}").map_or(inside, |(_, after)| after),
        false => tokens(inside).1,
    };
    Some((&text[..start], &text[start..text.len() - after.len()], after))
}

pub fn uses(mut text: &str) -> Vec<Use<'_>> {
    let mut found = Vec::new();
    while let Some((_, tag, after)) = next_tag(text) {
        text = after;
        match (&tag[..2], &tokens(&tag[2..]).0[..]) {
            ("{#", _) => {}
            ("{%", [Token::Word("raw")]) => text = text.split_once("endraw").unwrap_or_default().1,
            ("{%", [Token::Word("include" | "import" | "from" | "extends"), name @ ..]) => {
                found.push(Use::Template(operand(name)))
            }
            (_, tokens) => add_uses(tokens, &mut found),
        }
    }
    found
}

/// Of a bare expression, such as a condition.
pub fn uses_of_expression(text: &str) -> Vec<Use<'_>> {
    let mut found = Vec::new();
    add_uses(&tokens(text).0, &mut found);
    found
}

fn add_uses<'t>(tokens: &[Token<'t>], found: &mut Vec<Use<'t>>) {
    use Token::{Quoted, Sign, Word};
    let is_optional =
        tokens.iter().any(|token| matches!(token, Word("if" | "or" | "and" | "errors" | "default" | "d")));
    for start in 0..tokens.len() {
        match &tokens[start..] {
            [Sign('|'), Word(filter), ..] => found.push(Use::Filter(filter)),
            [Word("lookup" | "query" | "q"), Sign('('), Quoted(plugin), _, term @ ..] => {
                found.push(Use::Lookup { plugin, term: operand(term), is_optional })
            }
            _ => {}
        }
    }
}

/// The first expression as a template, in which all but strings and plain variables is unknown.
fn operand(tokens: &[Token]) -> String {
    let (mut parts, mut depth) = (vec![Vec::new()], 0);
    for token in tokens {
        match token {
            Token::Sign(',' | ')') | Token::Word("as" | "import" | "ignore" | "with" | "without")
                if depth == 0 =>
            {
                break;
            }
            Token::Word("if") | Token::Sign('%') => return "{{ _ }}".to_owned(),
            Token::Sign('+' | '~') if depth == 0 => parts.push(Vec::new()),
            _ => parts.last_mut().into_iter().for_each(|part| part.push(*token)),
        }
        depth += i32::from(matches!(token, Token::Sign('(' | '[')))
            - i32::from(matches!(token, Token::Sign(')' | ']')));
    }
    let written = |part: &Vec<Token>| match part[..] {
        [Token::Quoted(text)] => text.to_owned(),
        [Token::Word(variable)] => format!("{{{{ {variable} }}}}"),
        _ => "{{ _ }}".to_owned(),
    };
    parts.iter().map(written).collect()
}

#[cfg(test)]
mod tests {
    use super::Use;

    #[test]
    fn uses() {
        for (text, expected) in [
            ("a | b {{ c | d('|e') }} é {{ {'f': {'g': 1}} | h.i.j }}", "|d |h.i.j"),
            ("{# {{ a | b }} #}{% raw %}{{ c | d }}{% endraw %}{{ 'it\\'s' | e }}", "|e"),
            (
                "{{ lookup('file', role_path + '/k/' ~ (u | lower) ~ '.pub') }}",
                "file({{ role_path }}/k/{{ _ }}.pub) |lower",
            ),
            ("{{ q('file', 'a', errors='ignore') }}", "file(a)?"),
            (
                "{%- from 'm.j2' import x -%}{% include name ~ '.j2' ignore missing %}",
                "<m.j2> <{{ name }}.j2>",
            ),
            ("${#a} {{ 'never closed", ""),
        ] {
            let shown = |used: Use| match used {
                Use::Filter(name) => format!("|{name}"),
                Use::Lookup { plugin, term, is_optional } => {
                    format!("{plugin}({term}){}", if is_optional { "?" } else { "" })
                }
                Use::Template(name) => format!("<{name}>"),
            };
            assert_eq!(
                super::uses(text).into_iter().map(shown).collect::<Vec<_>>().join(" "),
                expected,
                "{text}"
            );
        }
    }
}

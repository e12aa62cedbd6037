//! YAML, laid out as SOPS does, so that a file that both write has small diffs.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::scalar;
use crate::sops::tree::{Item, Kind, Node};

const INDENT: usize = 4;
/// YAML 1.1, which Ansible reads, takes these for booleans.
const OLD_BOOLEANS: [&str; 6] = ["y", "n", "yes", "no", "on", "off"];

struct Writer {
    out: String,
    /// Text of several lines is written as a block.
    blocks: bool,
}

pub fn documents(documents: &[Node], blocks: bool) -> String {
    let written = documents.iter().map(|document| {
        let mut writer = Writer { out: String::new(), blocks };
        match document {
            Node::Map(_) | Node::List(_) => writer.collection(document, 0, false),
            scalar => writer.out = flat(scalar) + "\n",
        }
        writer.out
    });
    written.collect::<Vec<_>>().join("---\n")
}

pub fn key(text: &str) -> String {
    if text == "<<" { "!!merge <<".to_owned() } else { one_line(text) }
}

impl Writer {
    fn indent(&mut self, column: usize) {
        self.out.extend(std::iter::repeat_n(' ', column));
    }

    fn comment(&mut self, text: &str, column: usize) {
        for line in text.split('\n') {
            self.indent(column);
            self.out.extend(["#", line, "\n"]);
        }
    }

    /// `begun` says that the first line is open already, behind a dash.
    fn collection(&mut self, node: &Node, column: usize, mut begun: bool) {
        let mut behind = String::new();
        for (at, item) in node.items().iter().enumerate() {
            match (item, node.items().get(at + 1)) {
                (Item::Comment { text, inline: true }, Some(Item::Entry(_, next)))
                    if next.items().is_empty() =>
                {
                    behind = format!(" #{text}");
                }
                (Item::Comment { text, .. }, _) => {
                    self.comment(text, if std::mem::take(&mut begun) { 0 } else { column })
                }
                (Item::Entry(name, child), _) => {
                    self.indent(if std::mem::take(&mut begun) { 0 } else { column });
                    let name = matches!(node, Node::Map(_)).then_some(name.as_str());
                    self.entry(name, child, column, &std::mem::take(&mut behind));
                }
            }
        }
        if node.entries().next().is_none() {
            self.indent(if begun { 0 } else { column });
            self.out.extend([&flat(node), "\n"]);
        }
    }

    fn entry(&mut self, name: Option<&str>, node: &Node, column: usize, behind: &str) {
        self.out.push_str(&name.map_or("-".to_owned(), |name| key(name) + ":"));
        let is_nested = !node.items().is_empty();
        self.out.push(if is_nested && name.is_some() { '\n' } else { ' ' });
        let inner = if name.is_some() { (column / INDENT + 1) * INDENT } else { column + 2 };
        match (node, node.as_str()) {
            _ if is_nested => self.collection(node, inner, name.is_none()),
            (Node::Scalar(Kind::Str, _), Some(text)) if self.blocks && fits_block(text) => {
                self.block(text, column, inner, behind);
            }
            _ => self.out.extend([&flat(node), behind, "\n"]),
        }
    }

    fn block(&mut self, text: &str, outer: usize, column: usize, behind: &str) {
        let step = if text.starts_with([' ', '\n']) { (column - outer).to_string() } else { String::new() };
        let ending = match text.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        };
        self.out.extend(["|", &step, ending, behind, "\n"]);
        for line in text.split_terminator('\n') {
            self.indent(if line.is_empty() { 0 } else { column });
            self.out.extend([line, "\n"]);
        }
    }
}

fn flat(node: &Node) -> String {
    let (kind, bytes) = match node {
        Node::Null => return "null".to_owned(),
        Node::List(_) => return "[]".to_owned(),
        Node::Map(_) => return "{}".to_owned(),
        Node::Scalar(kind, bytes) => (kind, bytes),
    };
    match (kind, str::from_utf8(bytes)) {
        (_, Err(_)) => format!("!!binary {}", BASE64_STANDARD.encode(bytes)),
        (Kind::Float, Ok("+Inf")) => ".inf".to_owned(),
        (Kind::Float, Ok("-Inf")) => "-.inf".to_owned(),
        (Kind::Float, Ok("NaN")) => ".nan".to_owned(),
        (Kind::Float, Ok(text)) => {
            text.parse().map_or_else(|_| one_line(text), |number| scalar::float_text(number, -4..6, 2))
        }
        (Kind::Bool, Ok(text)) => text.to_lowercase(),
        (Kind::Int | Kind::Time, Ok(text)) => text.to_owned(),
        (Kind::Str | Kind::Comment, Ok(text)) => one_line(text),
    }
}

fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{fffd}') && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && text.chars().all(|c| is_printable(c) || matches!(c, '\n' | '\t'))
        && !(text.contains(" \n") || text.ends_with(' ') || text.trim_start_matches('\n').starts_with('\t'))
}

fn one_line(text: &str) -> String {
    if reads_as_another_type(text) || !text.chars().all(is_printable) {
        return format!("\"{}\"", text.chars().map(escaped).collect::<String>());
    }
    let starts_with_sign = text.starts_with(|c| "#,[]{}&*!|>'\"%@` ".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?");
    if starts_with_sign || text.contains(": ") || text.contains(" #") || text.ends_with([':', ' ']) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    text.to_owned()
}

/// To SOPS, or to YAML 1.1.
fn reads_as_another_type(text: &str) -> bool {
    let is_numeric = |c: char| c.is_ascii_digit() || "+-_.:".contains(c);
    let is_base_60 = text.contains(':')
        && text.chars().all(is_numeric)
        && text
            .split(':')
            .skip(1)
            .all(|part| part.split('.').next().is_some_and(|whole| matches!(whole.len(), 1 | 2)))
        && text.matches('.').count() <= 1;
    let is_long_hex = text
        .trim_start_matches(['+', '-'])
        .strip_prefix("0x")
        .is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    is_base_60
        || is_long_hex
        || matches!(text, "=" | "<<")
        || OLD_BOOLEANS.iter().any(|word| word.eq_ignore_ascii_case(text))
        || !matches!(scalar::resolve(text), Ok(Node::Scalar(Kind::Str, _)))
}

fn escaped(c: char) -> String {
    match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().collect(),
        _ if is_printable(c) => c.into(),
        '\0'..='\u{ff}' => format!("\\x{:02X}", c as u32),
        '\u{100}'..='\u{ffff}' => format!("\\u{:04X}", c as u32),
        _ => format!("\\U{:08X}", c as u32),
    }
}

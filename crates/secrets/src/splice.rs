//! Changes single values in YAML or JSON text, and leaves every other byte as it is.
//!
//! YAML has corners, such as aliases, where this gives other data than was meant. Callers read the result back.

use std::ops::Range;

use granit_parser::{Event, Parser, Span, StructureStyle};

use crate::fault::{Fault, Result};
use crate::key_path::Obstacle;
use crate::{KeyPath, Step};

const INDENT: usize = 2;

/// Text in double quotes, as both YAML and JSON read it.
pub fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    json.chars().map(|c| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.into() }).collect()
}

pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// Writes `value`, which is YAML, at `path`. Its later lines are indented to fit.
pub fn set(text: &str, path: &KeyPath, value: &str) -> Result<String> {
    let (mark, text) = text.split_at(if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 });
    let events = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
    let events: Vec<_> = events.collect::<std::result::Result<_, _>>()?;
    let finder = Finder { text, events: &events, path };
    let (range, new) = match events.iter().position(|(event, _)| opens(event).is_some()) {
        Some(top) => finder.change(top, path.steps(), value)?,
        None => {
            let lead = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            (text.len()..text.len(), format!("{lead}{}\n", &finder.block(path.steps(), 0, value)?[1..]))
        }
    };
    let new = if text.contains("\r\n") { new.replace('\n', "\r\n") } else { new };
    Ok([mark, &text[..range.start], &new, &text[range.end..]].concat())
}

/// For the start of a list or a mapping, whether it is in brackets.
fn opens(event: &Event) -> Option<bool> {
    match event {
        Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
            Some(matches!(style, StructureStyle::Flow))
        }
        _ => None,
    }
}

fn closes(event: &Event) -> bool {
    matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. })
}

/// Nodes are named by the index of their first event.
struct Finder<'a> {
    text: &'a str,
    events: &'a [(Event<'a>, Span)],
    path: &'a KeyPath,
}

impl Finder<'_> {
    fn change(&self, node: usize, steps: &[Step], value: &str) -> Result<(Range<usize>, String)> {
        let children = self.children(node);
        let in_brackets = opens(&self.events[node].0) == Some(true);
        let is_mapping = matches!(self.events[node].0, Event::MappingStart { .. });
        let column = self.events[*children.first().unwrap_or(&node)].1.start.col();
        let (start, child) = match &steps[0] {
            Step::Key(name) if is_mapping => {
                let is_named =
                    |pair: &&[usize]| self.events[pair[0]].0.scalar().is_some_and(|(key, _)| key == name);
                match children.chunks(2).rfind(is_named) {
                    Some(pair) => (self.after_colon(pair[0]), pair[1]),
                    None if in_brackets => {
                        let end = children.last().map_or(self.range(node).start + 1, |last| self.end(*last));
                        let comma = if children.is_empty() { "" } else { ", " };
                        return Ok((end..end, format!("{comma}{}", self.flow(steps, value)?)));
                    }
                    None => {
                        let end = self.line_end(self.end(node));
                        return Ok((end..end, self.block(steps, column, value)?));
                    }
                }
            }
            Step::Index(index) if !is_mapping && *index < children.len() => {
                let (child, span) = (children[*index], &self.events[children[*index]].1);
                let start =
                    span.tag_start().and_then(|tag| tag.byte_offset()).unwrap_or(self.range(child).start);
                (self.text[..start].trim_end_matches(' ').len(), child)
            }
            _ => return Err(Obstacle::NoPlace.at(self.path)),
        };
        let is_empty = self.range(child).is_empty() || self.range(child).start < start;
        let end = if is_empty { start } else { self.end(child) };
        match (opens(&self.events[child].0), &steps[1..]) {
            (Some(_), []) => Err(Obstacle::HoldsMore.at(self.path)),
            (Some(_), rest) => self.change(child, rest, value),
            (None, []) if in_brackets => Ok((start..end, format!(" {value}"))),
            (None, []) => {
                // A comment behind the old value stays on the first line.
                let (line_end, (first, more)) =
                    (self.line_end(end), value.split_at(value.find('\n').unwrap_or(value.len())));
                let new = format!(" {first}{}{}", &self.text[end..line_end], indented(more, column));
                Ok((start..line_end, new))
            }
            (None, rest) if is_empty && !in_brackets => {
                let end = self.line_end(start);
                Ok((end..end, self.block(rest, column + INDENT, value)?))
            }
            (None, _) => Err(Obstacle::NoPlace.at(self.path)),
        }
    }

    fn children(&self, node: usize) -> Vec<usize> {
        let starts = std::iter::successors(Some(node + 1), |child| Some(self.last_event(*child) + 1));
        starts.take_while(|child| !closes(&self.events[*child].0)).collect()
    }

    fn last_event(&self, node: usize) -> usize {
        let mut depth = 0;
        let last = self.events[node..].iter().position(|(event, _)| {
            depth += i32::from(opens(event).is_some()) - i32::from(closes(event));
            depth <= 0
        });
        node + last.unwrap_or(0)
    }

    fn range(&self, event: usize) -> Range<usize> {
        self.events[event].1.byte_range().unwrap_or_default()
    }

    /// Just after the last character of a node.
    fn end(&self, node: usize) -> usize {
        match opens(&self.events[node].0) {
            Some(true) => self.range(self.last_event(node)).start + 1,
            Some(false) => {
                self.children(node).into_iter().rev().take(2).map(|child| self.end(child)).max().unwrap_or(0)
            }
            None => self.text[..self.range(node).end].trim_ascii_end().len(),
        }
    }

    fn after_colon(&self, key: usize) -> usize {
        let end = self.end(key);
        end + self.text[end..].find(':').map_or(0, |colon| colon + 1)
    }

    fn line_end(&self, from: usize) -> usize {
        self.text[from..].find(['\r', '\n']).map_or(self.text.len(), |length| from + length)
    }

    fn keys<'s>(&self, steps: &'s [Step]) -> Result<Vec<&'s str>> {
        let key = |step: &'s Step| match step {
            Step::Key(key) => Ok(key.as_str()),
            Step::Index(_) => Err::<_, Fault>(Obstacle::NoPlace.at(self.path)),
        };
        steps.iter().map(key).collect()
    }

    /// New lines, each after a line end.
    fn block(&self, steps: &[Step], column: usize, value: &str) -> Result<String> {
        let line = |(depth, key)| {
            format!("\n{}{}:", " ".repeat(column + depth * INDENT), crate::sops::yaml_key(key))
        };
        let keys: String = self.keys(steps)?.into_iter().enumerate().map(line).collect();
        Ok(format!("{keys} {}", indented(value, column + (steps.len() - 1) * INDENT)))
    }

    fn flow(&self, steps: &[Step], value: &str) -> Result<String> {
        let keys: Vec<String> = self.keys(steps)?.into_iter().map(quoted).collect();
        Ok(format!("{}: {value}{}", keys.join(": {"), "}".repeat(keys.len() - 1)))
    }
}

fn indented(value: &str, column: usize) -> String {
    value.replace('\n', &format!("\n{}", " ".repeat(column + INDENT)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_value_changes() {
        for (text, path, value, expected) in [
            ("", "a.b", "V", "a:\n  b: V\n"),
            ("---\n# c", "a", "V", "---\n# c\na: V\n"),
            ("\u{feff}é: yes\r\nb: 0644 # c\r\n", "b", "V", "\u{feff}é: yes\r\nb: V # c\r\n"),
            ("a: 'x' # c\r\n", "a", "|\nV", "a: | # c\r\n  V\r\n"),
            ("a: !vault |\n    x\n    z\n\nb: 1\n", "a", "V", "a: V\n\nb: 1\n"),
            (
                "a:\n   x: |\n     t\n\n# c\nb: 1",
                "a.z",
                "|\nV",
                "a:\n   x: |\n     t\n   z: |\n     V\n\n# c\nb: 1",
            ),
            ("a: [1, 2] # c", "no", "V", "a: [1, 2] # c\n\"no\": V"),
            ("a:\nb:\n", "a", "V", "a: V\nb:\n"),
            ("a:\nb:\n", "c", "V", "a:\nb:\nc: V\n"),
            ("a: # c\nb: 1\n", "a.x", "V", "a: # c\n  x: V\nb: 1\n"),
            ("a:\n- x\n- !unsafe z\n- k: 1\n", "a[1]", "V", "a:\n- x\n- V\n- k: 1\n"),
            ("a:\n- k: 1\n", "a[0].j", "V", "a:\n- k: 1\n  j: V\n"),
            ("{\"a\": {}, \"b\": 1}", "a.x.z", "V", "{\"a\": {\"x\": {\"z\": V}}, \"b\": 1}"),
            ("{\"a\": [1]\n}", "b", "V", "{\"a\": [1], \"b\": V\n}"),
            ("{\"a\": 1, \"b\": 2}", "a", "V", "{\"a\": V, \"b\": 2}"),
            ("a: {b: 1}", "a", "V", "`a` holds a list or a mapping, which would be lost"),
            ("a: 1", "a.b", "V", "there is no mapping or list item on the way to `a.b`"),
            ("a: [1]", "a[1]", "V", "there is no mapping or list item on the way to `a[1]`"),
        ] {
            let changed = set(text, &path.parse().unwrap(), value);
            assert_eq!(changed.unwrap_or_else(|fault| fault.message), expected, "{text}");
        }
    }
}

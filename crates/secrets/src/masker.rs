//! Finds known secrets in text that is about to be shown.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD, Engine as _};

/// What stands in place of a secret.
pub const MASK: &str = "********";

/// Shorter text occurs everywhere by chance. Only the mark on its value hides it.
const SHORTEST: usize = 4;
/// Shorter text is masked only as a whole word.
const SHORTEST_INSIDE_WORDS: usize = 8;
/// How much of a secret is looked for in Base64.
const ENCODED_BYTES: usize = 24;

#[derive(Default)]
pub struct Masker(Mutex<State>);

#[derive(Default)]
struct State {
    secrets: HashSet<Box<str>>,
    pending: Vec<Pattern>,
    /// An automaton cannot grow, so there are several, each over twice the size of the next.
    /// A pattern is then rebuilt a logarithmic number of times, however adding and masking alternate.
    searchers: Vec<Searcher>,
}

struct Pattern {
    text: String,
    reach: Reach,
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Anywhere,
    WholeWord,
    /// It is the start of a secret in Base64, and all the Base64 around it goes too.
    Encoded,
}

struct Searcher {
    patterns: Vec<Pattern>,
    automaton: AhoCorasick,
}

impl Masker {
    pub fn new() -> Masker {
        Masker::default()
    }

    pub fn add(&self, secret: &str) {
        let mut state = self.state();
        for piece in std::iter::once(secret).chain(secret.lines()).map(str::trim) {
            let length = piece.chars().take(SHORTEST_INSIDE_WORDS).count();
            if length >= SHORTEST && !state.secrets.contains(piece) {
                state.secrets.insert(piece.into());
                let reach = if length < SHORTEST_INSIDE_WORDS { Reach::WholeWord } else { Reach::Anywhere };
                state.pending.extend(spellings(piece).into_iter().map(|text| Pattern { text, reach }));
                let encoded = in_base64(piece).filter(|_| reach == Reach::Anywhere);
                state.pending.extend(encoded.map(|text| Pattern { text, reach: Reach::Encoded }));
            }
        }
    }

    /// Whether a number that is long enough to be masked was added.
    pub fn has_number(&self, number: i128) -> bool {
        number.unsigned_abs() >= 10u128.pow(SHORTEST as u32 - 1)
            && self.state().secrets.contains(&*number.to_string())
    }

    /// Whether [`Masker::mask`] has nothing to look for.
    pub fn is_empty(&self) -> bool {
        self.state().secrets.is_empty()
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = self.state().find(text);
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        found.sort_unstable_by_key(|range| range.start);
        let mut masked = String::with_capacity(text.len());
        let mut shown_from = 0;
        for range in found {
            if range.start >= shown_from {
                masked.push_str(&text[shown_from..range.start]);
                masked.push_str(MASK);
            }
            shown_from = shown_from.max(range.end);
        }
        Cow::Owned(masked + &text[shown_from..])
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn find(&mut self, text: &str) -> Vec<Range<usize>> {
        self.build_pending();
        let mut found = Vec::new();
        for Searcher { patterns, automaton } in &self.searchers {
            let mut encoded_until = 0;
            for hit in automaton.find_overlapping_iter(text) {
                match patterns[hit.pattern()].reach {
                    Reach::WholeWord if !is_whole_word(text, hit.range()) => {}
                    Reach::Encoded if hit.end() <= encoded_until => {}
                    Reach::Encoded => {
                        encoded_until = text.len()
                            - text[hit.end()..].trim_start_matches(is_base64).trim_start_matches('=').len();
                        found.push(text[..hit.start()].trim_end_matches(is_base64).len()..encoded_until);
                    }
                    _ => found.push(hit.range()),
                }
            }
        }
        found
    }

    fn build_pending(&mut self) {
        let mut patterns = std::mem::take(&mut self.pending);
        if patterns.is_empty() {
            return;
        }
        while let Some(small) = self.searchers.pop_if(|last| last.patterns.len() <= 2 * patterns.len()) {
            patterns.extend(small.patterns);
        }
        let automaton = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .build(patterns.iter().map(|pattern| &pattern.text))
            .expect("secrets hold fewer than 2^31 bytes");
        self.searchers.push(Searcher { patterns, automaton });
    }
}

fn is_base64(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '+' | '/')
}

/// How the secret starts in the Base64 of any text that holds it. That depends on its offset within three bytes.
fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    (0..3).map(move |skipped| {
        let bytes = &secret.as_bytes()[skipped..];
        BASE64_STANDARD.encode(&bytes[..bytes.len().min(ENCODED_BYTES) / 3 * 3])
    })
}

fn is_whole_word(text: &str, hit: Range<usize>) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (before, word, after) = (&text[..hit.start], &text[hit.clone()], &text[hit.end..]);
    let after_escape = ["\\n", "\\r", "\\t"].iter().any(|escape| before.ends_with(escape));
    let joined_before = before.ends_with(is_word) && word.starts_with(is_word) && !after_escape;
    let joined_after = word.ends_with(is_word) && after.starts_with(is_word);
    !joined_before && !joined_after
}

/// The secret as it reads inside single quotes of a shell, YAML or Python, and each of those inside JSON.
fn spellings(secret: &str) -> Vec<String> {
    let quoted = [
        secret.to_owned(),
        secret.replace('\'', r#"'"'"'"#),
        secret.replace('\'', r"'\''"),
        secret.replace('\'', "''"),
        secret.replace('\\', r"\\").replace('\'', r"\'"),
    ];
    let mut all: Vec<String> = quoted
        .into_iter()
        .flat_map(|text| [json_escaped(&text, true), json_escaped(&text, false), text])
        .collect();
    all.sort_unstable();
    all.dedup();
    all
}

fn json_escaped(text: &str, ascii_only: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            '\u{8}' => escaped.push_str(r"\b"),
            '\u{c}' => escaped.push_str(r"\f"),
            _ if c < ' ' || ascii_only && !c.is_ascii() => {
                escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_secrets_and_spares_the_rest() {
        let cases: &[(&[&str], &str, &str)] = &[
            (&["hunter2hunter2"], "x=prehunter2hunter2post.", "x=pre********post."),
            (&["app", "yes", "80"], "app says yes on 80", "app says yes on 80"),
            (
                &["admin"],
                "admin, administrator, sys_admin, admin@host",
                "********, administrator, sys_admin, ********@host",
            ),
            (&["admin"], r#""one\nadmin""#, r#""one\n********""#),
            (&["!pw12"], "x!pw12 x!pw123", "x******** x!pw123"),
            (&["été"], "été", "été"),
            (&["with newline\n"], "with newline", "********"),
            (
                &["first line\r\n  second line\n}\n"],
                "+second line\n-first line\n}",
                "+********\n-********\n}",
            ),
            (&["ab\ncd\nef"], r#"ab "ab\ncd\nef""#, r#"ab "********""#),
            (&["pa\"ss\\wörd😀"], r#"pa\"ss\\wörd😀 pa\"ss\\w\u00f6rd\ud83d\ude00"#, "******** ********"),
            (
                &["it's secret"],
                r#"'it'"'"'s secret' 'it'\''s secret' 'it''s secret'"#,
                "'********' '********' '********'",
            ),
            (&["it's secret"], r#""echo 'it'\"'\"'s secret'""#, r#""echo '********'""#),
            (&["abcdefgh", "efghijkl", "bcdefghi"], "<abcdefghijkl>", "<********>"),
            (
                &["hunter2hunter2"],
                "Basic bWU6aHVudGVyMmh1bnRlcjI=, eDpodW50ZXIyaHVudGVyMgo= bWU6",
                "Basic ********, ******** bWU6",
            ),
            (&["password", "password-and-more"], "password-and-more", "********"),
        ];
        for (secrets, text, expected) in cases {
            let masker = Masker::new();
            secrets.iter().for_each(|secret| masker.add(secret));
            assert_eq!(masker.mask(text), *expected, "{secrets:?}");
        }
    }

    #[test]
    fn is_empty_until_it_has_something_to_look_for() {
        let masker = Masker::new();
        masker.add("no");
        assert!(masker.is_empty());
        masker.add("nope");
        assert!(!masker.is_empty());
    }

    #[test]
    fn alternating_use_rebuilds_each_pattern_only_a_few_times() {
        let masker = Masker::new();
        let mut rebuilt = 0;
        for number in 0..500 {
            masker.add(&format!("secret-{number:03}"));
            assert_eq!(masker.mask(&format!("secret-000 secret-{number:03}")), "******** ********");
            let state = masker.state();
            assert!(state.searchers.len() <= 11);
            rebuilt += state.searchers.last().unwrap().patterns.len();
        }
        assert!(rebuilt < 4 * 500 * 12, "{rebuilt}");
    }
}

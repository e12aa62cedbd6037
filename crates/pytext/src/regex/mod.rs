//! Python's `re`, on top of fancy-regex.

mod found;
#[cfg(test)]
mod tests;
mod translate;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

pub use found::Match;
use found::Replacement;
use translate::{Dollar, Outline, Subject, translate};

const BACKTRACK_LIMIT: usize = 20_000_000;
const CACHED_PATTERNS: usize = 256;

type Result<T> = std::result::Result<T, RegexError>;

/// Says what is wrong without quoting the pattern or the text, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegexError {
    #[error("invalid regular expression: {0}")]
    Pattern(String),
    #[error("invalid replacement: {0}")]
    Replacement(String),
    #[error("the regular expression backtracks too much on this text")]
    TooCostly,
}

/// Combine them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags(u8);

impl Flags {
    pub const NONE: Flags = Flags(0);
    pub const IGNORE_CASE: Flags = Flags(1);
    pub const MULTILINE: Flags = Flags(2);
    pub const DOT_ALL: Flags = Flags(4);
    pub const VERBOSE: Flags = Flags(8);
    pub const ASCII: Flags = Flags(16);

    /// These flags if `wanted`, else none.
    pub fn when(self, wanted: bool) -> Flags {
        if wanted { self } else { Flags::NONE }
    }

    fn has(self, flag: Flags) -> bool {
        self.0 & flag.0 != 0
    }

    fn without(self, flags: Flags) -> Flags {
        Flags(self.0 & !flags.0)
    }
}

impl std::ops::BitOr for Flags {
    type Output = Flags;
    fn bitor(self, other: Flags) -> Flags {
        Flags(self.0 | other.0)
    }
}

/// Where a match may end.
#[derive(Clone, Copy)]
enum Ending {
    Anywhere,
    AtTextEnd,
    PastSearchStart,
}

/// A compiled pattern. Clones share it.
///
/// Unicode classes are slow to compile and an exact `$` is slow to run, and most texts need neither.
/// So a pattern has one program for each kind of text, built when such a text first comes.
#[derive(Clone)]
pub struct Regex(Arc<Compiled>);

struct Compiled {
    pattern: String,
    flags: Flags,
    outline: Outline,
    /// By whether the text is ASCII, then by `Dollar`, then by `Ending`.
    programs: [[[Program; 3]; 3]; 2],
}

type Program = OnceLock<Result<Box<fancy_regex::Regex>>>;

impl Regex {
    pub fn new(pattern: &str, flags: Flags) -> Result<Regex> {
        let (_, outline) = translate(pattern, flags, Subject::PLAIN)?;
        let compiled = Compiled { pattern: pattern.to_owned(), flags, outline, programs: Default::default() };
        let regex = Regex(Arc::new(compiled));
        regex.program(Subject::PLAIN, Ending::Anywhere)?;
        Ok(regex)
    }

    /// Like `new`, but keeps recent patterns for the whole process.
    pub fn cached(pattern: &str, flags: Flags) -> Result<Regex> {
        static CACHE: LazyLock<Mutex<HashMap<Flags, HashMap<String, Regex>>>> = LazyLock::new(Mutex::default);
        let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let cache = cache.entry(flags).or_default();
        if let Some(regex) = cache.get(pattern) {
            return Ok(regex.clone());
        }
        let regex = Regex::new(pattern, flags)?;
        if cache.len() == CACHED_PATTERNS {
            cache.clear();
        }
        cache.insert(pattern.to_owned(), regex.clone());
        Ok(regex)
    }

    pub fn as_str(&self) -> &str {
        &self.0.pattern
    }

    /// The number of groups, not counting the whole match.
    pub fn group_count(&self) -> usize {
        self.0.outline.groups
    }

    /// In the order of the groups.
    pub fn group_names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.0.outline.names.keys().map(String::as_str).collect();
        names.sort_by_key(|name| self.group_index(name));
        names
    }

    pub fn group_index(&self, name: &str) -> Option<usize> {
        self.0.outline.names.get(name).copied()
    }

    /// Whether `search` would find anything, but faster.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.program(self.subject(text), Ending::Anywhere)?.is_match(text).map_err(|_| RegexError::TooCostly)
    }

    /// `re.search`.
    pub fn search<'a>(&'a self, text: &'a str) -> Result<Option<Match<'a>>> {
        self.run(Input::new(text), self.subject(text), Ending::Anywhere)
    }

    /// `re.match`.
    pub fn match_start<'a>(&'a self, text: &'a str) -> Result<Option<Match<'a>>> {
        self.run(Input::new(text).anchored(true), self.subject(text), Ending::Anywhere)
    }

    /// `re.fullmatch`.
    pub fn fullmatch<'a>(&'a self, text: &'a str) -> Result<Option<Match<'a>>> {
        self.run(Input::new(text).anchored(true), self.subject(text), Ending::AtTextEnd)
    }

    /// `re.finditer`.
    pub fn find_all<'a>(&'a self, text: &'a str) -> Matches<'a> {
        Matches { regex: self, text, subject: self.subject(text), position: Some(0), after_empty: false }
    }

    /// `re.subn`: the new text and the number of replacements. A `count` of 0 replaces all.
    pub fn sub(&self, replacement: &str, text: &str, count: usize) -> Result<(String, usize)> {
        let replacement = Replacement::parse(replacement, self)?;
        let mut result = String::with_capacity(text.len());
        let (mut copied, mut replaced) = (0, 0);
        for found in self.find_all(text).take(limit(count)) {
            let found = found?;
            result.push_str(&text[copied..found.span().start]);
            replacement.write(&found, &mut result)?;
            (copied, replaced) = (found.span().end, replaced + 1);
        }
        Ok((result + &text[copied..], replaced))
    }

    /// `re.split`: the pieces, with each separator's groups between them. A `count` of 0 splits at all.
    pub fn split<'a>(&'a self, text: &'a str, count: usize) -> Result<Vec<Option<&'a str>>> {
        let mut pieces = Vec::new();
        let mut start = 0;
        for found in self.find_all(text).take(limit(count)) {
            let found = found?;
            pieces.push(Some(&text[start..found.span().start]));
            pieces.extend(found.groups());
            start = found.span().end;
        }
        pieces.push(Some(&text[start..]));
        Ok(pieces)
    }

    fn subject(&self, text: &str) -> Subject {
        let outline = &self.0.outline;
        Subject {
            ascii: !outline.has_unicode_class || text.is_ascii(),
            dollar: if outline.has_dollar { Dollar::within(text) } else { Subject::PLAIN.dollar },
        }
    }

    fn run<'a>(&'a self, input: Input<'a>, subject: Subject, ending: Ending) -> Result<Option<Match<'a>>> {
        let captures = self.program(subject, ending)?.captures_input(input);
        Ok(captures.map_err(|_| RegexError::TooCostly)?.map(|captures| Match::new(self, captures)))
    }

    fn program(&self, subject: Subject, ending: Ending) -> Result<&fancy_regex::Regex> {
        let slot = &self.0.programs[usize::from(subject.ascii)][subject.dollar as usize][ending as usize];
        slot.get_or_init(|| self.compile(subject, ending)).as_deref().map_err(Clone::clone)
    }

    fn compile(&self, subject: Subject, ending: Ending) -> Result<Box<fancy_regex::Regex>> {
        let (source, _) = translate(&self.0.pattern, self.0.flags, subject)?;
        let source = match ending {
            Ending::Anywhere => source,
            Ending::AtTextEnd => format!(r"(?:{source})\z"),
            Ending::PastSearchStart => format!(r"(?:{source})(?!\G)"),
        };
        let built = fancy_regex::RegexOptionsBuilder::new().backtrack_limit(BACKTRACK_LIMIT).build(source);
        built.map(Box::new).map_err(|error| RegexError::Pattern(error.to_string()))
    }
}

type Input<'a> = fancy_regex::RegexInput<'a, str>;

fn limit(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

impl std::fmt::Debug for Regex {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Regex").field(&self.0.pattern).field(&self.0.flags).finish()
    }
}

/// Successive matches. As in Python, an empty match may follow a full one directly, and a full one may
/// start where an empty one was.
pub struct Matches<'a> {
    regex: &'a Regex,
    text: &'a str,
    subject: Subject,
    position: Option<usize>,
    after_empty: bool,
}

impl<'a> Matches<'a> {
    fn find_from(&self, mut position: usize) -> Result<Option<Match<'a>>> {
        let input = |position| Input::new(self.text).from_pos(position);
        if self.after_empty {
            let Some(next) = self.text[position..].chars().next() else { return Ok(None) };
            let here =
                self.regex.run(input(position).anchored(true), self.subject, Ending::PastSearchStart)?;
            if here.is_some() {
                return Ok(here);
            }
            position += next.len_utf8();
        }
        self.regex.run(input(position), self.subject, Ending::Anywhere)
    }
}

impl<'a> Iterator for Matches<'a> {
    type Item = Result<Match<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let position = self.position.take()?;
        let found = self.find_from(position).transpose()?;
        if let Ok(found) = &found {
            (self.position, self.after_empty) = (Some(found.span().end), found.span().is_empty());
        }
        Some(found)
    }
}

/// `re.escape`.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

//! Which values of a file are encrypted.

use aplomb_pytext::{Flags, Regex};

use super::tree::Node;
use crate::fault::{Fault, Result};

pub const DEFAULT: (&str, &str) = ("unencrypted_suffix", "_unencrypted");
pub const SETTINGS: [&str; 6] = [
    DEFAULT.0,
    "encrypted_suffix",
    "unencrypted_regex",
    "encrypted_regex",
    "unencrypted_comment_regex",
    "encrypted_comment_regex",
];

/// A key or a comment marks a value and all that is under it.
pub struct Scope {
    pub setting: &'static str,
    test: Test,
}

enum Test {
    Suffix(String),
    Key(Regex),
    Comment(Regex),
}

pub fn regex(setting: &str, pattern: &str) -> Result<Regex> {
    // Go writes the end of the text as `\z`.
    Regex::cached(&pattern.replace(r"\z", r"\Z"), Flags::NONE)
        .map_err(|error| Fault::new(format!("`{setting}` is not a regular expression: {error}")))
}

impl Scope {
    /// From a file's metadata or from a rule.
    pub fn of(settings: &Node) -> Result<Scope> {
        let mut given = SETTINGS.into_iter().filter_map(|setting| Some((setting, settings.field(setting)?)));
        let (setting, text) = given.next().unwrap_or(DEFAULT);
        if let Some((other, _)) = given.next() {
            return Err(Fault::new(format!("`{setting}` and `{other}` cannot be used together")));
        }
        let test = match setting {
            _ if setting.ends_with("suffix") => Test::Suffix(text.to_owned()),
            _ if setting.ends_with("comment_regex") => Test::Comment(regex(setting, text)?),
            _ => Test::Key(regex(setting, text)?),
        };
        Ok(Scope { setting, test })
    }

    pub fn key_marks(&self, key: &str) -> bool {
        match &self.test {
            Test::Suffix(suffix) => key.ends_with(suffix),
            Test::Key(pattern) => pattern.is_match(key).unwrap_or(self.encrypts(true)),
            Test::Comment(_) => false,
        }
    }

    pub fn comment_marks(&self, text: &str) -> bool {
        matches!(&self.test, Test::Comment(pattern) if pattern.is_match(text).unwrap_or(self.encrypts(true)))
    }

    pub fn goes_by_comments(&self) -> bool {
        matches!(self.test, Test::Comment(_))
    }

    pub fn encrypts(&self, marked: bool) -> bool {
        marked == self.setting.starts_with("encrypted")
    }
}

//! Python's regular expressions, shell words and wildcards, for the controller and the worker alike.

mod abridge;
pub mod bounded;
mod duration;
mod encoding;
#[cfg(test)]
mod fuzz;
mod lines;
pub mod path;
mod regex;
pub mod shell;
mod truth;
pub mod wildcard;

pub use abridge::abridge;
pub use duration::parse_duration;
pub use encoding::{Encoding, EncodingError};
pub use lines::{is_space, split_lines, split_lines_inclusive};
pub use regex::{Flags, Match, Matches, Regex, RegexError, escape};
pub use truth::truth_of;

//! Python's regular expressions, shell words and wildcards, and small helpers, for the controller and the worker alike.

pub mod bounded;
mod chance;
mod duration;
mod encoding;
#[cfg(test)]
mod fuzz;
mod lines;
mod mutex;
pub mod numbered;
pub mod path;
mod regex;
pub mod shell;
mod truth;
pub mod whole;
pub mod wildcard;
mod wording;

pub use chance::random_number;
pub use duration::{age, parse_duration, short_age, show_duration};
pub use encoding::{Encoding, EncodingError};
pub use lines::{is_space, split_lines, split_lines_inclusive};
pub use mutex::lock;
pub use regex::{Flags, Match, Matches, Regex, RegexError, escape};
pub use truth::truth_of;
pub use wording::{abridge, counted};

//! The dashboard's addresses.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub const LOGIN: &str = "/login";
pub const LOGOUT: &str = "/logout";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// One value of a query.
pub fn value(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

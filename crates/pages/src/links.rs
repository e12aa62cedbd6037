//! The dashboard's addresses.

use aplomb_api::SubjectKind;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub const LOGIN: &str = "/login";
pub const LOGOUT: &str = "/logout";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// Goes before a name that a browser would take for a folder, however it is encoded.
const SHIELD: char = '~';

/// One value of a query.
pub fn value(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn segment(name: &str) -> String {
    if matches!(name, "." | "..") || name.starts_with(SHIELD) {
        format!("{SHIELD}{}", value(name))
    } else {
        value(name)
    }
}

/// The name that a decoded segment of a path stands for.
pub fn name_in(segment: &str) -> &str {
    segment.strip_prefix(SHIELD).unwrap_or(segment)
}

/// `rest`, such as `/holds`, in one tenant or in all.
pub fn within(tenant: Option<&str>, rest: &str) -> String {
    match tenant {
        Some(tenant) => format!("/t/{}{rest}", segment(tenant)),
        None if rest.is_empty() => "/".to_owned(),
        None => rest.to_owned(),
    }
}

/// `kind` is such as `order`.
pub fn item(tenant: &str, kind: &str, name: &str) -> String {
    within(Some(tenant), &format!("/{kind}s/{}", segment(name)))
}

pub fn subject(tenant: &str, kind: SubjectKind, name: &str) -> String {
    item(tenant, kind.as_str(), name)
}

/// Leaves out the pairs that have no value.
pub fn asking(path: &str, pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().filter(|(_, text)| !text.is_empty());
    let query: Vec<String> = pairs.map(|(name, text)| format!("{name}={}", value(text))).collect();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{}", query.join("&")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_one_segment_and_comes_back() {
        for (name, expected) in [
            ("web-1.example.org", "web-1.example.org"),
            ("../a?b#c", "..%2Fa%3Fb%23c"),
            ("\"><é", "%22%3E%3C%C3%A9"),
            ("..", "~.."),
            ("~..", "~%7E.."),
        ] {
            assert_eq!(item("web", "host", name), format!("/t/web/hosts/{expected}"));
            assert_eq!(name_in(&percent_encoding::percent_decode_str(expected).decode_utf8_lossy()), name);
        }
    }
}

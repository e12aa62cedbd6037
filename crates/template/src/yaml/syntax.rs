//! What to do about text that the parser refuses: respell it where YAML 1.1 allows it, else explain it.

use granit_parser::{ErrorKind as Refusal, ScanError};

use crate::{Error, ErrorKind};

/// Each respelling parses the text again, so their number is bounded.
pub(super) const MAX_RESPELLINGS: usize = 100;

pub(super) const QUOTE_TEMPLATES: &str = "a value that starts with `{{` needs quotes: \"{{ name }}\"";

/// The parser follows YAML 1.2, which forbids two spellings that Ansible reads:
/// `'text'#comment` and `[-f, -]`.
pub(super) fn respell(text: &str, error: &ScanError) -> Option<String> {
    let (before, rest) = text.split_at_checked(error.marker().byte_offset()?)?;
    match error.kind() {
        Refusal::CommentNotSeparated => Some(format!("{before} {rest}")),
        Refusal::PlainScalarStartsWithDashFlowIndicator => Some(format!("{before}'-'{}", rest.get(1..)?)),
        _ => None,
    }
}

/// The message never quotes the text, which may have come out of a vault.
pub(super) fn explain(text: &str, error: &ScanError) -> Error {
    if matches!(error.kind(), Refusal::RecursionLimitExceeded) {
        return Error::new(ErrorKind::Syntax, super::load::too_deep());
    }
    let explained = Error::new(ErrorKind::Syntax, format!("invalid YAML: {}", error.info()));
    let line = text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
    match hint(error.kind(), line) {
        Some(hint) => explained.with_hint(hint),
        None => explained,
    }
}

fn hint(refusal: &Refusal, line: &str) -> Option<&'static str> {
    let content = line.trim_start();
    let item = content.trim_start_matches(['-', ' ']);
    let value = item.split_once(": ").map_or(item, |(_, value)| value.trim_start());
    let quoted = value.starts_with(['"', '\'']);
    Some(match refusal {
        _ if line[..line.len() - content.len()].contains('\t') => {
            "indent with spaces: YAML allows no tabs there"
        }
        _ if item.starts_with("{{") || value.starts_with("{{") => QUOTE_TEMPLATES,
        Refusal::UnknownQuotedScalarEscape | Refusal::InvalidQuotedScalarHexEscape => {
            "a backslash starts an escape in double quotes: use single quotes, or write it twice"
        }
        Refusal::InvalidTrailingSingleQuotedScalar | Refusal::InvalidTrailingDoubleQuotedScalar => {
            "a value that starts with a quote must end with it: put the whole value in the other kind of quotes"
        }
        Refusal::UnclosedQuotedScalar => "the quote that opens here is never closed",
        Refusal::UnknownAnchor => "`*` starts an alias: quote the value, or define the anchor above it",
        _ if !quoted && (value.contains(": ") || value.ends_with(':') && value != item) => {
            "a value that holds `: ` or ends with `:` needs quotes"
        }
        _ if value.starts_with(['@', '`', '%']) || value.starts_with("{%") => {
            "a value that starts with this character needs quotes"
        }
        Refusal::MappingValueNotAllowed
        | Refusal::ExpectedBlockMappingKey
        | Refusal::ExpectedBlockSequenceEntry
        | Refusal::InvalidIndentation => "check that this line is indented like its neighbours",
        Refusal::SimpleKeyExpected | Refusal::InvalidSimpleKey => "a key needs a colon and a space after it",
        _ => return None,
    })
}

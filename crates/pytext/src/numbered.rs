//! Stored JSON that says in `format` how it is to be read.

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Each reads on from the name of the file.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    /// serde's own message can quote a value, and so a credential.
    #[error("is damaged at line {line}, column {column}")]
    Damaged { line: usize, column: usize },
    #[error("has format {found}, and this release reads {known}")]
    OtherFormat { found: u64, known: u32 },
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Unreadable {
        Unreadable::Damaged { line: error.line(), column: error.column() }
    }
}

pub fn require_format(found: u64, known: u32) -> Result<(), Unreadable> {
    if found == u64::from(known) { Ok(()) } else { Err(Unreadable::OtherFormat { found, known }) }
}

/// The number is read first, so that another format is never taken for damage.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], known: u32) -> Result<T, Unreadable> {
    #[derive(Deserialize)]
    struct Head {
        format: u64,
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    require_format(serde_json::from_slice::<Head>(bytes)?.format, known)?;
    Ok(serde_json::from_slice(bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_format_is_told_from_damage_and_no_value_is_quoted() {
        #[derive(Deserialize)]
        struct Stored {
            count: u8,
        }
        for (text, expected) in [
            ("\u{feff}{\"format\": 1, \"count\": 7}", Ok(7)),
            (r#"{"count": [], "format": 2}"#, Err("has format 2, and this release reads 1")),
            (r#"{"format": 1, "count": "token"}"#, Err("is damaged at line 1, column 30")),
            (r#"{"count": 7}"#, Err("is damaged at line 1, column 12")),
        ] {
            let read = parse::<Stored>(text.as_bytes(), 1).map(|it| it.count).map_err(|why| why.to_string());
            assert_eq!(read, expected.map_err(String::from));
        }
    }
}

//! The `checksum` parameter, and the files of checksums that it may name.

use crate::files::Algorithm;
use crate::params::FromData;
use crate::{Failure, Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Checksum {
    pub algorithm: Algorithm,
    /// In hexadecimal, or the URL of a list.
    pub value: String,
}

impl Checksum {
    pub fn parse(text: &str, host: &mut Host) -> Result<Option<Checksum>> {
        if text.is_empty() {
            return Ok(None);
        }
        let form = || Failure::new("The checksum parameter has to be in format <algorithm>:<checksum>");
        let (name, value) = text.split_once(':').ok_or_else(form)?;
        let algorithm = Algorithm::from_data(&name.trim().to_lowercase().into(), host)
            .map_err(|problem| Failure::new(format!("The checksum's algorithm {problem}")))?;
        let checksum = Checksum { algorithm, value: value.trim().to_owned() };
        if checksum.is_listed() { Ok(Some(checksum)) } else { checksum.cleaned().map(Some) }
    }

    pub fn is_listed(&self) -> bool {
        self.value.contains("://")
    }

    /// Copying from a web page brings invisible characters along.
    pub fn cleaned(mut self) -> Result<Checksum> {
        self.value = self.value.replace(|letter: char| !letter.is_ascii_alphanumeric(), "").to_lowercase();
        if self.value.is_empty() || !self.value.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Failure::new("The checksum format is invalid"));
        }
        Ok(self)
    }
}

/// The checksum of `name` in the output of `sha256sum` or of BSD's `sha256`, or in a file that holds just one.
pub fn listed<'l>(list: &'l str, name: &str) -> Option<&'l str> {
    let list = list.trim_start_matches('\u{feff}').trim();
    if !list.is_empty() && !list.contains(char::is_whitespace) {
        return Some(list);
    }
    list.lines().find_map(|line| {
        let (sum, file) = match line.split_once(" (").and_then(|(_, rest)| rest.rsplit_once(") = ")) {
            Some((file, sum)) => (sum.trim(), file),
            None => line.trim().split_once(char::is_whitespace)?,
        };
        (file.trim().trim_start_matches('*').trim_start_matches("./") == name).then_some(sum)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists() {
        for (list, expected) in [
            ("ab\n", Some("ab")),
            ("11  other\r\nab *app 1.tgz\r\n", Some("ab")),
            ("\u{feff}ab  ./app 1.tgz", Some("ab")),
            ("SHA256 (x) = 11\nSHA256 (app 1.tgz) = ab", Some("ab")),
            ("11  app 1.tgz.sig", None),
            ("", None),
        ] {
            assert_eq!(super::listed(list, "app 1.tgz"), expected, "{list}");
        }
    }
}

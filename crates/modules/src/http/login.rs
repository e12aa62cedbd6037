//! Basic and Digest authentication, and `.netrc`.

use aplomb_pytext::random_number;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::Digest;

#[derive(Clone, PartialEq)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<login>")
    }
}

impl Login {
    pub fn basic(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password)))
    }

    /// The `Authorization` that answers a `WWW-Authenticate` header.
    pub(super) fn answer(&self, challenge: &str, method: &str, target: &str) -> Option<String> {
        let lower = challenge.to_ascii_lowercase();
        match lower.strip_prefix("digest ") {
            Some(rest) => self.digest(&challenge[lower.len() - rest.len()..], method, target),
            None => lower.split([' ', ',']).any(|word| word == "basic").then(|| self.basic()),
        }
    }

    fn digest(&self, challenge: &str, method: &str, target: &str) -> Option<String> {
        let said = |name| parameter(challenge, name);
        let (Login { user, password }, realm, nonce) = (self, said("realm")?, said("nonce")?);
        let algorithm = said("algorithm").unwrap_or("MD5");
        let hash: fn(String) -> String = match &*algorithm.to_ascii_uppercase() {
            "MD5" => |text| hex::encode(md5::Md5::digest(text)),
            "SHA-256" => |text| hex::encode(sha2::Sha256::digest(text)),
            _ => return None,
        };
        let mut answer = format!(
            r#"Digest username="{user}", realm="{realm}", nonce="{nonce}", uri="{target}", algorithm={algorithm}"#
        );
        let mut middle = nonce.to_owned();
        if said("qop").is_some() {
            let own = format!("{:016x}", random_number());
            answer += &format!(r#", qop=auth, nc=00000001, cnonce="{own}""#);
            middle += &format!(":00000001:{own}:auth");
        }
        answer.extend(said("opaque").map(|opaque| format!(r#", opaque="{opaque}""#)));
        let [who, what] = [format!("{user}:{realm}:{password}"), format!("{method}:{target}")].map(hash);
        Some(format!(r#"{answer}, response="{}""#, hash(format!("{who}:{middle}:{what}"))))
    }

    /// The entry of `host` in the text of a `.netrc`, or else its default.
    pub(super) fn in_netrc(text: &str, host: &str) -> Option<Login> {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let mut words = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches('"'));
        let mut entries = Vec::new();
        while let Some(word) = words.next() {
            let blank = Login { user: String::new(), password: String::new() };
            match (word, entries.last_mut()) {
                ("machine", _) => entries.push((words.next(), blank)),
                ("default", _) => entries.push((None, blank)),
                ("login", Some((_, login))) => words.next()?.clone_into(&mut login.user),
                ("password", Some((_, login))) => words.next()?.clone_into(&mut login.password),
                _ => {}
            }
        }
        let entry = |wanted| entries.iter().find(|(machine, _)| *machine == wanted);
        entry(Some(host))
            .or(entry(None))
            .map(|(_, login)| login.clone())
            .filter(|login| !login.user.is_empty())
    }
}

/// Of a header's list of `name=value` and `name="value"`.
pub fn parameter<'h>(mut header: &'h str, wanted: &str) -> Option<&'h str> {
    loop {
        let (before, rest) = header.split_once('=')?;
        let (value, rest) = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once([',', ';']).unwrap_or((rest, "")),
        };
        if before.rsplit([',', ';']).next()?.trim().eq_ignore_ascii_case(wanted) {
            return Some(value.trim());
        }
        header = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::Login;

    #[test]
    fn netrc_entries() {
        for (text, expected) in [
            (
                "machine a login x password y\r\nmachine web\n login ops password \"machine\"",
                Some("ops:machine"),
            ),
            ("default login any password y\n# machine web login no password no", Some("any:y")),
            ("machine web2 login x password y", None),
        ] {
            let login =
                Login::in_netrc(text, "web").map(|login| format!("{}:{}", login.user, login.password));
            assert_eq!(login.as_deref(), expected, "{text}");
        }
    }
}

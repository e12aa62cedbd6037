//! A repository's address, which may hold credentials.

use std::fmt;
use std::path::Path;

use aplomb_modules::http::unescape;

/// It is shown without them.
#[derive(Clone)]
pub struct Address {
    whole: String,
    shown: String,
    secrets: Vec<String>,
}

impl Address {
    /// A relative path starts at `folder`.
    pub fn new(text: &str, folder: &Path) -> Address {
        let Some((scheme, rest)) = text.split_once("://") else {
            let is_path = !text.split('/').next().unwrap_or(text).contains(':');
            let whole = if is_path {
                aplomb_pytext::path::normalize(&folder.join(text).to_string_lossy())
            } else {
                text.to_owned()
            };
            return Address { shown: whole.clone(), whole, secrets: Vec::new() };
        };
        // A password may have a slash in it that nobody escaped.
        let end = rest
            .find('/')
            .filter(|slash| scheme == "file" || !rest[..*slash].contains(':'))
            .unwrap_or(rest.len());
        let (login, rest) = rest[..end].rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let is_account = scheme.contains("ssh") && !login.is_empty() && !login.contains(':');
        let (account, login) = if is_account { (format!("{login}@"), "") } else { (String::new(), login) };
        let password = login.split_once(':').map_or("", |(_, password)| password);
        let parts =
            [login, password, query].into_iter().chain(password.split('/').filter(|part| part.len() > 2));
        let secrets =
            parts.filter(|part| !part.is_empty()).flat_map(|part| [part.to_owned(), unescape(part)]);
        Address {
            whole: text.to_owned(),
            shown: format!("{scheme}://{account}{rest}"),
            secrets: secrets.collect(),
        }
    }

    pub fn whole(&self) -> &str {
        &self.whole
    }

    pub fn has_credentials(&self) -> bool {
        !self.secrets.is_empty()
    }

    pub fn hide_in(&self, text: &str) -> String {
        let text = text.replace(&self.whole, &self.shown);
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "****"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_credential_is_shown() {
        for (text, shown) in [
            ("https://me:s3cret@h/r.git", "https://h/r.git"),
            ("https://s3cret@h/a@b.git", "https://h/a@b.git"),
            ("https://me:s3cret/x@y@h/r", "https://h/r"),
            ("https://h:8443/r?token=s3cret", "https://h:8443/r"),
            ("ssh://git@h:22/r", "ssh://git@h:22/r"),
            ("git@h:r.git", "git@h:r.git"),
            ("../r", "/srv/r"),
        ] {
            let address = Address::new(text, Path::new("/srv/here"));
            assert_eq!(address.to_string(), shown);
            assert_eq!(address.has_credentials(), text.contains("s3cret"));
            assert!(!address.hide_in(&format!("cannot reach '{text}/'")).contains("s3cret"), "{text}");
        }
    }
}

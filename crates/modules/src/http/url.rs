//! As much of a URL as a client needs.

use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::Login;

/// What cannot stand in a request's first line, though people and servers write it.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'<').add(b'>').add(b'`');

/// It is shown without its login.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub scheme: String,
    pub login: Option<Login>,
    /// The host, and the port if one is written.
    pub place: String,
    /// The path and the query.
    pub target: String,
}

pub fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// `text` with stars for the login of each URL in it.
pub fn masked(text: &str) -> String {
    let mask = |(at, piece): (usize, &str)| {
        let place =
            piece.split(|letter: char| letter == '/' || letter.is_whitespace()).next().unwrap_or(piece);
        match place.rfind('@').filter(|_| at > 0) {
            Some(end) => {
                format!("{}{}", if place[..end].contains(':') { "****:****" } else { "****" }, &piece[end..])
            }
            None => piece.to_owned(),
        }
    };
    text.split("://").enumerate().map(mask).collect::<Vec<_>>().join("://")
}

fn is_scheme(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter))
}

impl Url {
    pub fn parse(text: &str) -> Option<Url> {
        let text = text.trim().split('#').next()?;
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme))?;
        let (place, target) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
            None => ("", rest),
        };
        let (login, place) =
            place.rsplit_once('@').map_or((None, place), |(login, place)| (Some(login), place));
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Some(Url {
            scheme: scheme.to_ascii_lowercase(),
            login: login.map(|(user, password)| Login { user: unescape(user), password: unescape(password) }),
            place: place.to_owned(),
            target: utf8_percent_encode(target, UNSENDABLE).to_string(),
        })
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// The last part of the path, as it is written.
    pub fn base_name(&self) -> &str {
        self.path().rsplit('/').next().unwrap_or_default()
    }

    pub fn host(&self) -> &str {
        let port = self.place.rfind(':').filter(|_| !self.place.ends_with(']'));
        &self.place[..port.unwrap_or(self.place.len())]
    }

    fn port(&self) -> &str {
        match &self.place[self.host().len()..] {
            "" if self.scheme == "https" => ":443",
            "" => ":80",
            written => written,
        }
    }

    /// Whether `next` may get the credentials that were meant for this URL.
    pub fn vouches_for(&self, next: &Url) -> bool {
        let ends = [(&*self.scheme, self.port()), (&*next.scheme, next.port())];
        self.host().eq_ignore_ascii_case(next.host())
            && (ends[0] == ends[1] || ends == [("http", ":80"), ("https", ":443")])
    }

    /// Where a `Location` header leads from here.
    pub fn join(&self, location: &str) -> Option<Url> {
        let Url { scheme, place, .. } = self;
        if let Some(url) = Url::parse(location).or_else(|| {
            location.starts_with("//").then(|| Url::parse(&format!("{scheme}:{location}"))).flatten()
        }) {
            return Some(url);
        }
        let (path, query) = location.split_at(location.find(['?', '#']).unwrap_or(location.len()));
        let start = match path.chars().next() {
            Some('/') => "",
            Some(_) => self.path().strip_suffix(self.base_name())?,
            None => self.path(),
        };
        Url::parse(&format!("{scheme}://{place}/{}{query}", without_dots(&format!("{start}{path}"))))
    }
}

fn without_dots(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.strip_prefix('/').unwrap_or(path).split('/') {
        match part {
            "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.extend((path.ends_with("/.") || path.ends_with("/..")).then_some(""));
    parts.join("/")
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.place, self.target)
    }
}

#[cfg(test)]
mod tests {
    use super::{Url, masked};

    #[test]
    fn locations_and_who_may_get_credentials() {
        let start = Url::parse("http://ops:x@web/a/b/c?q").unwrap();
        for (location, expected, is_trusted) in [
            ("d", "http://web/a/b/d", true),
            ("../d e?x=/../#top", "http://web/a/d%20e?x=/../", true),
            ("/d?to=http://other", "http://web/d?to=http://other", true),
            ("?r", "http://web/a/b/c?r", true),
            ("..", "http://web/a/", true),
            ("https://WEB/d", "https://WEB/d", true),
            ("http://web:80", "http://web:80", true),
            ("http://web:81/", "http://web:81/", false),
            ("//web.other/é", "http://web.other/%C3%A9", false),
            ("http://web@other/", "http://other/", false),
        ] {
            let next = start.join(location).unwrap();
            assert_eq!((&*next.to_string(), start.vouches_for(&next)), (expected, is_trusted), "{location}");
        }
        assert!(!Url::parse("https://web").unwrap().vouches_for(&start));
    }

    #[test]
    fn logins_are_masked() {
        for (text, expected) in [
            (
                "see https://a:b@c@web/x@y and ssh://git@web",
                "see https://****:****@web/x@y and ssh://****@web",
            ),
            ("ops@web http://web ops@web", "ops@web http://web ops@web"),
        ] {
            assert_eq!(masked(text), expected);
        }
    }
}

//! rpm's package names and versions.

use std::cmp::Ordering;

use aplomb_pytext::wildcard;

use crate::host::packages_rpm::Rpm;

/// What a task calls a package: `name`, `name.arch`, `name-1.0` and the like, or `name >= 1.0`.
#[derive(Debug, PartialEq)]
pub struct Spec<'a> {
    pub pattern: &'a str,
    /// An operator and a version.
    bound: Option<(&'a str, &'a str)>,
}

impl<'a> Spec<'a> {
    pub fn parse(text: &'a str) -> Spec<'a> {
        const SIGNS: [char; 3] = ['<', '=', '>'];
        let Some(at) = text.find(SIGNS).filter(|_| !text.contains('/')) else {
            return Spec { pattern: text, bound: None };
        };
        let version = text[at..].trim_start_matches(SIGNS);
        Spec {
            pattern: text[..at].trim(),
            bound: Some((&text[at..text.len() - version.len()], version.trim())),
        }
    }

    pub fn matches(&self, rpm: &Rpm) -> bool {
        let Rpm { name, version, release, .. } = rpm;
        if let Some((operator, bound)) = self.bound {
            let sign = match compare(&rpm.full_version(), bound) {
                Ordering::Less => '<',
                Ordering::Equal => '=',
                Ordering::Greater => '>',
            };
            return wildcard::matches(self.pattern, name) && operator.contains(sign);
        }
        if !wildcard::has_wildcard(self.pattern) && !self.pattern.starts_with(name) {
            return false;
        }
        let (epoch, architecture) = (rpm.epoch.unwrap_or(0), rpm.architecture.as_deref().unwrap_or(""));
        let versions = [format!("{name}-{version}"), format!("{name}-{epoch}:{version}")];
        let mut forms = versions
            .iter()
            .flat_map(|form| [form.clone(), format!("{form}-{release}")])
            .chain([name.clone()]);
        forms.any(|form| {
            wildcard::matches(self.pattern, &form)
                || wildcard::matches(self.pattern, &format!("{form}.{architecture}"))
        })
    }

    /// Whether it asks for an older version of this package.
    pub fn is_older_than(&self, rpm: &Rpm) -> bool {
        let version = match self.bound {
            Some((_, version)) => Some(version).filter(|_| self.pattern == rpm.name),
            None => self.pattern.strip_prefix(&rpm.name).and_then(|rest| rest.strip_prefix('-')),
        };
        let version = version.filter(|version| version.starts_with(|first: char| first.is_ascii_digit()));
        version.is_some_and(|version| match self.bound {
            Some(("<", _)) => compare(&rpm.full_version(), version).is_ge(),
            _ => compare(&rpm.full_version(), version).is_gt(),
        })
    }
}

/// Of `[EPOCH:]VERSION[-RELEASE]`. An epoch or a release that `asked` leaves out is not compared.
pub fn compare(own: &str, asked: &str) -> Ordering {
    let [own, asked] = [own, asked].map(|version| Rpm::new("", version));
    let by_epoch = asked.epoch.map_or(Ordering::Equal, |epoch| own.epoch.unwrap_or(0).cmp(&epoch));
    let by_release = if asked.release.is_empty() {
        Ordering::Equal
    } else {
        pieces(&own.release).cmp(pieces(&asked.release))
    };
    by_epoch.then(pieces(&own.version).cmp(pieces(&asked.version))).then(by_release)
}

/// In the order that `rpm-version(7)` gives them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Piece<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    /// By length first.
    Number(usize, &'a str),
}

fn pieces(mut text: &str) -> impl Iterator<Item = Piece<'_>> {
    let next = move || {
        text =
            text.trim_start_matches(|letter: char| !letter.is_ascii_alphanumeric() && !"~^".contains(letter));
        let first = text.chars().next()?;
        let is_alike = |letter: char| {
            letter.is_ascii_alphanumeric() && letter.is_ascii_digit() == first.is_ascii_digit()
        };
        let (run, rest) = text.split_at(text.find(|letter| !is_alike(letter)).unwrap_or(text.len()).max(1));
        text = rest;
        let digits = run.trim_start_matches('0');
        Some(match first {
            '~' => Piece::Tilde,
            '^' => Piece::Caret,
            '0'..='9' => Piece::Number(digits.len(), digits),
            _ => Piece::Letters(run),
        })
    };
    std::iter::from_fn(next).chain([Piece::End])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_in_rising_order() {
        let versions = ["0:1.0~rc1", "0:1.0", "0:1.0^git1", "0:1.0a", "0:1.0.1", "0:1.09", "0:1.10", "1:0.1"];
        for pair in versions.windows(2) {
            assert_eq!(
                (compare(pair[0], pair[1]), compare(pair[1], pair[0])),
                (Ordering::Less, Ordering::Greater),
                "{pair:?}"
            );
        }
    }

    #[test]
    fn specs() {
        let rpm = Rpm { architecture: Some("noarch".into()), ..Rpm::new("a-b", "2:1.5-3.el9") };
        let cases = [
            ("a-b", true, false),
            ("a", false, false),
            ("a-*", true, false),
            ("a-b.noarch", true, false),
            ("a-b.i686", false, false),
            ("a-b-1.5", true, false),
            ("a-b-2:1.5-3.el9.noarch", true, false),
            ("a-b-1.4", false, true),
            ("a-b-devel", false, false),
            ("a-b >= 1.5", true, false),
            ("a-b>1.5", false, false),
            ("a-b < 1.5", false, true),
        ];
        for (text, matches, is_older) in cases {
            let spec = Spec::parse(text);
            assert_eq!((spec.matches(&rpm), spec.is_older_than(&rpm)), (matches, is_older), "{text}");
        }
    }
}

//! The lines of `authorized_keys`.

use std::fmt;

#[derive(Clone, Debug)]
pub struct Key {
    pub options: Vec<String>,
    pub kind: String,
    /// In Base64. It tells one key from another.
    pub body: String,
    pub comment: String,
}

impl Key {
    /// `None` for a comment, and for a line that holds no key.
    pub fn parse(line: &str) -> Option<Key> {
        let line = Some(line.trim()).filter(|line| !line.starts_with('#'))?;
        let first = split_outside_quotes(line, char::is_whitespace).next()?;
        let options = if is_kind(first) { "" } else { first };
        let mut words = line[options.len()..].split_whitespace();
        Some(Key {
            options: parse_options(options),
            kind: words.next().filter(|word| is_kind(word))?.to_owned(),
            body: words.next()?.to_owned(),
            comment: words.collect::<Vec<_>>().join(" "),
        })
    }

    /// The order of options does not count, nor do the spaces in a comment.
    pub fn is_same(&self, other: &Key) -> bool {
        let sorted = |key: &Key| std::collections::BTreeSet::from_iter(key.options.clone());
        self.kind == other.kind
            && self.comment.split_whitespace().eq(other.comment.split_whitespace())
            && sorted(self) == sorted(other)
    }
}

/// As in Ansible, a key without a comment ends in a space.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.options.is_empty() { "" } else { " " };
        write!(f, "{}{gap}{} {} {}", self.options.join(","), self.kind, self.body, self.comment)
    }
}

pub fn parse_options(text: &str) -> Vec<String> {
    let options = split_outside_quotes(text, |letter| letter == ',').map(str::trim);
    options.filter(|option| !option.is_empty()).map(str::to_owned).collect()
}

fn is_kind(word: &str) -> bool {
    let starts = ["ssh-", "ecdsa-sha2-", "sk-", "rsa-sha2-", "webauthn-sk-"];
    starts.iter().any(|start| word.starts_with(start)) && !word.contains(['=', ','])
}

fn split_outside_quotes(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut previous) = (false, ' ');
    text.split(move |letter| {
        is_quoted ^= letter == '"' && previous != '\\';
        previous = letter;
        !is_quoted && is_separator(letter)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_and_writes() {
        let cases = [
            ("ssh-rsa K", Some("ssh-rsa K ")),
            ("\tssh-rsa  K  a  'b\r", Some("ssh-rsa K a 'b")),
            (
                r#"command="x \" ssh-rsa y",no-pty ssh-rsa K c"#,
                Some(r#"command="x \" ssh-rsa y",no-pty ssh-rsa K c"#),
            ),
            ("a=1,b,a=2 sk-ssh-ed25519@openssh.com K c", Some("a=1,b,a=2 sk-ssh-ed25519@openssh.com K c")),
            ("# ssh-rsa K", None),
            ("ssh-rsa", None),
            ("", None),
        ];
        for (line, expected) in cases {
            assert_eq!(Key::parse(line).map(|key| key.to_string()).as_deref(), expected, "{line}");
        }
    }
}

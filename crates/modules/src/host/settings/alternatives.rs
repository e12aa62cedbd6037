//! A group of alternatives, read from the file in which `update-alternatives` keeps it.
//!
//! Its properties are `link`, `mode`, `selected`, and for each choice those that [`priority_of`] and
//! [`followers_of`] name.

use std::path::Path;

use aplomb_protocol::State;

use super::presence;
use crate::host::snapshot::state_from;
use crate::{Host, Result};

/// Debian's, then Red Hat's and SUSE's.
const FOLDERS: [&str; 2] = ["/var/lib/dpkg/alternatives", "/var/lib/alternatives"];

pub fn priority_of(path: &str) -> String {
    format!("priority of {path}")
}

pub fn followers_of(path: &str) -> String {
    format!("followers of {path}")
}

/// From the name, link and path of each.
pub fn show_followers<'a>(followers: impl IntoIterator<Item = [&'a str; 3]>) -> String {
    let mut shown: Vec<String> = followers.into_iter().map(|words| words.join(" ")).collect();
    shown.sort();
    shown.join(", ")
}

impl Host<'_> {
    pub(super) fn read_alternative(&mut self, name: &str) -> Result<State> {
        for folder in FOLDERS {
            let Some(mut state) = parse(&self.text_if_any(Path::new(folder).join(name))?) else { continue };
            let selected = self.read_link(&Path::new("/etc/alternatives").join(name)).ok();
            state.extend(selected.map(|path| ("selected".to_owned(), path.to_string_lossy().into_owned())));
            return Ok(state);
        }
        Ok(presence(false))
    }
}

fn parse(text: &str) -> Option<State> {
    let mut lines = text.lines();
    let mut state = state_from([("mode", lines.next()?), ("link", lines.next()?)]);
    let mut followers = Vec::new();
    while let Some(name) = lines.next().filter(|line| !line.is_empty()) {
        followers.push((name, lines.next()?));
    }
    while let Some(path) = lines.next().filter(|line| !line.is_empty()) {
        // Red Hat's has `@family@` before the number, and may have a service's name after it.
        let priority = lines.next()?.rsplit('@').next()?.split(' ').next()?;
        let own = followers.iter().zip(lines.by_ref()).filter(|(_, path)| !path.is_empty());
        state.insert(followers_of(path), show_followers(own.map(|((name, link), path)| [*name, link, path])));
        state.insert(priority_of(path), priority.to_owned());
    }
    Some(state)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_choice() {
        let expected = state_from([
            ("mode", "auto"),
            ("link", "/bin/x"),
            ("priority of /a", "70"),
            ("followers of /a", "y /bin/y /c"),
            ("priority of /b", "5"),
            ("followers of /b", ""),
        ]);
        assert_eq!(parse("auto\n/bin/x\ny\n/bin/y\n\n/a\n70\n/c\n/b\n@family@5\n\n\n"), Some(expected));
        assert_eq!(parse(""), None);
    }
}

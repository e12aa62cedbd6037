//! What `creates` and `removes` say about running a command.

use std::path::Path;

use aplomb_pytext::wildcard;

use crate::{Change, Host};

pub enum Guard {
    Unguarded,
    Open,
    Closed(Objection),
}

pub struct Objection {
    pub option: &'static str,
    pub path: String,
    /// `exists` or `does not exist`.
    pub state: &'static str,
}

impl Guard {
    pub fn new(creates: Option<&str>, removes: Option<&str>, mut exists: impl FnMut(&str) -> bool) -> Guard {
        let closed =
            |option, path: &str, state| Guard::Closed(Objection { option, path: path.to_owned(), state });
        match [creates, removes].map(|path| path.filter(|path| !path.is_empty())) {
            [None, None] => Guard::Unguarded,
            [Some(path), _] if exists(path) => closed("creates", path, "exists"),
            [_, Some(path)] if !exists(path) => closed("removes", path, "does not exist"),
            _ => Guard::Open,
        }
    }

    /// For paths with wildcards. Relative ones start at `folder`.
    pub fn of_patterns(
        creates: Option<&Path>,
        removes: Option<&Path>,
        folder: Option<&Path>,
        host: &mut Host,
    ) -> Guard {
        Guard::new(creates.and_then(Path::to_str), removes.and_then(Path::to_str), |pattern| {
            let start =
                if pattern.starts_with('/') { Path::new("/") } else { folder.unwrap_or(Path::new(".")) };
            any_match(start, &pattern.split('/').collect::<Vec<_>>(), host)
        })
    }

    /// The change, unless there is an objection. It is told whether a guard showed it to be needed.
    pub fn permit(&self, change: impl FnOnce(bool) -> Change) -> Vec<Change> {
        match self {
            Guard::Unguarded => vec![change(false)],
            Guard::Open => vec![change(true)],
            Guard::Closed(_) => Vec::new(),
        }
    }

    pub fn objection(&self) -> Option<&Objection> {
        match self {
            Guard::Closed(objection) => Some(objection),
            _ => None,
        }
    }
}

/// As in Python's `glob`, a broken link matches, and what may not be looked at does not.
fn any_match(start: &Path, parts: &[&str], host: &mut Host) -> bool {
    let plain = parts.iter().take_while(|part| !wildcard::has_wildcard(part)).count();
    let path = parts[..plain].iter().fold(start.to_owned(), |path, part| path.join(part));
    let Some((pattern, rest)) = parts[plain..].split_first() else {
        return matches!(host.lstat(&path), Ok(Some(_)));
    };
    host.list(&path).unwrap_or_default().iter().any(|name| {
        let text = name.to_string_lossy();
        let visible = !text.starts_with('.') || pattern.starts_with('.');
        visible && wildcard::matches(pattern, &text) && any_match(&path.join(name), rest, host)
    })
}

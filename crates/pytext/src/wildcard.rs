//! Shell wildcards, as Python's `fnmatch` and `glob` read them.

use std::path::{Path, PathBuf};

pub fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// The pattern that matches only `name`.
pub fn escape(name: &str) -> String {
    name.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]")
}

/// `fnmatch.fnmatchcase(name, pattern)`, with the pattern first. A `*` also matches `/` and a leading dot.
pub fn matches(mut pattern: &str, mut name: &str) -> bool {
    // Only the latest star ever needs to take more.
    let mut retry = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            retry = Some((pattern, name.chars()));
            continue;
        }
        let mut chars = name.chars();
        let Some(c) = chars.next() else { return pattern.is_empty() };
        if let Some(rest) = step(pattern, c) {
            (pattern, name) = (rest, chars.as_str());
        } else if let Some((after_star, untaken)) = &mut retry {
            untaken.next();
            (pattern, name) = (after_star, untaken.as_str());
        } else {
            return false;
        }
    }
}

/// What remains of the pattern, if its first element matches `c`.
fn step(pattern: &str, c: char) -> Option<&str> {
    let mut chars = pattern.chars();
    let first = chars.next()?;
    if first == '['
        && let Some((found, rest)) = in_set(chars.as_str(), c)
    {
        return found.then_some(rest);
    }
    (first == '?' || first == c).then_some(chars.as_str())
}

/// Whether the set that `pattern` opens with holds `c`, and what follows it. `None` if it never closes.
fn in_set(pattern: &str, c: char) -> Option<(bool, &str)> {
    let negated = pattern.starts_with('!');
    let body = &pattern[usize::from(negated)..];
    let (end, _) = body.char_indices().skip(1).find(|&(_, c)| c == ']')?;
    let mut members = body[..end].chars();
    let mut found = false;
    while let Some(low) = members.next() {
        let mut ahead = members.clone();
        if let (Some('-'), Some(high)) = (ahead.next(), ahead.next()) {
            found |= (low..=high).contains(&c);
            members = ahead;
        } else {
            found |= low == c;
        }
    }
    Some((found != negated, &body[end + 1..]))
}

/// `glob.glob(pattern)`, and like it in the order that folders list their entries.
pub fn expand(pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::from(if pattern.starts_with('/') { "/" } else { "" })];
    for part in pattern.trim_start_matches('/').split('/') {
        if has_wildcard(part) {
            paths = paths.iter().flat_map(|folder| entries(folder, part)).collect();
        } else {
            paths.iter_mut().for_each(|path| path.push(part));
        }
    }
    if !has_wildcard(crate::path::basename(pattern)) {
        paths.retain(|path| path.symlink_metadata().is_ok());
    }
    paths
}

fn entries(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> {
    let listing = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
    listing.filter_map(move |entry| {
        let name = entry.file_name();
        let text = name.to_string_lossy();
        let visible = !text.starts_with('.') || pattern.starts_with('.');
        (visible && matches(pattern, &text)).then(|| folder.join(&name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_like_fnmatch() {
        for (pattern, name, expected) in [
            ("", "", true),
            ("*", ".a/b", true),
            ("*.conf", "a.conf.bak", false),
            ("a*b*c", "aXbXbc", true),
            ("a**", "a", true),
            ("?", "é", true),
            ("?", "", false),
            ("[a-c]x", "bx", true),
            ("[!a-c]", "b", false),
            ("[^a]", "^", true),
            ("[]]", "]", true),
            ("[!]]", "a", true),
            ("[a-]", "-", true),
            ("[c-a]", "b", false),
            ("[a", "[a", true),
            (r"\*", r"\x", true),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn expands_on_the_file_system() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        std::fs::create_dir(format!("{root}/d")).unwrap();
        for name in ["a.txt", ".b.txt", "d/c.txt"] {
            std::fs::write(format!("{root}/{name}"), "").unwrap();
        }
        let cases: [(&str, &[&str]); 6] = [
            ("/*", &["/a.txt", "/d"]),
            ("/.*", &["/.b.txt"]),
            ("/*/", &["/d/"]),
            ("/**/c.txt", &["/d/c.txt"]),
            ("/a.txt", &["/a.txt"]),
            ("/none/*", &[]),
        ];
        for (pattern, expected) in cases {
            let mut found = expand(&format!("{root}{pattern}"));
            found.sort();
            let found: Vec<_> = found.iter().map(|path| &path.to_str().unwrap()[root.len()..]).collect();
            assert_eq!(found, expected, "{pattern}");
        }
    }
}

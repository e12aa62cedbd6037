//! Names of which only a part is known before a run.

use std::collections::BTreeSet;

use aplomb_pytext::wildcard;

/// Stands for any text. No file's name has it, so a known part needs no escaping.
pub const ANY: char = '\0';

/// Exact names and patterns.
#[derive(Default)]
pub struct Names {
    pub exact: BTreeSet<String>,
    patterns: BTreeSet<String>,
}

impl Names {
    pub fn add(&mut self, name: String) {
        let set = if is_exact(&name) { &mut self.exact } else { &mut self.patterns };
        set.insert(name);
    }

    pub fn has(&self, name: &str) -> bool {
        self.exact.contains(name) || self.patterns.iter().any(|pattern| matches(pattern, name))
    }
}

pub fn is_exact(name: &str) -> bool {
    !name.contains(ANY)
}

/// Whether it has no letter of its own, and so could be any file.
pub fn is_blank(pattern: &str) -> bool {
    !pattern.contains(char::is_alphanumeric)
}

/// What every match starts with.
pub fn start(pattern: &str) -> &str {
    pattern.split(ANY).next().unwrap_or_default()
}

pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once(ANY) else { return pattern == name };
    let (middle, last) = rest.rsplit_once(ANY).unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner
        .and_then(|inner| middle.split(ANY).try_fold(inner, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}

/// Whether it matches the file, or a folder that holds it.
pub fn covers(pattern: &str, path: &str) -> bool {
    let pattern = pattern.trim_end_matches('/');
    matches(pattern, path) || path.match_indices('/').any(|(end, _)| matches(pattern, &path[..end]))
}

/// A pattern that matches at least what a shell's does.
pub fn of_glob(glob: &str) -> String {
    match (glob.find('['), glob.rfind(']')) {
        (Some(open), Some(close)) if open < close => {
            of_glob(&format!("{}*{}", &glob[..open], &glob[close + 1..]))
        }
        _ if wildcard::has_wildcard(glob) => glob.replace(['*', '?'], &ANY.to_string()),
        _ => glob.to_owned(),
    }
}

pub fn shown(pattern: &str) -> String {
    pattern.replace(ANY, "*")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pattern_covers_files_and_what_its_folders_hold() {
        for (glob, path, expected) in [
            ("a", "a", true),
            ("a/", "a/b", true),
            ("a", "ab", false),
            ("*.j2", "x/y.j2", true),
            ("a*a", "a", false),
            ("a*b*c", "a-c-b", false),
            ("a*b*c", "a-b-c/d", true),
            ("v[0-9].conf", "v1.conf", true),
        ] {
            assert_eq!(super::covers(&super::of_glob(glob), path), expected, "{glob} on {path}");
        }
    }
}

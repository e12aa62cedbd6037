//! `os.path` on strings. Nothing here touches the file system.

/// `os.path.split`.
pub fn split(path: &str) -> (&str, &str) {
    let (head, tail) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    let trimmed = head.trim_end_matches('/');
    (if trimmed.is_empty() { head } else { trimmed }, tail)
}

pub fn basename(path: &str) -> &str {
    split(path).1
}

pub fn dirname(path: &str) -> &str {
    split(path).0
}

/// `os.path.splitext`: the extension keeps its dot, and leading dots begin none.
pub fn split_extension(path: &str) -> (&str, &str) {
    let name = basename(path).trim_start_matches('.');
    path.split_at(path.len() - name.rfind('.').map_or(0, |at| name.len() - at))
}

/// `os.path.join`: an absolute `tail` replaces `head`.
pub fn join(head: &str, tail: &str) -> String {
    if tail.starts_with('/') {
        return tail.to_owned();
    }
    let separator = if head.is_empty() || head.ends_with('/') { "" } else { "/" };
    [head, separator, tail].concat()
}

/// `os.path.normpath`.
pub fn normalize(path: &str) -> String {
    // POSIX gives exactly two leading slashes a meaning of their own.
    let root = match path.bytes().take_while(|&byte| byte == b'/').count() {
        0 => "",
        2 => "//",
        _ => "/",
    };
    let normal = [root, &components(path).join("/")].concat();
    if normal.is_empty() { ".".to_owned() } else { normal }
}

fn components(path: &str) -> Vec<&str> {
    let mut kept = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if path.starts_with('/') || kept.last().is_some_and(|last| *last != "..") => {
                kept.pop();
            }
            _ => kept.push(part),
        }
    }
    kept
}

/// `os.path.relpath`, for two absolute paths.
pub fn relative(path: &str, start: &str) -> String {
    let (path, start) = (components(path), components(start));
    let shared = path.iter().zip(&start).take_while(|(a, b)| a == b).count();
    let mut parts = vec![".."; start.len() - shared];
    parts.extend(&path[shared..]);
    if parts.is_empty() { ".".to_owned() } else { parts.join("/") }
}

/// `os.path.expandvars`: `$NAME` and `${NAME}` stay as they are where `get` does not know them.
pub fn expand_variables<S: AsRef<str>>(text: &str, mut get: impl FnMut(&str) -> Option<S>) -> String {
    let mut expanded = String::with_capacity(text.len());
    // Knowing where the last brace closes keeps a run of `${` from being searched again and again.
    let after_last_brace = text.len() - text.rfind('}').unwrap_or(0);
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let (name, length) = variable_name(after, after.len() > after_last_brace);
        match (length > 0).then(|| get(name)).flatten() {
            Some(value) => expanded.push_str(value.as_ref()),
            None => expanded.extend(["$", &after[..length]]),
        }
        rest = &after[length..];
    }
    expanded + rest
}

/// The name at the start of `text`, and its length with any braces.
fn variable_name(text: &str, may_close: bool) -> (&str, usize) {
    if may_close && let Some((name, _)) = text.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
        return (name, name.len() + 2);
    }
    let length = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    (&text[..length], length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_paths_apart() {
        for (path, folder, name, extension, normal) in [
            ("", "", "", "", "."),
            ("/", "/", "", "", "/"),
            ("//a", "//", "a", "", "//a"),
            ("///a//b/", "///a//b", "", "", "/a/b"),
            ("/../a.d/.b", "/../a.d", ".b", "", "/a.d/.b"),
            ("../a/../../b.tar.gz", "../a/../..", "b.tar.gz", ".gz", "../../b.tar.gz"),
            ("./..a.", ".", "..a.", ".", "..a."),
        ] {
            assert_eq!((dirname(path), basename(path)), (folder, name), "{path}");
            assert_eq!((split_extension(path).1, normalize(path).as_str()), (extension, normal), "{path}");
        }
    }

    #[test]
    fn joins_and_relates_paths() {
        assert_eq!(
            [join("a", "b"), join("a/", ""), join("a", "/b"), join("", "b")],
            ["a/b", "a/", "/b", "b"]
        );
        assert_eq!(
            [relative("/a/b", "/a/c/d"), relative("/a", "/a/"), relative("/a", "/")],
            ["../../b", ".", "a"]
        );
    }

    #[test]
    fn expands_known_variables() {
        let expand = |text| expand_variables(text, |name| (name == "A").then_some("$B"));
        assert_eq!(expand("$A/${A}x $Ax ${B} $ $$A ${} ${A"), "$B/$Bx $Ax ${B} $ $$B ${} ${A");
    }
}

//! What a task asks `pip` for, as far as that can be told without it.

use crate::host::fetched::project_name;
use crate::packages::debian;

/// The options that do not change whether a requirement counts as met, with a value and without.
const SOURCE_OPTIONS: [&str; 17] = [
    "--cache-dir",
    "--cert",
    "--client-cert",
    "--default-timeout",
    "--extra-index-url",
    "--find-links",
    "--hash",
    "--index-url",
    "--no-binary",
    "--only-binary",
    "--proxy",
    "--retries",
    "--root-user-action",
    "--timeout",
    "--trusted-host",
    "-f",
    "-i",
];
const PLAIN_OPTIONS: [&str; 18] = [
    "--break-system-packages",
    "--disable-pip-version-check",
    "--no-build-isolation",
    "--no-cache-dir",
    "--no-compile",
    "--no-deps",
    "--no-index",
    "--no-input",
    "--no-warn-script-location",
    "--pre",
    "--prefer-binary",
    "--quiet",
    "--require-hashes",
    "--upgrade",
    "--user",
    "--verbose",
    "-U",
    "-q",
];

/// A project from an index, with any versions, extras and markers.
#[derive(Debug, PartialEq)]
pub struct Requirement {
    pub project: String,
    pub text: String,
}

impl Requirement {
    /// `None` for a path or a URL.
    pub fn parse(text: &str) -> Option<Requirement> {
        let text = text.trim();
        let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter));
        let (name, rest) = text.split_at(end.unwrap_or(text.len()));
        let is_file = [".whl", ".zip", ".gz", ".tgz", ".bz2"].iter().any(|ending| name.ends_with(ending));
        let is_plain = name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && !rest.contains(['/', '@', '\n']);
        (is_plain && !is_file).then(|| Requirement { project: project_name(name), text: text.to_owned() })
    }
}

/// A list that was written as one text is split at each comma, which also parts versions and extras.
pub fn rejoin(names: &[String]) -> Vec<String> {
    let mut whole: Vec<String> = Vec::new();
    for name in names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
        let continues = |last: &&mut String| {
            name.starts_with(['<', '>', '=', '!', '~'])
                || last.matches('[').count() > last.matches(']').count()
        };
        match whole.last_mut().filter(continues) {
            Some(last) => *last += &format!(",{name}"),
            None => whole.push(name.to_owned()),
        }
    }
    whole
}

/// Whether `words` are all options that leave the judgement of what is installed alone.
pub fn are_plain(words: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let is_plain = match word.as_ref().split_once('=') {
            Some((option, _)) => SOURCE_OPTIONS.contains(&option),
            None => {
                PLAIN_OPTIONS.contains(&word.as_ref())
                    || (SOURCE_OPTIONS.contains(&word.as_ref()) && words.next().is_some())
            }
        };
        if !is_plain {
            return false;
        }
    }
    true
}

/// Those of plain `options` that `pip index` takes.
pub fn index_options(options: &[String]) -> Vec<&str> {
    let (mut kept, mut words) = (Vec::new(), options.iter().map(String::as_str));
    while let Some(word) = words.next() {
        let option = word.split('=').next().unwrap_or(word);
        let value = SOURCE_OPTIONS.contains(&word).then(|| words.next()).flatten();
        let names_source =
            SOURCE_OPTIONS.contains(&option) && !matches!(option, "--hash" | "--root-user-action");
        if names_source || matches!(option, "--no-index" | "--pre") {
            kept.extend([word].into_iter().chain(value));
        }
    }
    kept
}

/// From what `pip index versions` prints, which lists the newest first.
pub fn newer_release<'a>(listing: &'a str, installed: &str) -> Option<&'a str> {
    let mut releases =
        listing.lines().find_map(|line| line.strip_prefix("Available versions: "))?.split(", ");
    let newest = releases.next()?;
    (releases.any(|release| release == installed) || debian::compare(newest, installed).is_gt())
        .then_some(newest)
}

/// The lines of a requirements file. `None` stands for one that only `pip` understands.
pub fn in_file(text: &str) -> Vec<Option<Requirement>> {
    let text =
        text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", " ").replace('\t', " ");
    let line = |line: &str| {
        let line = format!(" {line}");
        let line = line.split(" #").next().unwrap_or_default();
        let (requirement, options) = line.split_at(line.find(" -").unwrap_or(line.len()));
        match are_plain(options.split_whitespace()) {
            true => (!requirement.trim().is_empty()).then(|| Requirement::parse(requirement)),
            false => Some(None),
        }
    };
    text.lines().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists() {
        let names = ["a>1", "<2", " b[x", "y]", "c"].map(String::from);
        assert_eq!(super::rejoin(&names), ["a>1,<2", "b[x,y]", "c"]);
    }

    #[test]
    fn files() {
        for (text, expected) in [
            ("\u{feff}# Note\r\n\r\nDemo_One>=1 # why\r\n-i http://index\r\n", "demo-one"),
            ("a==1 \\\n  --hash=sha256:00\nb; python_version < '3'", "a b"),
            ("-r more.txt\n-e .\n./here\na @ http://x\nb.whl\ngit+ssh://x", "? ? ? ? ? ?"),
        ] {
            let lines =
                super::in_file(text).into_iter().map(|line| line.map_or("?".into(), |line| line.project));
            assert_eq!(lines.collect::<Vec<_>>().join(" "), expected);
        }
    }
}

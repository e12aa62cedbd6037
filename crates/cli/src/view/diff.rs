//! Unified diffs.

use std::time::Duration;

use aplomb_protocol::{Diff, DiffSide};
use similar::{ChangeTag, TextDiff};

use super::Tone;

/// Past this, a diff is still right but may be longer than it need be.
const TIME_LIMIT: Duration = Duration::from_millis(200);

pub type Lines = Vec<(Tone, String)>;

/// The hunks between two texts, without the lines that name the files.
pub fn hunks(before: &str, after: &str) -> Lines {
    // Only a line feed ends a line, so that a carriage return shows as the difference that it is.
    let [before, after] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(TIME_LIMIT).diff_slices(&before, &after);
    let mut lines = Lines::new();
    for hunk in diff.unified_diff().iter_hunks() {
        lines.push((Tone::Aside, hunk.header().to_string()));
        for change in hunk.iter_changes() {
            let tone = match change.tag() {
                ChangeTag::Equal => Tone::Plain,
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Insert => Tone::Good,
            };
            let ended = change.value().strip_suffix('\n');
            lines.push((tone, format!("{}{}", change.tag(), ended.unwrap_or(change.value()))));
            lines.extend(ended.is_none().then(|| (Tone::Plain, "\\ No newline at end of file".into())));
        }
    }
    lines
}

/// The hunks of a file, or why there are none to show.
pub fn of_file(diff: &Diff) -> Result<Lines, String> {
    match (&diff.before, &diff.after) {
        (DiffSide::Text(before), DiffSide::Text(after)) => Ok(hunks(before, after)),
        (DiffSide::Secret, _) | (_, DiffSide::Secret) => Err("the file holds a secret".into()),
        (DiffSide::Binary, _) | (_, DiffSide::Binary) => Err("the file is binary".into()),
        _ => Err(format!("the file is larger than {} bytes", DiffSide::MAX_BYTES)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn hunks_are_those_of_a_unified_diff() {
        for (before, after, expected) in [
            ("a\n", "a\n", ""),
            ("", "x", "@@ -0,0 +1 @@|+x|\\ No newline at end of file"),
            ("a\nb\nc", "a\nB\nc\n", "@@ -1,3 +1,3 @@| a|-b|-c|\\ No newline at end of file|+B|+c"),
            ("a\r\n", "a\n", "@@ -1 +1 @@|-a\r|+a"),
            ("1\n2\n3\n4\n5\n", "1\n2\n3\n4\n", "@@ -2,4 +2,3 @@| 2| 3| 4|-5"),
        ] {
            let lines: Vec<String> = super::hunks(before, after).into_iter().map(|(_, line)| line).collect();
            assert_eq!(lines.join("|"), expected);
        }
    }
}

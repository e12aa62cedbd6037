use std::ops::Range;

use aplomb_protocol::{Outcome, Payload};
use aplomb_pytext::{Flags, Regex};

use crate::change::Effect;
use crate::files::{Document, EditArgs, Passage, backup_of};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Replace;

params! {
    pub struct Args {
        /// A Python regular expression, searched for in the whole text. `^` and `$` match at every line.
        regexp: String,
        /// What every match becomes. `\1` and `\g<name>` stand for its groups.
        replace: String = "",
        /// Edit only what follows the first match of this regular expression, in which `.` matches newlines.
        after: Option<String>,
        /// Edit only what precedes a match of this regular expression: the next one with `after`, else the last.
        before: Option<String>,
    }
    .. edit: EditArgs
}

impl Module for Replace {
    const NAME: &'static str = "replace";
    const SUMMARY: &'static str = "Replaces every match of a regular expression in a text file.";
    const PART: Part = Part::PASSAGE;

    type Args = Args;
    type State = Document;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Document> {
        Document::observe(&args.edit, host)
    }

    fn plan(args: &Args, document: &Document) -> Result<Plan> {
        document.require("Path", &args.edit)?;
        let bounds = args.bounds();
        let mut is_bounded = true;
        let texts = [Some(&args.regexp), Some(&args.replace), bounds.as_ref()];
        let edit = document.edit_lines(texts, |text| {
            let section = section(bounds.as_deref(), text)?;
            is_bounded = section.is_some();
            section.map_or(Ok(None), |section| replace(args, text, section))
        })?;
        match bounds {
            Some(bounds) if !is_bounded => Ok(Plan::saying(format!(
                "Pattern for before/after params did not match the given file: {bounds}"
            ))),
            _ => document.plan(&args.edit, edit),
        }
    }

    fn claim(args: &Args, document: &Document, claims: &mut Claims) {
        let mut tag = args.regexp.clone();
        for (word, bound) in [("after", &args.after), ("before", &args.before)] {
            tag.extend(bound.iter().map(|bound| format!(" {word} {bound}")));
        }
        document.claim(&args.edit, &tag, Passage::Pattern(&args.replace), claims);
    }

    fn report(_: &Args, _: &Document, effects: &[Effect], _: &mut Host, outcome: &mut Outcome) -> Result<()> {
        outcome.fields.insert("rc".to_owned(), 0.into());
        outcome.fields.extend(backup_of(effects).map(|backup| ("backup_file".to_owned(), backup.into())));
        Ok(())
    }
}

impl Args {
    /// One pattern for `after`, the text to edit and `before`. Ansible's `msg` shows it in this form.
    fn bounds(&self) -> Option<String> {
        let [after, before] =
            [&self.after, &self.before].map(|pattern| pattern.as_deref().unwrap_or_default());
        let shortest = if after.is_empty() || before.is_empty() { "" } else { "?" };
        (!after.is_empty() || !before.is_empty())
            .then(|| format!("{after}(?P<subsection>.*{shortest}){before}"))
    }
}

fn section(bounds: Option<&str>, text: &str) -> Result<Option<Range<usize>>> {
    let Some(bounds) = bounds else { return Ok(Some(0..text.len())) };
    let regex = Regex::cached(bounds, Flags::DOT_ALL)?;
    let Some(found) = regex.search(text)? else { return Ok(None) };
    let section = regex.group_index("subsection").and_then(|group| found.group_span(group));
    section
        .map(Some)
        .ok_or_else(|| Failure::new("alternatives in after and before need brackets, as in (?:a|b)"))
}

fn replace(args: &Args, text: &str, section: Range<usize>) -> Result<Option<(String, String)>> {
    let old = &text[section.clone()];
    let replaced = Regex::cached(&args.regexp, Flags::MULTILINE)?.sub(&args.replace, old, 0);
    let (new, count) =
        replaced.map_err(|error| Failure::new(format!("Unable to process replace due to error: {error}")))?;
    let whole = || [&text[..section.start], &new, &text[section.end..]].concat();
    Ok((new != old).then(|| (whole(), format!("{count} replacements made"))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::testing::edit;

    #[test]
    fn plans() {
        let cases = [
            ("a1\na2\n", r"regexp=^a(\d)$ replace=\1b", "1b\n2b\n", "2 replacements made"),
            ("a\n", "regexp=a replace=a", "a\n", ""),
            ("x[x[x", r"regexp=x after=\[", "x[[", "2 replacements made"),
            ("x[x[x", r"regexp=x before=\[", "[[x", "2 replacements made"),
            ("x[x]x]", r"regexp=x after=\[ before=]", "x[]x]", "1 replacements made"),
            (
                "ax",
                "regexp=x after=a|b",
                "ax",
                "alternatives in after and before need brackets, as in (?:a|b)",
            ),
            // The first as Ansible 2.22 matches, the second as 2.19 does.
            ("a\r\nb\r\n", "regexp=a$ replace=n", "n\r\nb\r\n", "1 replacements made"),
            ("a\r\nb\r\n", r"regexp=\r$", "a\nb\n", "2 replacements made"),
        ];
        for (text, args, expected, message) in cases {
            assert_eq!(edit::<Replace>(text, args), (expected.into(), message.into()), "{text:?} {args}");
        }
    }
}

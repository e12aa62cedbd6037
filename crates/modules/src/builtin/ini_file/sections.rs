//! Editing the text of an INI file.

use std::ops::Range;

use indexmap::IndexSet;

use super::{Args, Condition};
use crate::files::{Presence, join_lines};

const UNCHANGED: &str = "OK";
const CHANGED: &str = "option changed";
const BLANKS: [char; 2] = [' ', '\t'];

/// A line that names an option.
struct Mention<'a> {
    is_active: bool,
    /// `None` without an equals sign.
    value: Option<&'a str>,
}

impl Mention<'_> {
    fn of<'a>(option: &str, line: &'a str) -> Option<Mention<'a>> {
        let line = line.trim_start_matches(BLANKS);
        let uncommented = line.strip_prefix(['#', ';']).filter(|_| !line.starts_with(option));
        let rest = uncommented.unwrap_or(line).trim_start_matches(BLANKS).strip_prefix(option)?;
        let value =
            rest.trim_start_matches(BLANKS).strip_prefix('=').map(|value| value.trim_start_matches(BLANKS));
        let is_active = uncommented.is_none();
        (value.is_some() || is_active && rest.trim().is_empty()).then_some(Mention { is_active, value })
    }

    fn active_value<'a>(option: &str, line: &'a str) -> Option<&'a str> {
        Mention::of(option, line).filter(|found| found.is_active).map(|found| found.value.unwrap_or_default())
    }
}

/// The new text, if there is one, and what `msg` says.
pub fn edit(args: &Args, text: &str) -> (Option<String>, &'static str) {
    // Ansible starts a new file with an empty line.
    let mut lines: Vec<String> =
        if text.is_empty() { "\n" } else { text }.lines().map(str::to_owned).collect();
    let message = match (find_section(args, &lines), args.state, args.option()) {
        (None, Presence::Absent, _) | (Some(_), Presence::Present, "") => UNCHANGED,
        (None, Presence::Present, option) => {
            lines.extend(new_section(args));
            if option.is_empty() { "only section added" } else { "section and option added" }
        }
        (Some(range), Presence::Absent, "") if range.is_empty() || text.is_empty() => UNCHANGED,
        (Some(range), Presence::Absent, "") => {
            lines.drain(range);
            "section removed"
        }
        (Some(range), state, _) => {
            let mut section = lines[range.clone()].to_vec();
            let message = if state == Presence::Present {
                ensure(args, &mut section)
            } else {
                remove(args, &mut section)
            };
            lines.splice(range, section);
            message
        }
    };
    let lacks_line_end = !text.is_empty() && !text.ends_with('\n');
    ((message != UNCHANGED || lacks_line_end).then(|| join_lines(lines)), message)
}

/// With its heading.
fn find_section(args: &Args, lines: &[String]) -> Option<Range<usize>> {
    let starts = (0..lines.len()).filter(|at| lines[*at].starts_with('['));
    let bounds: Vec<usize> = starts.chain([lines.len()]).collect();
    let name = args.section().trim();
    if name.is_empty() {
        return Some(0..bounds[0]);
    }
    let is_named = |heading: &str| {
        heading[1..].trim_start().strip_prefix(name).is_some_and(|rest| rest.trim_start().starts_with(']'))
    };
    bounds.windows(2).map(|pair| pair[0]..pair[1]).find(|range| {
        is_named(&lines[range.start])
            && args.conditions().iter().all(|condition| holds(condition, &lines[range.clone()]))
    })
}

fn holds(condition: &Condition, section: &[String]) -> bool {
    let values = condition.values();
    let mut found = section.iter().filter_map(|line| Mention::active_value(&condition.option, line));
    found.any(|value| values.is_empty() || values.contains(&value))
}

fn assignment(args: &Args, option: &str, value: &str) -> String {
    format!("{option}{}{value}", if args.no_extra_spaces { "=" } else { " = " })
}

fn new_section(args: &Args) -> Vec<String> {
    let mut lines = vec![format!("[{}]", args.section())];
    let mut add = |option: &str, values: Vec<&str>| {
        lines.extend((values.is_empty() && args.allow_no_value).then(|| option.to_owned()));
        lines.extend(values.into_iter().map(|value| assignment(args, option, value)));
    };
    let mut own = IndexSet::<&str>::from_iter(args.values());
    for condition in args.conditions() {
        if condition.option != args.option() {
            add(&condition.option, condition.values());
        } else if !args.exclusive {
            own.extend(condition.values());
        }
    }
    if !args.option().is_empty() {
        add(args.option(), own.into_iter().collect());
    }
    lines
}

fn remove(args: &Args, section: &mut Vec<String>) -> &'static str {
    let (values, count) = (IndexSet::<&str>::from_iter(args.values()), section.len());
    let goes = |value: &str| args.exclusive || values.contains(value);
    section.retain(|line| !Mention::active_value(args.option(), line).is_some_and(goes));
    if section.len() == count { UNCHANGED } else { CHANGED }
}

fn ensure(args: &Args, section: &mut Vec<String>) -> &'static str {
    let (option, values) = (args.option(), args.values());
    let mut unplaced: std::collections::HashSet<&str> = values.iter().copied().collect();
    let mut lacks_name = values.is_empty();
    let (old, mut others) = (section.clone(), Vec::new());
    // First the lines that have a wanted value, which keep their places.
    for (at, line) in old.iter().enumerate() {
        let Some(found) =
            Mention::of(option, line).filter(|found| found.is_active || args.modify_inactive_option)
        else {
            continue;
        };
        let value = found.value.unwrap_or_default();
        if std::mem::take(&mut lacks_name) {
            section[at] = option.to_owned();
        } else if !unplaced.remove(value) {
            others.push(at);
        } else if value.is_empty() && args.allow_no_value {
            section[at] = option.to_owned();
        } else if !(args.ignore_spaces && found.is_active && found.value.is_some()) {
            section[at] = assignment(args, option, value);
        }
    }
    let mut new =
        values.iter().filter(|value| unplaced.contains(*value)).map(|value| assignment(args, option, value));
    if args.exclusive && !args.allow_no_value {
        let mut kept: Vec<Option<String>> = section.drain(..).map(Some).collect();
        others.into_iter().for_each(|at| kept[at] = new.next());
        section.extend(kept.into_iter().flatten());
    }
    let added: Vec<String> = new.chain(lacks_name.then(|| option.to_owned())).collect();
    if added.is_empty() {
        return if *section == old { UNCHANGED } else { CHANGED };
    }
    let has_content = |line: &String| line.trim_start().starts_with(|letter| !"#;".contains(letter));
    let place = section.iter().rposition(has_content).map_or(0, |last| last + 1);
    section.splice(place..place, added);
    "option added"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::arguments;

    /// `tests/cases/ini-edits` has the edits that are the same as Ansible's.
    #[test]
    fn removing_the_top_keeps_the_first_heading() {
        let cases = [("a = 1\n[s]\nb = 2\n", Some("[s]\nb = 2\n")), ("[s]\nb = 2\n", None), ("", None)];
        for (text, expected) in cases {
            assert_eq!(edit(&arguments("path=/f state=absent"), text).0.as_deref(), expected, "{text:?}");
        }
    }
}

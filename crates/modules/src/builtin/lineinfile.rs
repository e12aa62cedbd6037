use aplomb_protocol::{Outcome, Payload, fields};
use aplomb_pytext::{Flags, Regex};

use crate::change::Effect;
use crate::files::{Document, EditArgs, Passage, Presence, backup_of};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct LineInFile;

params! {
    pub struct Args {
        /// The line to have, or with `state: absent` the exact line to remove.
        line ["value"]: Option<String>,
        /// Whether the line should be there.
        state: Presence = "present",
        /// A Python regular expression. The last line that it matches is replaced; with `state: absent`,
        /// all are removed. It should also match `line`, or the task may change the file every time.
        regexp ["regex"]: Option<String>,
        /// Like `regexp`, with plain text to find anywhere in a line.
        search_string: Option<String>,
        /// Fill in `\1` and `\g<name>` in `line` from the match of `regexp`, and add nothing if there is none.
        backrefs: Option<bool>,
        /// Where a new line goes: after the last line that this regular expression matches, or at `EOF`.
        /// Without a match it goes at the end.
        insertafter: Option<String>,
        /// Where a new line goes: before the last line that this regular expression matches, or at `BOF`.
        insertbefore: Option<String>,
        /// Take the first line that matches, not the last.
        firstmatch: bool = "false",
        /// Create the file and its folders if they are missing.
        create: bool = "false",
    }
    .. edit: EditArgs
}

impl Module for LineInFile {
    const NAME: &'static str = "lineinfile";
    const SUMMARY: &'static str = "Adds, replaces or removes a line of a text file.";
    const PART: Part = Part::PASSAGE;

    type Args = Args;
    type State = Document;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Document> {
        Document::observe(&args.edit, host)
    }

    fn plan(args: &Args, document: &Document) -> Result<Plan> {
        args.check()?;
        let texts = [&args.line, &args.regexp, &args.search_string, &args.insertafter, &args.insertbefore];
        let texts = texts.map(Option::as_ref);
        let mut plan = match args.state {
            Presence::Present => {
                if !args.create {
                    document.require("Destination", &args.edit)?;
                }
                document.plan(&args.edit, document.edit_lines(texts, |text| ensure(args, text))?)?
            }
            Presence::Absent if !document.exists() => return Ok(Plan::saying("file not present")),
            Presence::Absent => {
                let edit = document.edit_lines(texts, |text| remove(args, text))?;
                let found = edit.as_ref().map_or(0, |(_, found)| *found);
                let edit = edit.map(|(text, _)| (text, format!("{found} line(s) removed")));
                let mut plan = document.plan(&args.edit, edit)?;
                plan.fields.insert("found".to_owned(), found.into());
                plan
            }
        };
        if args.regexp.as_ref().or(args.search_string.as_ref()).is_some_and(String::is_empty) {
            plan.warnings.push("An empty regexp or search_string matches every line of the file.".to_owned());
        }
        Ok(plan)
    }

    fn claim(args: &Args, document: &Document, claims: &mut Claims) {
        let line = args.line.as_deref().unwrap_or_default();
        let passage = match args.state {
            Presence::Absent => Passage::Absent,
            Presence::Present if args.backrefs == Some(true) => Passage::Pattern(line),
            Presence::Present => Passage::Lines(line),
        };
        let tag = args.regexp.as_deref().or(args.search_string.as_deref()).unwrap_or(line);
        document.claim(&args.edit, tag, passage, claims);
    }

    fn report(
        args: &Args,
        document: &Document,
        effects: &[Effect],
        _: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        document.complete_message(effects, &mut outcome.fields);
        if document.exists() || args.state == Presence::Present {
            outcome.fields.extend(fields! { "backup" => backup_of(effects).unwrap_or("".as_ref()) });
        }
        Ok(())
    }
}

impl Args {
    fn check(&self) -> Result<()> {
        Failure::if_both(("insertbefore", &self.insertbefore), ("insertafter", &self.insertafter))?;
        Failure::if_both(("regexp", &self.regexp), ("search_string", &self.search_string))?;
        Failure::if_both(("backrefs", &self.backrefs), ("search_string", &self.search_string))?;
        let problem = match self.state {
            Presence::Present if self.backrefs == Some(true) && self.regexp.is_none() => {
                "regexp is required with backrefs=true"
            }
            Presence::Present if self.line.is_none() => "line is required with state=present",
            Presence::Absent
                if self.line.is_none() && self.regexp.is_none() && self.search_string.is_none() =>
            {
                "one of line, search_string, or regexp is required with state=absent"
            }
            _ => return Ok(()),
        };
        Err(Failure::new(problem))
    }

    fn selector(&self) -> Result<Option<Selector<'_>>> {
        let pattern = self.regexp.as_deref().map(Selector::pattern).transpose()?;
        Ok(pattern.or(self.search_string.as_deref().map(Selector::Part)))
    }

    /// The regular expression of `insertafter` or `insertbefore`, and how far past its line the new one goes.
    fn anchor(&self) -> Result<Option<(Selector<'_>, usize)>> {
        Ok(match (self.insertafter.as_deref(), self.insertbefore.as_deref()) {
            (Some("BOF" | "EOF" | ""), _) | (_, Some("BOF" | "")) | (None, None) => None,
            (Some(pattern), _) => Some((Selector::pattern(pattern)?, 1)),
            (_, Some(pattern)) => Some((Selector::pattern(pattern)?, 0)),
        })
    }
}

enum Selector<'a> {
    Pattern(Regex),
    Part(&'a str),
    Whole(&'a str),
}

impl Selector<'_> {
    fn pattern(pattern: &str) -> Result<Selector<'static>> {
        Ok(Selector::Pattern(Regex::cached(pattern, Flags::NONE)?))
    }

    /// `line` has its ending.
    fn selects(&self, line: &str) -> Result<bool> {
        Ok(match self {
            Selector::Pattern(regex) => regex.is_match(line)?,
            Selector::Part(part) => line.contains(part),
            Selector::Whole(whole) => line.trim_end_matches(['\r', '\n']) == *whole,
        })
    }

    fn find(&self, lines: &[&str], first: bool) -> Result<Option<usize>> {
        for step in 0..lines.len() {
            let index = if first { step } else { lines.len() - 1 - step };
            if self.selects(lines[index])? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

fn ensure(args: &Args, text: &str) -> Result<Option<(String, &'static str)>> {
    let line = args.line.as_deref().unwrap_or_default();
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let (selector, anchor) = (args.selector()?, args.anchor()?);
    if let Some(selector) = &selector
        && let Some(index) = selector.find(&lines, args.firstmatch)?
    {
        return Ok(match selector {
            Selector::Pattern(regex) if args.backrefs == Some(true) => {
                let filled = regex.search(lines[index])?.map(|found| found.expand(line)).transpose()?;
                replace(&lines, index, &filled.unwrap_or_default())
            }
            _ => replace(&lines, index, line),
        });
    }
    let anchored = match &anchor {
        Some((selector, offset)) => {
            selector.find(&lines, args.firstmatch)?.map(|index| (index, index + offset))
        }
        None => None,
    };
    // With `firstmatch`, a copy of the line further down than its place does not count.
    let searched = anchored.filter(|_| args.firstmatch).map_or(lines.len(), |(index, _)| index + 1);
    if let Some(index) = Selector::Whole(line).find(&lines[..searched], false)? {
        return Ok(replace(&lines, index, line));
    }
    let place = match anchored {
        _ if args.backrefs == Some(true) => return Ok(None),
        _ if [&args.insertafter, &args.insertbefore].iter().any(|place| place.as_deref() == Some("BOF")) => 0,
        Some((_, place)) if place < lines.len() && Selector::Whole(line).selects(lines[place])? => {
            return Ok(None);
        }
        Some((_, place)) => place,
        None => lines.len(),
    };
    let mut edited = lines[..place].concat();
    if !edited.is_empty() && !edited.ends_with(['\n', '\r']) {
        edited.push('\n');
    }
    edited.extend([line, "\n"].iter().chain(&lines[place..]).copied());
    Ok(Some((edited, "line added")))
}

fn replace(lines: &[&str], index: usize, line: &str) -> Option<(String, &'static str)> {
    let line = format!("{}\n", line.strip_suffix('\n').unwrap_or(line));
    (lines[index] != line)
        .then(|| ([lines[..index].concat(), line, lines[index + 1..].concat()].concat(), "line replaced"))
}

/// The text without the selected lines, and their number.
fn remove(args: &Args, text: &str) -> Result<Option<(String, usize)>> {
    let selector = args.selector()?.unwrap_or(Selector::Whole(args.line.as_deref().unwrap_or_default()));
    let (mut kept, mut found) = (String::new(), 0);
    for line in text.split_inclusive('\n') {
        if selector.selects(line)? { found += 1 } else { kept.push_str(line) }
    }
    Ok((found > 0).then_some((kept, found)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::testing::{Scratch, edit};

    #[test]
    fn plans() {
        let cases = [
            ("", "line=n", "n\n", "line added"),
            ("a", "line=n", "a\nn\n", "line added"),
            ("n\na\n", "line=n insertafter=a", "n\na\n", ""),
            ("a\nn", "line=n", "a\nn\n", "line replaced"),
            ("k=1\nk=2\n", "line=k=9 regexp=^k=", "k=1\nk=9\n", "line replaced"),
            ("k=1\nk=2\n", "line=k=9 search_string=k firstmatch=yes", "k=9\nk=2\n", "line replaced"),
            ("k=1\n", r"line=\1=2 regexp=^(k) backrefs=yes", "k=2\n", "line replaced"),
            ("a\n", r"line=\1=2 regexp=^(k) backrefs=yes", "a\n", ""),
            ("a\nb\na\n", "line=n insertbefore=a", "a\nb\nn\na\n", "line added"),
            ("a\nb\nn\n", "line=n insertafter=a firstmatch=yes", "a\nn\nb\nn\n", "line added"),
            ("a\nn\n", "line=n insertafter=a firstmatch=yes", "a\nn\n", ""),
            ("a\n", "line=n insertafter=BOF", "n\na\n", "line added"),
            ("a\nb\n", "line=n insertbefore=", "a\nb\nn\n", "line added"),
            ("a\nab\na", "line=a state=absent", "ab\n", "2 line(s) removed"),
            ("a\n", "regexp=a", "a\n", "line is required with state=present"),
            // Ansible joins the two into one line.
            ("a", "line=n insertafter=a", "a\nn\n", "line added"),
            // Ansible 2.22 turns the whole file to LF.
            ("a\r\nb\r\n", "line=n regexp=^a$", "n\r\nb\r\n", "line replaced"),
            ("a\r\nb\r\n", "line=a", "a\r\nb\r\n", ""),
            ("a\r\nb\n", "line=n", "a\r\nb\nn\n", "line added"),
        ];
        for (text, args, expected, message) in cases {
            assert_eq!(edit::<LineInFile>(text, args), (expected.into(), message.into()), "{text:?} {args}");
        }
    }

    #[test]
    fn bytes_that_are_not_utf_8_stay() {
        let scratch = Scratch::after(r"printf 'caf\351=1\n\377\n' > file");
        assert!(scratch.run("lineinfile", r"path=@/file regexp=^(caf.)= line=\1=2 backrefs=yes").changed);
        assert_eq!(scratch.listing(), r"file=caf\xe9=2\n\xff\n");
    }
}

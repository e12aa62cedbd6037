use aplomb_protocol::{Outcome, Payload};
use aplomb_pytext::{Flags, Regex};

use crate::change::Effect;
use crate::files::{Document, EditArgs, Passage, Presence, backup_of};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct BlockInFile;

params! {
    pub struct Args {
        /// The lines between the markers. If it is empty, the block is removed.
        block ["content"]: String = "",
        /// Whether the block should be there.
        state: Presence = "present",
        /// The line before and after the block, with `{mark}` for the part that differs. Two blocks in one
        /// file need different markers.
        marker: String = "# {mark} ANSIBLE MANAGED BLOCK",
        /// What `{mark}` becomes in the first marker.
        marker_begin: String = "BEGIN",
        /// What `{mark}` becomes in the second marker.
        marker_end: String = "END",
        /// Where a new block goes: after the last line that this regular expression matches, or at `EOF`.
        /// With `(?m)` it is searched for in the whole text, and the first match counts.
        insertafter: Option<String>,
        /// Like `insertafter`, before the match or at `BOF`.
        insertbefore: Option<String>,
        /// Have an empty line before the block, unless it starts the file.
        prepend_newline: bool = "false",
        /// Have an empty line after the block, unless it ends the file.
        append_newline: bool = "false",
        /// Create the file and its folders if they are missing.
        create: bool = "false",
    }
    .. edit: EditArgs
}

impl Module for BlockInFile {
    const NAME: &'static str = "blockinfile";
    const SUMMARY: &'static str = "Keeps a block of lines between two marker lines of a text file.";
    const PART: Part = Part::PASSAGE;

    type Args = Args;
    type State = Document;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Document> {
        Document::observe(&args.edit, host)
    }

    fn plan(args: &Args, document: &Document) -> Result<Plan> {
        Failure::if_both(("insertbefore", &args.insertbefore), ("insertafter", &args.insertafter))?;
        if !args.create {
            document.require("Path", &args.edit)?;
        }
        if !document.exists() && args.state == Presence::Absent {
            return Ok(Plan::saying(format!("File {} not present", args.edit.path.display())));
        }
        let text = edit(args, &document.text)?;
        let message = match document.exists() {
            false => Some("File created"),
            true if text == document.text => None,
            true if args.has_block() => Some("Block inserted"),
            true => Some("Block removed"),
        };
        document.plan(&args.edit, message.map(|message| (text, message)))
    }

    fn claim(args: &Args, document: &Document, claims: &mut Claims) {
        let ([begin, _], text) = (args.markers(), args.marked_block());
        let passage = if args.has_block() { Passage::Lines(&text) } else { Passage::Absent };
        document.claim(&args.edit, begin.trim_end(), passage, claims);
    }

    fn report(
        _: &Args,
        document: &Document,
        effects: &[Effect],
        _: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        document.complete_message(effects, &mut outcome.fields);
        outcome.fields.extend(backup_of(effects).map(|backup| ("backup_file".to_owned(), backup.into())));
        Ok(())
    }
}

impl Args {
    /// With their line endings.
    fn markers(&self) -> [String; 2] {
        [&self.marker_begin, &self.marker_end].map(|mark| self.marker.replace("{mark}", mark) + "\n")
    }

    fn marked_block(&self) -> String {
        let [begin, end] = self.markers();
        [&begin, self.block.strip_suffix('\n').unwrap_or(&self.block), "\n", &end].concat()
    }

    fn has_block(&self) -> bool {
        self.state == Presence::Present && !self.block.is_empty()
    }
}

fn edit(args: &Args, text: &str) -> Result<String> {
    let [begin, end] = args.markers();
    let lines = lines_of(text);
    let last = |marker: &str| lines.iter().rposition(|line| *line == marker);
    let (start, resume) = match (last(&begin), last(&end)) {
        (Some(one), Some(other)) => (one.min(other), one.max(other) + 1),
        _ => place(args, text, &lines).map(|place| (place, place))?,
    };
    let (before, after) = (&lines[..start], &lines[resume..]);
    let is_filled = |line: &&str| *line != "\n";
    let is_present = args.state == Presence::Present;

    let mut edited = before.concat();
    if !edited.is_empty() && !edited.ends_with('\n') {
        edited.push('\n');
    }
    if is_present && args.prepend_newline && before.last().is_some_and(is_filled) {
        edited.push('\n');
    }
    if args.has_block() {
        edited.push_str(&args.marked_block());
    }
    if is_present && args.append_newline && after.first().is_some_and(is_filled) {
        edited.push('\n');
    }
    edited.extend(after.iter().copied());
    Ok(edited)
}

/// With their endings, of which a lone CR is one.
fn lines_of(mut text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let past = |end: usize| end + 1 + usize::from(text[end..].starts_with("\r\n"));
        let (line, rest) = text.split_at(text.find(['\r', '\n']).map_or(text.len(), past));
        lines.push(line);
        text = rest;
    }
    lines
}

/// The number of lines before a new block.
fn place(args: &Args, text: &str, lines: &[&str]) -> Result<usize> {
    let (pattern, is_after) = match (args.insertafter.as_deref(), args.insertbefore.as_deref()) {
        (Some("EOF"), _) | (None, None) => return Ok(lines.len()),
        (_, Some("BOF")) => return Ok(0),
        (Some(pattern), _) => (pattern, true),
        (_, Some(pattern)) => (pattern, false),
    };
    let regex = Regex::cached(pattern, Flags::NONE)?;
    let mut matched = None;
    if is_multiline(pattern) {
        let edge =
            regex.search(text)?.map(|found| if is_after { found.span().end } else { found.span().start });
        matched = edge.map(|edge| text[..edge].matches('\n').count());
    } else {
        for (index, line) in lines.iter().enumerate().rev() {
            if regex.is_match(line)? {
                matched = Some(index);
                break;
            }
        }
    }
    Ok(matched.map_or(lines.len(), |index| lines.len().min(index + usize::from(is_after))))
}

/// Whether the flags that start the pattern, such as `(?m)` or `(?s)(?im)`, include `m`.
fn is_multiline(pattern: &str) -> bool {
    let groups = pattern.split_inclusive(')').map_while(|group| group.strip_prefix("(?")?.strip_suffix(')'));
    groups
        .take_while(|flags| flags.bytes().all(|flag| flag.is_ascii_alphabetic()))
        .any(|flags| flags.contains('m'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::testing::edit;

    #[test]
    fn plans() {
        let cases = [
            ("a", "marker={mark} block=n", "a\nBEGIN\nn\nEND\n", "Block inserted"),
            ("BEGIN\nn\nEND\n", "marker={mark} block=n\n", "BEGIN\nn\nEND\n", ""),
            ("END\nold\nBEGIN\nb\n", "marker={mark} block=n", "BEGIN\nn\nEND\nb\n", "Block inserted"),
            ("BEGIN\nold\n", "marker={mark} block=n", "BEGIN\nold\nBEGIN\nn\nEND\n", "Block inserted"),
            ("a\nBEGIN\nold\nEND\nb\n", "marker={mark}", "a\nb\n", "Block removed"),
            ("a\nb\na\n", "marker=# block=n insertbefore=a", "a\nb\n#\nn\n#\na\n", "Block inserted"),
            ("a\nb\na\n", r"marker=# block=n insertafter=(?m)^a\nb", "a\nb\n#\nn\n#\na\n", "Block inserted"),
            ("a\rb\r\n", "marker=# block=n insertbefore=^b", "a\r\n#\nn\n#\nb\r\n", "Block inserted"),
            (
                "a\n",
                "marker=# block=n prepend_newline=yes append_newline=yes",
                "a\n\n#\nn\n#\n",
                "Block inserted",
            ),
            (
                "a\n",
                "marker=# block=n insertbefore=BOF append_newline=yes",
                "#\nn\n#\n\na\n",
                "Block inserted",
            ),
        ];
        for (text, args, expected, message) in cases {
            assert_eq!(edit::<BlockInFile>(text, args), (expected.into(), message.into()), "{text:?} {args}");
        }
    }
}

//! Rewrites a Python pattern in fancy-regex's syntax, and refuses what Python refuses.

use std::collections::HashMap;
use std::fmt::Write;

use super::{Flags, RegexError};

type Parsed<T> = Result<T, &'static str>;

/// What is known of the text that the pattern will run on.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    pub ascii: bool,
    pub dollar: Dollar,
}

impl Subject {
    pub const PLAIN: Subject = Subject { ascii: true, dollar: Dollar::LineEnd };
}

/// The cheapest assertion that, in one text, holds exactly at its end and before its final newline.
#[derive(Clone, Copy)]
pub(super) enum Dollar {
    LineEnd,
    TextEnd,
    LookAhead,
}

impl Dollar {
    pub fn within(text: &str) -> Dollar {
        match text.find('\n') {
            Some(_) if !text.ends_with('\n') => Dollar::TextEnd,
            Some(at) if at + 1 < text.len() => Dollar::LookAhead,
            _ => Dollar::LineEnd,
        }
    }

    fn syntax(self) -> &'static str {
        match self {
            Dollar::LineEnd => "(?m:$)",
            Dollar::TextEnd => r"\z",
            Dollar::LookAhead => r"(?=\n?\z)",
        }
    }
}

#[derive(Default)]
pub(super) struct Outline {
    pub groups: usize,
    pub names: HashMap<String, usize>,
    pub has_unicode_class: bool,
    pub has_dollar: bool,
}

pub(super) fn translate(pattern: &str, flags: Flags, subject: Subject) -> super::Result<(String, Outline)> {
    let (out, open, outline) = Default::default();
    let mut translator =
        Translator { rest: pattern, out, flags, subject, open, last: Last::Nothing, outline };
    if let Err(cause) = translator.read_all() {
        let position = pattern[..pattern.len() - translator.rest.len()].chars().count();
        return Err(RegexError::Pattern(format!("{cause} at position {position}")));
    }
    let prefix = if translator.flags.has(Flags::IGNORE_CASE) { "(?i)" } else { "" };
    Ok(([prefix, &translator.out].concat(), translator.outline))
}

/// What a repeat would apply to.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    Item,
    Repeat,
}

struct OpenGroup {
    outer_flags: Flags,
    index: Option<usize>,
}

/// What an escape stands for, inside a set or outside one.
enum Member {
    Character(char),
    Class(char),
}

struct Translator<'p> {
    rest: &'p str,
    out: String,
    flags: Flags,
    subject: Subject,
    open: Vec<OpenGroup>,
    last: Last,
    outline: Outline,
}

impl<'p> Translator<'p> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Parsed<&'p str> {
        let text;
        (text, self.rest) = self.rest.split_once(end).ok_or("a name or comment that is not closed")?;
        Ok(text)
    }

    fn emit(&mut self, syntax: &str, last: Last) {
        self.out.push_str(syntax);
        self.last = last;
    }

    fn read_all(&mut self) -> Parsed<()> {
        while let Some(c) = self.next() {
            let (verbose, multiline) = (self.flags.has(Flags::VERBOSE), self.flags.has(Flags::MULTILINE));
            match c {
                ' ' | '\t'..='\r' if verbose => {}
                '#' if verbose => self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest),
                '.' => self.emit(if self.flags.has(Flags::DOT_ALL) { "(?s:.)" } else { "." }, Last::Item),
                '^' => self.emit(if multiline { "(?m:^)" } else { r"\A" }, Last::Nothing),
                '$' => {
                    self.outline.has_dollar |= !multiline;
                    let dollar = if multiline { Dollar::LineEnd } else { self.subject.dollar };
                    self.emit(dollar.syntax(), Last::Nothing);
                }
                '|' => self.emit("|", Last::Nothing),
                '*' | '+' | '?' => self.repeat(c.encode_utf8(&mut [0]))?,
                '{' => self.counted_repeat()?,
                '(' => self.open_group()?,
                ')' => {
                    self.flags = self.open.pop().ok_or("a `)` without its `(`")?.outer_flags;
                    self.emit(")", Last::Item);
                }
                '[' => self.set()?,
                '\\' => self.escape()?,
                _ => self.member(Member::Character(c)),
            }
        }
        if self.open.is_empty() { Ok(()) } else { Err("a `(` without its `)`") }
    }

    fn repeat(&mut self, syntax: &str) -> Parsed<()> {
        match self.last {
            Last::Nothing => return Err("nothing to repeat"),
            Last::Repeat => return Err("a repeat of a repeat"),
            Last::Item => self.emit(syntax, Last::Repeat),
        }
        if let Some(manner) = ["?", "+"].into_iter().find(|manner| self.eat(manner)) {
            self.out.push_str(manner);
        }
        Ok(())
    }

    /// A brace that opens no `{m,n}` is an ordinary character.
    fn counted_repeat(&mut self) -> Parsed<()> {
        let length = self.rest.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b',').count();
        let (bounds, after) = self.rest.split_at(length);
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, bounds));
        if bounds.is_empty() || most.contains(',') || !after.starts_with('}') {
            self.member(Member::Character('{'));
            return Ok(());
        }
        self.rest = &after[1..];
        let count = |digits: &str| digits.parse::<u32>().map_err(|_| "a repeat count that is too large");
        let least = if least.is_empty() { 0 } else { count(least)? };
        if !most.is_empty() && count(most)? < least {
            return Err("a repeat whose minimum exceeds its maximum");
        }
        self.repeat(&format!("{{{least},{most}}}"))
    }

    fn open_group(&mut self) -> Parsed<()> {
        if !self.eat("?") {
            self.capture();
        } else if let Some(kind) = [":", "=", "!", "<=", "<!", ">"].into_iter().find(|kind| self.eat(kind)) {
            self.enter(&["(?", kind].concat(), None);
        } else if self.eat("P<") {
            let name = self.until('>')?;
            let is_word = name.chars().all(|c| c == '_' || c.is_alphanumeric());
            if !is_word || !name.starts_with(|c: char| !c.is_numeric()) {
                return Err("a group name that is not an identifier");
            }
            self.capture();
            if self.outline.names.insert(name.to_owned(), self.outline.groups).is_some() {
                return Err("a group name that is used twice");
            }
        } else if self.eat("P=") {
            let index = self.group_reference()?;
            self.backreference(index)?;
        } else if self.eat("(") {
            let index = self.group_reference()?;
            self.enter(&format!("(?({index})"), None);
        } else if self.eat("#") {
            self.until(')')?;
        } else {
            self.inline_flags()?;
        }
        Ok(())
    }

    fn enter(&mut self, syntax: &str, index: Option<usize>) {
        self.open.push(OpenGroup { outer_flags: self.flags, index });
        self.emit(syntax, Last::Nothing);
    }

    fn capture(&mut self) {
        self.outline.groups += 1;
        self.enter("(", Some(self.outline.groups));
    }

    fn group_reference(&mut self) -> Parsed<usize> {
        let name = self.until(')')?;
        self.outline.names.get(name).copied().or(name.parse().ok()).ok_or("an unknown group")
    }

    fn backreference(&mut self, index: usize) -> Parsed<()> {
        if index > self.outline.groups || self.open.iter().any(|group| group.index == Some(index)) {
            return Err("a reference to a group that is unknown or still open");
        }
        self.emit(&format!(r"(?:\{index})"), Last::Item);
        Ok(())
    }

    fn flag_letters(&mut self) -> Flags {
        let letters = [
            ("i", Flags::IGNORE_CASE),
            ("m", Flags::MULTILINE),
            ("s", Flags::DOT_ALL),
            ("x", Flags::VERBOSE),
            ("a", Flags::ASCII),
            ("u", Flags::NONE),
        ];
        let mut flags = Flags::NONE;
        while let Some((_, flag)) = letters.into_iter().find(|(letter, _)| self.eat(letter)) {
            flags = flags | flag;
        }
        flags
    }

    fn inline_flags(&mut self) -> Parsed<()> {
        let has_letters = !self.rest.starts_with(')');
        let mut flags = self.flags | self.flag_letters();
        if has_letters && self.eat(")") {
            if !self.out.is_empty() {
                return Err("flags for the whole pattern that are not at its start");
            }
        } else {
            if self.eat("-") {
                flags = flags.without(self.flag_letters());
            }
            if !self.eat(":") {
                return Err("an unknown kind of group");
            }
            self.enter(if flags.has(Flags::IGNORE_CASE) { "(?i:" } else { "(?-i:" }, None);
        }
        self.flags = flags;
        Ok(())
    }

    fn escape(&mut self) -> Parsed<()> {
        if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            match read_numbered(&mut self.rest)? {
                Numbered::Character(c) => self.member(Member::Character(c)),
                Numbered::Group(index) => self.backreference(index)?,
            }
        } else if self.eat("A") {
            self.emit(r"\A", Last::Nothing);
        } else if self.eat("Z") || self.eat("z") {
            self.emit(r"\z", Last::Nothing);
        } else if let Some(letter) = ["b", "B"].into_iter().find(|letter| self.eat(letter)) {
            let syntax = match (self.flags.has(Flags::ASCII), letter) {
                (false, _) => [r"\", letter].concat(),
                (true, "b") => format!("(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))"),
                (true, _) => format!("(?:(?<={WORD})(?={WORD})|(?<!{WORD})(?!{WORD}))"),
            };
            self.emit(&syntax, Last::Nothing);
        } else {
            let member = self.escaped_member()?;
            self.member(member);
        }
        Ok(())
    }

    fn escaped_member(&mut self) -> Parsed<Member> {
        if self.rest.starts_with(|c: char| c.is_digit(8)) {
            return read_octal(&mut self.rest).map(Member::Character);
        }
        let character = match self.next().ok_or("a backslash with nothing after it")? {
            c @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') => return Ok(Member::Class(c)),
            'x' => self.hexadecimal(2),
            'u' => self.hexadecimal(4),
            'U' => self.hexadecimal(8),
            'N' => return Err(r"a character by name, which is not supported: write it as `\uXXXX`"),
            c if c.is_ascii_alphanumeric() => control_character(c),
            c => Some(c),
        };
        character.map(Member::Character).ok_or("an unknown escape")
    }

    fn hexadecimal(&mut self, length: usize) -> Option<char> {
        (0..length)
            .try_fold(0, |code, _| Some(code << 4 | self.next()?.to_digit(16)?))
            .and_then(char::from_u32)
    }

    fn member(&mut self, member: Member) {
        match member {
            Member::Character(c) if c.is_alphanumeric() => self.out.push(c),
            Member::Character(c) => _ = write!(self.out, r"\x{{{:x}}}", u32::from(c)),
            Member::Class(letter) => self.class(letter),
        }
        self.last = Last::Item;
    }

    fn class(&mut self, letter: char) {
        let ascii_only = self.flags.has(Flags::ASCII);
        self.outline.has_unicode_class |= !ascii_only;
        let members = match (letter.to_ascii_lowercase(), ascii_only || self.subject.ascii) {
            ('d', true) => "0-9",
            ('d', false) => r"\p{Nd}",
            ('w', true) => "0-9A-Za-z_",
            ('w', false) => r"\p{L}\p{N}_",
            _ if ascii_only => r"\t-\r\x20",
            (_, true) => r"\t-\r\x1c-\x20",
            (_, false) => r"\s\x1c-\x1f",
        };
        self.out.extend([if letter.is_ascii_uppercase() { "[^" } else { "[" }, members, "]"]);
    }

    fn set(&mut self) -> Parsed<()> {
        let opener = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opener);
        loop {
            let low = self.set_member()?;
            if !self.rest.starts_with("-]") && self.eat("-") {
                let high = self.set_member()?;
                if !matches!((&low, &high), (Member::Character(low), Member::Character(high)) if low <= high)
                {
                    return Err("a range whose ends are not two characters in order");
                }
                self.member(low);
                self.out.push('-');
                self.member(high);
            } else {
                self.member(low);
            }
            if self.eat("]") {
                self.emit("]", Last::Item);
                return Ok(());
            }
        }
    }

    fn set_member(&mut self) -> Parsed<Member> {
        match self.next().ok_or("a `[` without its `]`")? {
            '\\' => self.escaped_member(),
            c => Ok(Member::Character(c)),
        }
    }
}

const WORD: &str = "[0-9A-Za-z_]";

pub(super) fn control_character(letter: char) -> Option<char> {
    r"abfnrtv\".find(letter).map(|at| char::from(b"\x07\x08\x0c\n\r\t\x0b\\"[at]))
}

pub(super) enum Numbered {
    Character(char),
    Group(usize),
}

/// Reads the digits after a backslash: a leading zero or three octal digits make a character.
pub(super) fn read_numbered(rest: &mut &str) -> Parsed<Numbered> {
    if rest.starts_with('0') || leading_number(rest, 8, 3).1 == 3 {
        return read_octal(rest).map(Numbered::Character);
    }
    let (index, length) = leading_number(rest, 10, 2);
    *rest = &rest[length..];
    Ok(Numbered::Group(index as usize))
}

fn read_octal(rest: &mut &str) -> Parsed<char> {
    let (code, length) = leading_number(rest, 8, 3);
    *rest = &rest[length..];
    u8::try_from(code).map(char::from).map_err(|_| r"an octal escape above `\377`")
}

/// The value and the length of up to `most` leading digits.
fn leading_number(text: &str, radix: u32, most: usize) -> (u32, usize) {
    let digits = text.chars().take(most).map_while(|c| c.to_digit(radix));
    digits.fold((0, 0), |(number, length), digit| (number * radix + digit, length + 1))
}

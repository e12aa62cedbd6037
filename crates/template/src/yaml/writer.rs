//! The text of a YAML document: spacing, quoting and folding.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Single,
    Double,
    Literal,
    Folded,
}

/// Where a scalar stands. A key here is one that shares its line with the colon.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Block,
    BlockKey,
    Flow,
    FlowKey,
}

impl Place {
    pub fn is_flow(self) -> bool {
        matches!(self, Place::Flow | Place::FlowKey)
    }

    fn is_key(self) -> bool {
        matches!(self, Place::BlockKey | Place::FlowKey)
    }
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fefe}' | '\u{ff00}'..='\u{fffd}')
}

/// Each character with the one after it.
fn with_next(text: &str) -> impl Iterator<Item = (char, Option<char>)> {
    text.chars().zip(text.chars().skip(1).map(Some).chain([None]))
}

impl Style {
    /// This style, or the nearest one that can hold the text in that place.
    pub(super) fn fitting(self, text: &str, place: Place) -> Style {
        let has_pair = |test: fn(char, char) -> bool| {
            with_next(text).any(|(c, next)| next.is_some_and(|next| test(c, next)))
        };
        let needs_escapes = !text.chars().all(is_printable) || has_pair(|c, next| c == ' ' && is_break(next));
        match self {
            _ if needs_escapes => Style::Double,
            Style::Plain if can_be_plain(text, place) => self,
            Style::Plain | Style::Single if !has_pair(|c, next| is_break(c) && next == ' ') => Style::Single,
            Style::Literal | Style::Folded
                if place == Place::Block && !text.is_empty() && !text.ends_with(' ') =>
            {
                self
            }
            _ => Style::Double,
        }
    }
}

fn can_be_plain(text: &str, place: Place) -> bool {
    let starts_badly = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start));
    let holds_syntax = text.contains(is_break)
        || text.contains(": ")
        || text.contains(" #")
        || (place.is_flow() && text.contains([',', '?', '[', ']', '{', '}', ':']));
    !(matches!(text, "" | "-" | "?") || starts_badly || holds_syntax || text.ends_with([' ', ':']))
}

pub(super) struct Writer {
    out: String,
    step: usize,
    width: usize,
    line_break: &'static str,
    column: usize,
    /// The next word needs no space before it.
    spaced: bool,
    /// The line holds only indentation and block markers so far.
    in_margin: bool,
    /// The last block scalar keeps its final blank lines, so the document's end must be marked.
    open_ended: bool,
}

impl Writer {
    pub fn new(step: usize, width: usize, line_break: &'static str) -> Writer {
        Writer {
            out: String::new(),
            step,
            width,
            line_break,
            column: 0,
            spaced: true,
            in_margin: true,
            open_ended: false,
        }
    }

    pub fn finish(mut self, mark_end: bool) -> String {
        self.start_line(0);
        if mark_end || self.open_ended {
            self.word("...");
            self.start_line(0);
        }
        self.out
    }

    pub fn length(&self) -> usize {
        self.out.len()
    }

    pub fn is_in_margin(&self) -> bool {
        self.in_margin
    }

    pub fn is_past_width(&self) -> bool {
        self.column > self.width
    }

    fn put(&mut self, c: char) {
        self.out.push(c);
        (self.column, self.spaced, self.in_margin) = (self.column + 1, false, false);
    }

    fn put_break(&mut self, c: char) {
        match c {
            '\n' => self.out += self.line_break,
            _ => self.out.push(c),
        }
        (self.column, self.spaced, self.in_margin) = (0, true, true);
    }

    /// Moves to the column, on a new line unless this one is still in its margin.
    pub fn start_line(&mut self, indent: usize) {
        if !self.in_margin || self.column > indent || (self.column == indent && !self.spaced) {
            self.put_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent - self.column));
        (self.column, self.spaced) = (indent, true);
    }

    pub fn attach(&mut self, text: &str) {
        text.chars().for_each(|c| self.put(c));
    }

    pub fn word(&mut self, text: &str) {
        if !self.spaced {
            self.put(' ');
        }
        self.attach(text);
    }

    /// A `-`, `?` or `:`, after which a nested block may start on the same line.
    pub fn marker(&mut self, text: &str) {
        self.word(text);
        self.in_margin = true;
    }

    pub fn open_bracket(&mut self, text: &str) {
        self.word(text);
        self.spaced = true;
    }

    pub fn scalar(&mut self, text: &str, style: Style, indent: usize, place: Place) {
        let quote = match style {
            Style::Plain => "",
            Style::Single => "'",
            Style::Double => "\"",
            Style::Literal | Style::Folded => return self.block(text, style, indent),
        };
        self.word(quote);
        let mut previous = None;
        for (c, next) in with_next(text) {
            let is_gap = c == ' ' && previous.is_some_and(|previous| previous != ' ') && next.is_some();
            let may_fold = is_gap && !place.is_key() && self.is_past_width();
            match c {
                _ if may_fold && next != Some(' ') => self.start_line(indent),
                _ if may_fold && style == Style::Double => {
                    self.start_line(indent);
                    self.put('\\');
                }
                _ if style == Style::Double => self.escaped(c),
                _ if is_break(c) => self.quoted_break(c, previous, next, indent),
                '\'' if style == Style::Single => self.attach("''"),
                _ => self.put(c),
            }
            previous = Some(c);
        }
        self.attach(quote);
    }

    /// One line break would read as a space, so the first of a run is doubled.
    fn quoted_break(&mut self, c: char, previous: Option<char>, next: Option<char>, indent: usize) {
        if c == '\n' && !previous.is_some_and(is_break) {
            self.put_break(c);
        }
        self.put_break(c);
        if !next.is_some_and(is_break) {
            self.start_line(indent);
        }
    }

    fn escaped(&mut self, c: char) {
        let letter = match c {
            '"' | '\\' => c,
            _ if is_printable(c) && !is_break(c) => return self.put(c),
            '\0' => '0',
            '\x07'..='\r' => b"abtnvfr"[c as usize - 7].into(),
            '\x1b' => 'e',
            '\u{85}' => 'N',
            '\u{2028}' => 'L',
            '\u{2029}' => 'P',
            _ => {
                let code = crate::repr::escape_code(c);
                return self.attach(&[&code[..2], &code[2..].to_uppercase()].concat());
            }
        };
        self.put('\\');
        self.put(letter);
    }

    fn block(&mut self, text: &str, style: Style, indent: usize) {
        let folded = style == Style::Folded;
        self.word(if folded { ">" } else { "|" });
        self.block_hints(text);
        self.put_break('\n');
        // Reading folds no break next to a line that starts with a space.
        let mut indented_line = true;
        for ((at, c), (_, next)) in text.char_indices().zip(with_next(text)) {
            let line_start = self.column == 0;
            if is_break(c) {
                let joins = || text[at..].trim_start_matches(is_break).starts_with(|c| c != ' ');
                if folded && c == '\n' && !line_start && !indented_line && joins() {
                    self.put_break(c);
                }
                self.put_break(c);
            } else if line_start {
                self.start_line(indent);
                indented_line = c == ' ';
                self.put(c);
            } else if folded && c == ' ' && next != Some(' ') && self.is_past_width() {
                self.start_line(indent);
            } else {
                self.put(c);
            }
        }
    }

    fn block_hints(&mut self, text: &str) {
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.attach(&self.step.to_string());
        }
        let before_last_break = text.strip_suffix(is_break);
        self.open_ended = before_last_break.is_some_and(|rest| rest.is_empty() || rest.ends_with(is_break));
        match before_last_break {
            None => self.put('-'),
            Some(_) if self.open_ended => self.put('+'),
            Some(_) => {}
        }
    }
}

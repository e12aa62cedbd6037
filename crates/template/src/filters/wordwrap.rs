//! Breaks lines where Python's `textwrap` does.

use aplomb_pytext::split_lines;

use super::Family;
use super::input::{Optional, string};
use crate::{Args, Error, Result, Templar, Value, limits};

pub const FILTERS: Family = &[("wordwrap", wordwrap)];

struct Wrapper {
    width: usize,
    break_long_words: bool,
    break_on_hyphens: bool,
}

fn wordwrap(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [width, long_words, newline, hyphens] =
        args.bind(["width", "break_long_words", "wrapstring", "break_on_hyphens"])?;
    let wrapper = Wrapper {
        width: width.size_or(79)?,
        break_long_words: long_words.flag_or(true)?,
        break_on_hyphens: hyphens.flag_or(true)?,
    };
    if wrapper.width == 0 {
        return Err(Error::invalid("`width` must be at least 1"));
    }
    let lines: Vec<_> =
        split_lines(string(&value)?).flat_map(|line| wrapper.wrap(&Vec::from_iter(line.chars()))).collect();
    let newline = newline.string_or("\n")?;
    limits::text_length(lines.len().saturating_mul(newline.len()))?;
    Ok(lines.join(&newline).into())
}

fn is_blank(piece: &[char]) -> bool {
    piece.iter().all(|c| c.is_whitespace())
}

impl Wrapper {
    fn wrap(&self, text: &[char]) -> Vec<String> {
        let mut pending = self.pieces(text);
        pending.reverse();
        let mut lines = Vec::new();
        while !pending.is_empty() {
            pending.pop_if(|piece| !lines.is_empty() && is_blank(piece));
            let mut line = self.fill_line(&mut pending);
            line.pop_if(|piece| is_blank(piece));
            if !line.is_empty() {
                lines.push(line.into_iter().flatten().collect());
            }
        }
        if lines.is_empty() { vec![String::new()] } else { lines }
    }

    /// Takes from the end of `pending` what fits.
    fn fill_line<'t>(&self, pending: &mut Vec<&'t [char]>) -> Vec<&'t [char]> {
        let (mut line, mut room) = (Vec::new(), self.width);
        while let Some(piece) = pending.pop_if(|piece| piece.len() <= room) {
            room -= piece.len();
            line.push(piece);
        }
        match pending.last_mut().filter(|piece| piece.len() > self.width) {
            Some(long) if self.break_long_words => {
                let hyphen = long[..room].iter().rposition(|&c| c == '-' && self.break_on_hyphens);
                let hyphen = hyphen.filter(|&at| long[..at].iter().any(|&c| c != '-'));
                line.extend(long.split_off(..hyphen.map_or(room, |at| at + 1)));
            }
            Some(_) if line.is_empty() => line.extend(pending.pop()),
            _ => {}
        }
        line
    }

    /// Words, parts of hyphenated words, dashes and runs of spaces.
    fn pieces<'t>(&self, text: &'t [char]) -> Vec<&'t [char]> {
        let mut pieces = Vec::new();
        for run in text.chunk_by(|a, b| a.is_ascii_whitespace() == b.is_ascii_whitespace()) {
            let mut start = 0;
            for end in
                (1..run.len()).filter(|&at| self.break_on_hyphens && may_break(run, at)).chain([run.len()])
            {
                pieces.push(&run[start..end]);
                start = end;
            }
        }
        pieces
    }
}

fn may_break(word: &[char], at: usize) -> bool {
    let is_letter = |c: &char| c.is_alphabetic() || *c == '_';
    let (before, after) = word.split_at(at);
    let hyphenated = match before {
        [.., a, '-', b, '-'] | [.., a, b, '-'] => is_letter(a) && is_letter(b),
        _ => false,
    };
    let continues = match after {
        [a, '-', b, ..] | [a, b, ..] => is_letter(a) && is_letter(b),
        _ => false,
    };
    // Where the word turns to hyphens or back, they may be a dash of their own.
    let hyphens = |side: &mut dyn Iterator<Item = &char>| side.take_while(|&&c| c == '-').count();
    let dash = (word[at - 1] == '-') != (word[at] == '-') && {
        is_dash(word, at - hyphens(&mut before.iter().rev()), at + hyphens(&mut after.iter()))
    };
    (hyphenated && continues) || dash
}

/// Two hyphens or more between words.
fn is_dash(word: &[char], start: usize, end: usize) -> bool {
    let is_word = |c: &char| c.is_alphanumeric() || *c == '_';
    let follows_word = word[..start].last().is_some_and(|c| is_word(c) || "!\"'&.,?".contains(*c));
    end - start >= 2 && follows_word && word.get(end).is_some_and(is_word)
}

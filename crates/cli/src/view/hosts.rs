//! Many host names in few words: `db1, web[01-40,43]`.

use aplomb_template::Text;
use unicode_width::UnicodeWidthStr;

use super::page::shortened;

/// A name, cut around one of its numbers. They sort as a person would sort them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Numbered<'a> {
    before: &'a str,
    after: &'a str,
    number: Option<u64>,
    digits: &'a str,
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

impl<'a> Numbered<'a> {
    fn around(name: &'a str, digit: Option<usize>) -> Numbered<'a> {
        let (head, tail) = name.split_at(digit.unwrap_or(name.len()));
        let (before, after) = (head.trim_end_matches(is_digit), tail.trim_start_matches(is_digit));
        let digits = &name[before.len()..name.len() - after.len()];
        Numbered { before, after, number: digits.parse().ok(), digits }
    }

    fn by_first(name: &'a str) -> Numbered<'a> {
        Numbered::around(name, name.find(is_digit))
    }

    pub fn by_last(name: &'a str) -> Numbered<'a> {
        Numbered::around(name, name.rfind(is_digit))
    }

    fn is_akin_to(&self, other: &Numbered) -> bool {
        (self.before, self.after) == (other.before, other.after) && self.number.and(other.number).is_some()
    }

    /// `09` comes before `10`, and `9` does not come before `010`.
    fn precedes(&self, other: &Numbered) -> bool {
        let next = self.number.and_then(|number| number.checked_add(1));
        next.is_some_and(|next| format!("{next:0width$}", width = self.digits.len()) == other.digits)
    }
}

/// Text that names this many hosts.
type Piece = (String, usize);

fn fold<'a>(names: &'a [Text], cut: fn(&'a str) -> Numbered<'a>, columns: usize) -> Vec<Piece> {
    let mut names: Vec<Numbered> = names.iter().map(|name| cut(name)).collect();
    names.sort_unstable();
    names.dedup();
    let mut pieces = Vec::new();
    for family in names.chunk_by(Numbered::is_akin_to) {
        let Numbered { before, after, .. } = family[0];
        let room = columns.saturating_sub(before.width() + "[]".len() + after.width());
        pieces.extend(ranges(family, room).into_iter().map(|(ranges, count)| match count {
            1 => (format!("{before}{ranges}{after}"), count),
            _ => (format!("{before}[{ranges}]{after}"), count),
        }));
    }
    pieces
}

/// `1-3,5`, in as many pieces as `room` makes necessary. Two names read better in full.
fn ranges(family: &[Numbered], room: usize) -> Vec<Piece> {
    if family.len() < 3 {
        return family.iter().map(|name| (name.digits.to_owned(), 1)).collect();
    }
    let mut pieces: Vec<Piece> = Vec::new();
    for run in family.chunk_by(Numbered::precedes) {
        let range = match run {
            [first, .., last] => format!("{}-{}", first.digits, last.digits),
            _ => run[0].digits.to_owned(),
        };
        match pieces.last_mut().filter(|(text, _)| text.len() + range.len() < room) {
            Some((text, count)) => {
                text.extend([",", &range]);
                *count += run.len();
            }
            None => pieces.push((range, run.len())),
        }
    }
    pieces
}

/// Each is at most `columns` wide, unless one range is wider.
fn pieces(names: &[Text], columns: usize) -> Vec<Piece> {
    let both = [Numbered::by_last, Numbered::by_first].map(|cut| fold(names, cut, columns));
    both.into_iter().min_by_key(Vec::len).unwrap_or_default()
}

/// Every name, in lines of about `columns`.
pub fn in_full(names: &[Text], columns: usize) -> Vec<String> {
    let (mut lines, mut used) = (Vec::<String>::new(), 0);
    for (piece, _) in pieces(names, columns.saturating_sub(",".len())) {
        used += ", ".len() + piece.width();
        match lines.last_mut() {
            Some(line) if used < columns => line.extend([", ", &piece]),
            last => {
                last.into_iter().for_each(|line| line.push(','));
                used = piece.width();
                lines.push(piece);
            }
        }
    }
    lines
}

/// As many names as fit in `columns`, and the count of the rest. The first is given even if it does not fit.
pub fn in_brief(names: &[Text], columns: usize) -> String {
    let rest = |left: usize| if left == 0 { String::new() } else { format!(" and {left} more") };
    let mut pieces = pieces(names, columns);
    if pieces.len() > 1 {
        pieces = self::pieces(names, columns.saturating_sub(rest(names.len()).len()));
    }
    let mut left: usize = pieces.iter().map(|(_, count)| count).sum();
    let mut line = String::new();
    for (piece, count) in pieces {
        if !line.is_empty() {
            if line.width() + ", ".len() + piece.width() + rest(left - count).len() > columns {
                break;
            }
            line.push_str(", ");
        }
        line.push_str(&piece);
        left -= count;
    }
    line + &rest(left)
}

/// Never wider than `columns`.
pub fn within(names: &[Text], columns: usize) -> String {
    shortened(&in_brief(names, columns), columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<Text> {
        text.split(' ').map(Text::from).collect()
    }

    #[test]
    fn numbered_names_fold_into_ranges() {
        for (given, folded) in [
            ("b a a", "a, b"),
            ("web2 web1", "web1, web2"),
            ("web10 web9 web8 web12 db", "db, web[8-10,12]"),
            ("w08 w09 w10 w011", "w[08-10,011]"),
            ("web web1 web2 web3", "web, web[1-3]"),
            ("10.0.0.1 10.0.0.2 10.0.0.3 10.0.1.4", "10.0.0.[1-3], 10.0.1.4"),
            ("é1.dc2.net é2.dc2.net é3.dc2.net", "é[1-3].dc2.net"),
            ("h1 h3 h5 h7 h9 h11", "h[1,3,5,7,9,11]"),
            (
                "h99999999999999999999998 h99999999999999999999999 h1",
                "h99999999999999999999998, h99999999999999999999999, h1",
            ),
        ] {
            assert_eq!(in_full(&names(given), 200), [folded]);
        }
    }

    #[test]
    fn a_long_list_is_wrapped_or_cut() {
        let hosts = names("alpha beta gamma web1 web2 web3 zeta");
        assert_eq!(in_full(&hosts, 20), ["alpha, beta, gamma,", "web[1-3], zeta"]);
        assert_eq!(in_brief(&hosts, 24), "alpha, beta and 5 more");
        assert_eq!(in_brief(&hosts, 3), "alpha and 6 more");
        let odd = names("h1 h3 h5 h7 h9 h11 h13 h15 h17");
        assert_eq!(in_full(&odd, 14), ["h[1,3,5,7,9],", "h[11,13,15],", "h17"]);
        assert_eq!(in_brief(&odd, 20), "h[1,3,5] and 6 more");
        assert_eq!(within(&hosts, 8), "alpha...");
    }
}

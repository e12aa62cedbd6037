//! Permission bits, written as for `chmod`.

use std::fmt;

use aplomb_protocol::Data;

use crate::params::text_of;
use crate::{Failure, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Mode {
    Bits(u32),
    Symbolic { text: String, steps: Vec<Step> },
}

/// One operator of a symbolic mode, for one of user, group and others.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    class: Class,
    operator: char,
    letters: String,
    /// The umask, where the mode names no class.
    withheld: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Class {
    shift: u32,
    special_letter: char,
    special_bit: u32,
}

impl Class {
    fn of(letter: char) -> Option<Class> {
        let (shift, special_letter, special_bit) = match letter {
            'u' => (6, 's', 0o4000),
            'g' => (3, 's', 0o2000),
            'o' => (0, 't', 0o1000),
            _ => return None,
        };
        Some(Class { shift, special_letter, special_bit })
    }
}

impl Mode {
    pub fn parse(data: &Data, umask: u32) -> Result<Mode> {
        let bits = match data {
            Data::Int(number) if lacks_quotes(*number) => {
                return Err(Failure::new(format!(
                    "mode {number} is a decimal number, which means {number:04o} in octal. \
                     Quote it: mode: \"{number:04}\""
                )));
            }
            Data::Int(number) => *number,
            _ => {
                let text = text_of(data);
                let digits = text.trim();
                match i64::from_str_radix(digits.strip_prefix("0o").unwrap_or(digits), 8) {
                    Ok(bits) => bits,
                    Err(_) => return Mode::symbolic(text, umask),
                }
            }
        };
        match u32::try_from(bits) {
            // The bits above these give the type of a file.
            Ok(bits @ ..=0o177777) => Ok(Mode::Bits(bits & 0o7777)),
            _ => {
                Err(Failure::new("Invalid mode supplied, only permission info is allowed")
                    .with("details", bits))
            }
        }
    }

    fn symbolic(text: String, umask: u32) -> Result<Mode> {
        let mut steps = Vec::new();
        for clause in text.split(',') {
            steps.extend(parse_clause(clause, umask).ok_or_else(|| {
                Failure::new("mode must be in octal or symbolic form")
                    .with("details", format!("bad symbolic permission for mode: {clause}"))
            })?);
        }
        Ok(Mode::Symbolic { text, steps })
    }

    /// The bits that something gets which now has `current`.
    pub fn applied_to(&self, current: u32, is_folder: bool) -> u32 {
        match self {
            Mode::Bits(bits) => *bits,
            Mode::Symbolic { steps, .. } => {
                steps.iter().fold(current, |bits, step| step.apply(bits, is_folder))
            }
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Mode::Bits(bits) => write!(f, "{bits:04o}"),
            Mode::Symbolic { text, .. } => f.write_str(text),
        }
    }
}

fn parse_clause(clause: &str, umask: u32) -> Option<Vec<Step>> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let mut parts = clause.split(OPERATORS);
    let who = parts.next()?;
    let withheld = if who.is_empty() { umask } else { 0 };
    let who = if who.is_empty() { "ugo".to_owned() } else { who.replace('a', "ugo") };
    let classes: Vec<Class> = who.chars().map(Class::of).collect::<Option<_>>()?;
    let mut steps = Vec::new();
    for (operator, letters) in clause.chars().filter(|c| OPERATORS.contains(c)).zip(parts) {
        if !letters.chars().all(|letter| "rwxXstugo".contains(letter)) {
            return None;
        }
        steps.extend(classes.iter().map(|&class| Step {
            class,
            operator,
            letters: letters.into(),
            withheld,
        }));
    }
    Some(steps)
}

impl Step {
    fn apply(&self, current: u32, is_folder: bool) -> u32 {
        let Class { shift, special_letter, special_bit } = self.class;
        let bits_of = |letter| match letter {
            'r' => (4 << shift) & !self.withheld,
            'w' => (2 << shift) & !self.withheld,
            'x' => (1 << shift) & !self.withheld,
            'X' if is_folder || current & 0o111 != 0 => 1 << shift,
            _ if letter == special_letter => special_bit,
            _ => Class::of(letter).map_or(0, |source| ((current >> source.shift) & 7) << shift),
        };
        let bits = self.letters.chars().map(bits_of).fold(0, |all, bits| all | bits);
        match self.operator {
            '+' => current | bits,
            '-' => current & !bits,
            _ => (current & !((7 << shift) | special_bit)) | bits,
        }
    }
}

/// Whether `number` is surely an octal mode that YAML read as decimal, and harmful as it stands.
/// YAML's own octals arrive as numbers too: 0777 is 511, which is sensible as it stands.
fn lacks_quotes(number: i64) -> bool {
    let is_usual = |bits: i64| {
        let (owner, rest) = ((bits >> 6) & 7, ((bits >> 3) | bits) & 7);
        (0..=0o7777).contains(&bits) && owner & 4 != 0 && rest & !owner == 0
    };
    let is_harmful = number > 0o777 || number & 0o002 != 0;
    is_harmful && !is_usual(number) && i64::from_str_radix(&number.to_string(), 8).is_ok_and(is_usual)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_apply_as_in_ansible() {
        let cases = [
            ("644", 0o777, false, 0o644),
            ("0o600", 0o777, false, 0o600),
            ("100644", 0o777, false, 0o644),
            ("u=rw,g=r,o=", 0o4777, false, 0o640),
            ("u=rwX,go=rX", 0o600, false, 0o644),
            ("u=rwX,go=rX", 0o700, false, 0o755),
            ("u=rwX,go=rX", 0o600, true, 0o755),
            ("+w", 0o444, false, 0o644),
            ("a+w", 0o444, false, 0o666),
            ("g=u-w", 0o700, false, 0o750),
            ("ug+s,o+t", 0o755, true, 0o7755),
            ("o=", 0o1777, true, 0o770),
        ];
        for (text, current, is_folder, expected) in cases {
            let mode = Mode::parse(&text.into(), 0o022).unwrap();
            assert_eq!(mode.applied_to(current, is_folder), expected, "{text} on {current:o}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["0689", "u=q", "z+r", "preserve", "-1", "u=rw g=r", "77777777777"] {
            assert!(Mode::parse(&text.into(), 0o022).is_err(), "{text}");
        }
    }

    #[test]
    fn a_decimal_that_was_meant_as_octal_is_refused() {
        for number in
            [755, 644, 600, 640, 660, 664, 666, 700, 711, 750, 770, 775, 777, 555, 1777, 2755, 2775, 4755]
        {
            let message = Mode::parse(&number.into(), 0o022).unwrap_err().message;
            assert!(message.ends_with(&format!("Quote it: mode: \"{number:04}\"")), "{message}");
        }
    }

    #[test]
    fn the_octals_of_yaml_work() {
        let usual = [
            0o400, 0o444, 0o600, 0o622, 0o644, 0o666, 0o700, 0o711, 0o733, 0o750, 0o755, 0o770, 0o775, 0o777,
        ];
        for special in 0..8 {
            for bits in usual.map(|bits: u32| special << 9 | bits) {
                assert_eq!(Mode::parse(&bits.into(), 0o022), Ok(Mode::Bits(bits)), "{bits:o}");
            }
        }
    }
}

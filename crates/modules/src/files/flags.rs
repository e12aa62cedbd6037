//! Inode flags, written as for `chattr`.

use std::fmt;

use crate::{Failure, Result};

/// In the order of `lsattr`: letter, bit, and the name that `stat` returns.
const FLAGS: [(char, u32, Option<&str>); 22] = [
    ('s', 0x1, Some("zero")),
    ('u', 0x2, Some("undelete")),
    ('S', 0x8, Some("synchronous")),
    ('D', 0x1_0000, Some("dirsync")),
    ('i', 0x10, Some("immutable")),
    ('a', 0x20, Some("append")),
    ('d', 0x40, Some("nodump")),
    ('A', 0x80, Some("noatime")),
    ('c', 0x4, Some("compressed")),
    ('E', 0x800, Some("encrypted")),
    ('j', 0x4000, Some("journaled")),
    ('I', 0x1000, Some("indexed")),
    ('t', 0x8000, Some("notail")),
    ('T', 0x2_0000, Some("blockroot")),
    ('e', 0x8_0000, Some("extents")),
    ('C', 0x80_0000, Some("nocow")),
    ('x', 0x200_0000, None),
    ('F', 0x4000_0000, None),
    ('N', 0x1000_0000, Some("inline")),
    ('P', 0x2000_0000, None),
    ('V', 0x10_0000, None),
    ('m', 0x400, None),
];

/// These tell how the file system stores the file, so `=` leaves them alone.
const STORAGE_LETTERS: &str = "EIeNV";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flags {
    set: u32,
    clear: u32,
}

impl Flags {
    pub fn parse(text: &str) -> Result<Flags> {
        let letters = text.strip_prefix(['+', '-', '=']).unwrap_or(text);
        if let Some(unknown) = letters.chars().find(|letter| FLAGS.iter().all(|flag| flag.0 != *letter)) {
            return Err(Failure::new(format!(
                "value of attributes has the unknown flag '{unknown}': {text}"
            )));
        }
        let bits = bits_where(|letter| letters.contains(letter));
        Ok(match text.chars().next() {
            Some('+') => Flags { set: bits, clear: 0 },
            Some('-') => Flags { set: 0, clear: bits },
            _ => Flags { set: bits, clear: bits_where(|letter| !STORAGE_LETTERS.contains(letter)) },
        })
    }

    pub fn applied_to(self, current: u32) -> u32 {
        (current & !self.clear) | self.set
    }

    pub fn letters(bits: u32) -> String {
        FLAGS.iter().filter(|flag| bits & flag.1 != 0).map(|flag| flag.0).collect()
    }

    pub fn names(bits: u32) -> Vec<&'static str> {
        FLAGS.iter().filter(|flag| bits & flag.1 != 0).filter_map(|flag| flag.2).collect()
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Flags::letters(self.set))
    }
}

fn bits_where(wanted: impl Fn(char) -> bool) -> u32 {
    FLAGS.iter().filter(|flag| wanted(flag.0)).map(|flag| flag.1).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_apply_as_with_chattr() {
        let cases = [
            ("+i", "de", "ide"),
            ("-i", "ide", "de"),
            ("-i", "e", "e"),
            ("Aa", "ide", "aAe"),
            ("=e", "ie", "e"),
        ];
        for (text, current, expected) in cases {
            let current = bits_where(|letter| current.contains(letter));
            assert_eq!(Flags::letters(Flags::parse(text).unwrap().applied_to(current)), expected, "{text}");
        }
        assert!(Flags::parse("+q").is_err());
    }
}

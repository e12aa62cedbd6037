//! Small random changes to a sample.

use std::ops::Range;

/// What parsers get wrong in any language: wide characters, characters whose case has another length, and line ends.
const CHARACTERS: &str = "é日😀\u{301}ßİŉ٣²\u{a0}\u{85}\u{2028}\u{feff}\0\x1b\x7f\t\r\n \\\"'";
/// At the edges of each integer type. None is of a size that is allowed and merely slow.
const NUMBERS: &str = "0 -1 1 -0 00 255 256 2147483647 -2147483648 4294967296 9223372036854775807 -9223372036854775808 \
    18446744073709551615 170141183460469231731687303715884105727 -170141183460469231731687303715884105728 \
    999999999999999999999999999999999999999999 1e308 -1e999 1e-320 0.5";
const BYTES: [&[u8]; 5] = [&[0], &[0x80], &[0xff], &[0xff; 4], b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"];
const MAX_BYTES: usize = 64 << 10;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }

    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// A few bytes, a word or a line.
    fn part(&mut self, bytes: &[u8]) -> Range<usize> {
        let at = self.below(bytes.len() + 1);
        match self.below(4) {
            0 => at..bytes.len().min(at + self.below(12)),
            1 => run_around(bytes, at, |byte| *byte != b'\n'),
            _ => run_around(bytes, at, |byte| byte.is_ascii_alphanumeric() || *byte == b'_'),
        }
    }
}

fn run_around(bytes: &[u8], at: usize, belongs: fn(&u8) -> bool) -> Range<usize> {
    at - bytes[..at].iter().rev().take_while(|byte| belongs(byte)).count()
        ..at + bytes[at..].iter().take_while(|byte| belongs(byte)).count()
}

pub fn mutant(random: &mut Random, samples: &[Vec<u8>], tokens: &[String]) -> Vec<u8> {
    let mut bytes = random.pick(samples).clone();
    for _ in 0..*random.pick(&[1, 1, 1, 2, 2, 3, 6]) {
        let (place, new) = change(random, &bytes, samples, tokens);
        bytes.splice(place, new);
        bytes.truncate(MAX_BYTES);
    }
    bytes
}

fn change(
    random: &mut Random,
    bytes: &[u8],
    samples: &[Vec<u8>],
    tokens: &[String],
) -> (Range<usize>, Vec<u8>) {
    let part = random.part(bytes);
    let (start, end) = (part.start, part.end);
    let place = random.pick(&[start..start, end..end, part.clone()]).clone();
    match random.below(16) {
        0 => (part, Vec::new()),
        1 => (start..bytes.len(), Vec::new()),
        2 => (end..end, bytes[part].repeat(*random.pick(&[1, 1, 1, 2, 300]))),
        3 => (start..bytes.len().min(start + 1), vec![random.below(256) as u8]),
        4 => (place, random.pick(&BYTES).to_vec()),
        5 | 6 => (place, random.pick(&Vec::from_iter(CHARACTERS.chars())).to_string().into()),
        7..=9 => {
            let digit = bytes[start..].iter().position(u8::is_ascii_digit);
            let place = digit.map_or(place, |digit| run_around(bytes, start + digit, u8::is_ascii_digit));
            (place, random.pick(&Vec::from_iter(NUMBERS.split(' '))).as_bytes().to_vec())
        }
        10..=13 if !tokens.is_empty() => (place, random.pick(tokens).as_bytes().to_vec()),
        _ => {
            let other = random.pick(samples);
            (place, other[random.part(other)].to_vec())
        }
    }
}

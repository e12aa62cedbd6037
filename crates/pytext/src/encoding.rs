//! The character encodings that configuration files use, by Python's names for them.

use std::borrow::Cow;

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// A byte that is not UTF-8 is carried through text as the private-use character this far above it.
const ESCAPE_BASE: u32 = 0x10_FF00;
const FIRST_ESCAPE: char = '\u{10FF80}';
/// Windows-1252 from 0x80 to 0x9F, where it differs from Latin-1.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
/// Latin-9 from 0xA4 to 0xBE.
const LATIN_9: &str = "€¥Š§š©ª«¬\u{ad}®¯°±²³Žµ¶·ž¹º»ŒœŸ";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodingError {
    #[error(
        "the encoding {0} is not supported; use utf-8, utf-8-sig, utf-16, utf-16-le, utf-16-be, ascii, \
         latin-1, iso-8859-15 or cp1252"
    )]
    Unknown(String),
    #[error("the content is not in that encoding")]
    Malformed,
    #[error("the text has a character that the encoding lacks")]
    Unfit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8 {
        marked: bool,
    },
    Utf16 {
        marked: bool,
        big_endian: bool,
    },
    Ascii,
    /// Latin-1, with other letters from the byte `start` on.
    Latin {
        start: u8,
        letters: &'static str,
    },
}

impl Encoding {
    pub const UTF_8: Encoding = Encoding::Utf8 { marked: false };

    pub fn named(name: &str) -> Result<Encoding, EncodingError> {
        Ok(match name.to_lowercase().replace(['-', '_', ' '], "").as_str() {
            "utf8" => Encoding::UTF_8,
            "utf8sig" => Encoding::Utf8 { marked: true },
            "utf16" => Encoding::Utf16 { marked: true, big_endian: false },
            "utf16le" => Encoding::Utf16 { marked: false, big_endian: false },
            "utf16be" => Encoding::Utf16 { marked: false, big_endian: true },
            "ascii" | "usascii" => Encoding::Ascii,
            "latin1" | "latin" | "iso88591" => Encoding::Latin { start: 0, letters: "" },
            "latin9" | "iso885915" => Encoding::Latin { start: 0xA4, letters: LATIN_9 },
            "cp1252" | "windows1252" => Encoding::Latin { start: 0x80, letters: WINDOWS_1252 },
            _ => return Err(EncodingError::Unknown(name.to_owned())),
        })
    }

    /// As UTF-8, any bytes decode, and [`Encoding::encode`] gives the same bytes back.
    pub fn decode(self, bytes: Vec<u8>) -> Result<String, EncodingError> {
        let (mut text, marked) = match self {
            Encoding::Utf8 { marked } => (escape_invalid(bytes), marked),
            Encoding::Utf16 { marked, big_endian } => {
                let big_endian = big_endian || marked && bytes.starts_with(&[0xFE, 0xFF]);
                let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                let (pairs, []) = bytes.as_chunks() else { return Err(EncodingError::Malformed) };
                let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
                (text.map_err(|_| EncodingError::Malformed)?, marked)
            }
            Encoding::Ascii if !bytes.is_ascii() => return Err(EncodingError::Malformed),
            Encoding::Ascii | Encoding::Latin { .. } => {
                let alphabet = self.alphabet();
                (bytes.iter().map(|byte| alphabet[usize::from(*byte)]).collect(), false)
            }
        };
        if marked && text.starts_with(BYTE_ORDER_MARK) {
            text.remove(0);
        }
        Ok(text)
    }

    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>, EncodingError> {
        let letters = |marked| (if marked { BYTE_ORDER_MARK } else { "" }).chars().chain(text.chars());
        let mut bytes = Vec::new();
        match self {
            Encoding::Utf8 { marked: false } if !has_escapes(text) => return Ok(text.as_bytes().into()),
            Encoding::Utf8 { marked } => letters(marked).for_each(|letter| match letter {
                FIRST_ESCAPE.. => bytes.push((u32::from(letter) - ESCAPE_BASE) as u8),
                _ => bytes.extend(letter.encode_utf8(&mut [0; 4]).as_bytes()),
            }),
            Encoding::Utf16 { marked, big_endian } => {
                let pair = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                for letter in letters(marked) {
                    bytes.extend(letter.encode_utf16(&mut [0; 2]).iter().copied().flat_map(pair));
                }
            }
            Encoding::Ascii | Encoding::Latin { .. } => {
                let alphabet = self.alphabet();
                for letter in text.chars() {
                    let find = || alphabet.iter().position(|known| *known == letter);
                    let byte = if letter.is_ascii() { Some(letter as usize) } else { find() };
                    bytes.push(byte.ok_or(EncodingError::Unfit)? as u8);
                }
            }
        }
        Ok(bytes.into())
    }

    /// Unlike [`Encoding::decode`], it refuses broken UTF-8.
    pub fn decode_strictly(self, bytes: &[u8]) -> Option<String> {
        let Encoding::Utf8 { marked } = self else { return self.decode(bytes.to_vec()).ok() };
        let text = str::from_utf8(bytes).ok()?;
        Some(text.strip_prefix(BYTE_ORDER_MARK).filter(|_| marked).unwrap_or(text).to_owned())
    }

    /// Unlike [`Encoding::encode`], it takes no character for an escaped byte.
    pub fn encode_strictly(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Encoding::Utf8 { marked: false } => Some(text.as_bytes().into()),
            Encoding::Utf8 { marked: true } => Some([BYTE_ORDER_MARK, text].concat().into_bytes().into()),
            _ => self.encode(text).ok(),
        }
    }

    /// The character of each byte, for the encodings with one byte to a character.
    fn alphabet(self) -> Vec<char> {
        let Encoding::Latin { start, letters } = self else { return ('\0'..='\x7f').collect() };
        let mut alphabet: Vec<char> = ('\0'..='ÿ').collect();
        alphabet[start.into()..].iter_mut().zip(letters.chars()).for_each(|(slot, letter)| *slot = letter);
        alphabet
    }
}

fn has_escapes(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|letter| letter >= FIRST_ESCAPE)
}

/// The characters that serve as escapes are themselves escaped, byte by byte.
fn escape_invalid(bytes: Vec<u8>) -> String {
    let bytes = match String::from_utf8(bytes) {
        Ok(text) if !has_escapes(&text) => return text,
        Ok(text) => text.into_bytes(),
        Err(error) => error.into_bytes(),
    };
    let escape = |byte: &u8| char::from_u32(ESCAPE_BASE + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                FIRST_ESCAPE.. => {
                    text.extend(letter.encode_utf8(&mut [0; 4]).as_bytes().iter().filter_map(escape))
                }
                _ => text.push(letter),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_bytes_correspond_as_in_python() {
        let cases: [(&str, &str, &[u8]); 9] = [
            ("UTF-8", "é", b"\xc3\xa9"),
            ("utf-8-sig", "a", b"\xef\xbb\xbfa"),
            ("utf-16", "a😀", b"\xff\xfea\0\x3d\xd8\x00\xde"),
            ("utf_16_le", "a", b"a\0"),
            ("utf-16-be", "a", b"\0a"),
            ("ascii", "a\n", b"a\n"),
            ("ISO-8859-1", "é¤", b"\xe9\xa4"),
            ("iso-8859-15", "€ŠšŽžŒœŸ¿", b"\xa4\xa6\xa8\xb4\xb8\xbc\xbd\xbe\xbf"),
            ("cp1252", "€Ž“Ÿé", b"\x80\x8e\x93\x9f\xe9"),
        ];
        for (name, text, bytes) in cases {
            let encoding = Encoding::named(name).unwrap();
            assert_eq!(encoding.encode(text).unwrap(), bytes, "{name}");
            assert_eq!(encoding.decode(bytes.to_vec()).unwrap(), text, "{name}");
        }
    }

    #[test]
    fn utf_8_loses_no_byte() {
        for bytes in [&b"a\xff\xc3\xa9\xc3"[..], "\u{10FF80}\u{10FFFF}".as_bytes(), b"\xf4\x8f\xbe"] {
            let text = Encoding::UTF_8.decode(bytes.to_vec()).unwrap();
            assert_eq!(Encoding::UTF_8.encode(&text).unwrap(), bytes);
        }
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        let named = |name| Encoding::named(name).unwrap();
        assert_eq!(named("ascii").encode("é"), Err(EncodingError::Unfit));
        assert_eq!(named("latin-9").encode("¤"), Err(EncodingError::Unfit));
        assert_eq!(named("ascii").decode(vec![0xE9]), Err(EncodingError::Malformed));
        assert_eq!(named("utf-16").decode(vec![0]), Err(EncodingError::Malformed));
        assert_eq!(Encoding::named("big5"), Err(EncodingError::Unknown("big5".into())));
    }
}

//! Files of OpenPGP public keys (RFC 9580), which are plain sequences of packets.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::Digest;

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const SECRET_KEY: u8 = 5;
const PUBLIC_KEY: u8 = 6;
const TRUST: u8 = 12;
const PUBLIC_SUBKEY: u8 = 14;

/// A primary key with all that belongs to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Key {
    /// In capitals, with that of the primary key first.
    pub fingerprints: Vec<String>,
    packets: Vec<u8>,
}

impl Key {
    /// `id` is a fingerprint, or its last 8 or 16 digits.
    pub fn answers_to(&self, id: &str) -> bool {
        self.fingerprints.iter().any(|fingerprint| fingerprint.ends_with(id))
    }
}

pub fn is_armored(bytes: &[u8]) -> bool {
    bytes.windows(BEGIN.len()).any(|window| window == BEGIN.as_bytes())
}

/// `None` if it is no such file.
pub fn parse(bytes: &[u8]) -> Option<Vec<Key>> {
    let unarmored = if is_armored(bytes) { Some(unarmor(&String::from_utf8_lossy(bytes))?) } else { None };
    let (mut rest, mut keys) = (unarmored.as_deref().unwrap_or(bytes), Vec::new());
    while !rest.is_empty() {
        let (tag, start, length) = header(rest)?;
        let (packet, after) = rest.split_at_checked(start.checked_add(length)?)?;
        rest = after;
        match tag {
            SECRET_KEY => return None,
            TRUST => continue,
            PUBLIC_KEY => keys.push(Key::default()),
            _ => {}
        }
        let key = keys.last_mut()?;
        key.packets.extend(packet);
        if matches!(tag, PUBLIC_KEY | PUBLIC_SUBKEY) {
            key.fingerprints.push(fingerprint(&packet[start..])?);
        }
    }
    Some(keys)
}

/// A packet's type, where its body starts, and the body's length.
fn header(packet: &[u8]) -> Option<(u8, usize, usize)> {
    let number = |from: usize, count: usize| {
        Some(packet.get(from..from + count)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    };
    let first = packet[0];
    match (first >> 6, number(1, 1)?) {
        (0b10, _) if first & 3 != 3 => {
            Some((first >> 2 & 15, 1 + (1 << (first & 3)), number(1, 1 << (first & 3))?))
        }
        (0b11, short @ ..192) => Some((first & 63, 2, short)),
        (0b11, 192..224) => Some((first & 63, 3, number(1, 2)? - (192 << 8) + 192)),
        (0b11, 255) => Some((first & 63, 6, number(2, 4)?)),
        _ => None,
    }
}

fn fingerprint(body: &[u8]) -> Option<String> {
    let length = u32::try_from(body.len()).ok()?.to_be_bytes();
    Some(match body.first()? {
        version @ (5 | 6) => {
            hex::encode_upper(sha2::Sha256::digest([&[0x95 + version], &length[..], body].concat()))
        }
        _ => hex::encode_upper(sha1::Sha1::digest([&[0x99], &length[2..], body].concat())),
    })
}

fn unarmor(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for block in text.split(BEGIN).skip(1) {
        let lines = block.split_once(END)?.0.lines().map(str::trim);
        let digits: String = lines.filter(|line| !line.contains(':') && !line.starts_with('=')).collect();
        bytes.extend(BASE64_STANDARD.decode(digits).ok()?);
    }
    Some(bytes)
}

pub fn write<'k>(keys: impl IntoIterator<Item = &'k Key>, armored: bool) -> Vec<u8> {
    let bytes: Vec<u8> = keys.into_iter().flat_map(|key| &key.packets).copied().collect();
    if !armored || bytes.is_empty() {
        return bytes;
    }
    let step = |sum: u32, _| if sum & 0x80_0000 == 0 { sum << 1 } else { sum << 1 ^ 0x186_4cfb };
    let sum = bytes.iter().fold(0xb7_04ce, |sum, byte| (0..8).fold(sum ^ u32::from(*byte) << 16, step));
    let lines: Vec<String> = bytes.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    format!("{BEGIN}\n\n{}\n={}\n{END}\n", lines.join("\n"), BASE64_STANDARD.encode(&sum.to_be_bytes()[1..]))
        .into()
}

#[cfg(test)]
mod tests {
    use super::{parse, write};

    const EXPORTED: &str = include_str!("../../../../../tests/host-cases/apt-sources/one.asc");

    #[test]
    fn keys_are_read_and_written_as_gnupg_does() {
        let keys = parse(EXPORTED.replace('\n', "\r\n").as_bytes()).unwrap();
        let listed = ["81F0B6B0F639D2A00D1CD6C0410ACF1CB486E5E9", "F0DD5766A3960C0C92E65EAB5766859F42B8D9FA"];
        assert_eq!(keys[0].fingerprints, listed);
        assert_eq!(write(&keys, true), EXPORTED.as_bytes());
        let binary = write(&keys, false);
        assert_eq!(parse(&binary).unwrap(), keys);
        assert_eq!(parse(&binary[..binary.len() - 1]), None);
        assert_eq!(parse(b"<html>"), None);
    }
}

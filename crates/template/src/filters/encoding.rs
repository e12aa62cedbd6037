//! Base64, digests and name-based UUIDs.

use std::sync::Arc;

use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use sha2::Digest;

use super::Family;
use super::input::{Optional, one_of, stringify};
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("b64decode", b64decode),
    ("b64encode", b64encode),
    ("checksum", digest_filter::<sha1::Sha1>),
    ("hash", hash),
    ("md5", digest_filter::<md5::Md5>),
    ("sha1", digest_filter::<sha1::Sha1>),
    ("to_uuid", to_uuid),
];

#[derive(Clone, Copy)]
pub enum Encoding {
    Utf8,
    /// One byte for each character up to this one.
    Narrow(char),
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
}

const ENCODINGS: &[(&str, Encoding)] = &[
    ("utf8", Encoding::Utf8),
    ("ascii", Encoding::Narrow('\x7f')),
    ("latin1", Encoding::Narrow('\u{ff}')),
    ("iso88591", Encoding::Narrow('\u{ff}')),
    ("utf16", Encoding::Utf16 { big_endian: false, marked: true }),
    ("utf16le", Encoding::Utf16 { big_endian: false, marked: false }),
    ("utf16be", Encoding::Utf16 { big_endian: true, marked: false }),
];

impl Encoding {
    /// UTF-8, unless the argument names another.
    pub fn named(name: Option<Value>) -> Result<Encoding> {
        one_of(
            "the encoding",
            &name.string_or("utf8")?.to_lowercase().replace(['-', '_'], "").into(),
            ENCODINGS,
        )
    }

    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Encoding::Utf8 => Some(text.into()),
            Encoding::Narrow(last) => text.chars().map(|c| (c <= last).then_some(c as u8)).collect(),
            Encoding::Utf16 { big_endian, marked } => {
                let units = marked.then_some(0xfeff).into_iter().chain(text.encode_utf16());
                Some(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
            }
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        match self {
            Encoding::Utf8 => str::from_utf8(bytes).ok().map(str::to_owned),
            Encoding::Narrow(last) => {
                bytes.iter().map(|&byte| Some(char::from(byte)).filter(|&c| c <= last)).collect()
            }
            Encoding::Utf16 { big_endian, marked } => {
                let (big_endian, bytes) = match bytes {
                    [0xff, 0xfe, rest @ ..] if marked => (false, rest),
                    [0xfe, 0xff, rest @ ..] if marked => (true, rest),
                    _ => (big_endian, bytes),
                };
                let (pairs, []) = bytes.as_chunks() else { return None };
                let units = pairs.iter().copied().map(if big_endian {
                    u16::from_be_bytes
                } else {
                    u16::from_le_bytes
                });
                char::decode_utf16(units).map(std::result::Result::ok).collect()
            }
        }
    }
}

/// The text encoding, and whether the alphabet is the one for URLs.
fn base64_options(args: Args) -> Result<(Encoding, bool)> {
    let [encoding, urlsafe] = args.bind(["encoding", "urlsafe"])?;
    Ok((Encoding::named(encoding)?, urlsafe.flag_or(false)?))
}

fn bytes_of(templar: &Templar, value: &Value, encoding: Encoding) -> Result<Arc<[u8]>> {
    if let Value::Bytes(bytes) = value {
        return Ok(bytes.clone());
    }
    let encoded = encoding.encode(&stringify(templar, value)?).map(Arc::from);
    encoded.ok_or_else(|| Error::invalid("the text has a character that this encoding lacks"))
}

fn b64encode(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (encoding, urlsafe) = base64_options(args)?;
    Ok(if urlsafe { URL_SAFE } else { STANDARD }.encode(bytes_of(templar, &value, encoding)?).into())
}

/// Content that is not text stays bytes, so that it can be written or encoded again without loss.
fn b64decode(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (encoding, urlsafe) = base64_options(args)?;
    let bytes = decode_leniently(&stringify(templar, &value)?, urlsafe)
        .ok_or_else(|| Error::invalid("the text is not Base64: its length or its padding is wrong"))?;
    Ok(encoding.decode(&bytes).map_or_else(|| Value::Bytes(bytes.into()), Value::from))
}

/// Python skips characters outside the alphabet and stops at the first complete padding.
fn decode_leniently(text: &str, urlsafe: bool) -> Option<Vec<u8>> {
    const CONFIG: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone);
    let mut digits = Vec::with_capacity(text.len());
    let mut padding = 0;
    for byte in text.bytes() {
        let digit = match byte {
            b'-' if urlsafe => b'+',
            b'_' if urlsafe => b'/',
            b'=' if digits.len() % 4 >= 2 => {
                padding += 1;
                if digits.len() % 4 + padding == 4 { break } else { continue }
            }
            _ if byte.is_ascii_alphanumeric() || b"+/".contains(&byte) => byte,
            _ => continue,
        };
        digits.push(digit);
        padding = 0;
    }
    let complete = (digits.len() + padding) % 4 == 0;
    GeneralPurpose::new(&alphabet::STANDARD, CONFIG).decode(digits).ok().filter(|_| complete)
}

fn digest_filter<D: Digest>(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    Ok(hex::encode(D::digest(bytes_of(templar, &value, Encoding::Utf8)?)).into())
}

const DIGESTS: Family = &[
    ("sha1", digest_filter::<sha1::Sha1>),
    ("md5", digest_filter::<md5::Md5>),
    ("sha224", digest_filter::<sha2::Sha224>),
    ("sha256", digest_filter::<sha2::Sha256>),
    ("sha384", digest_filter::<sha2::Sha384>),
    ("sha512", digest_filter::<sha2::Sha512>),
    ("sha512_224", digest_filter::<sha2::Sha512_224>),
    ("sha512_256", digest_filter::<sha2::Sha512_256>),
    ("sha3_224", digest_filter::<sha3::Sha3_224>),
    ("sha3_256", digest_filter::<sha3::Sha3_256>),
    ("sha3_384", digest_filter::<sha3::Sha3_384>),
    ("sha3_512", digest_filter::<sha3::Sha3_512>),
    ("blake2b", digest_filter::<blake2::Blake2b512>),
    ("blake2s", digest_filter::<blake2::Blake2s256>),
];

fn hash(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [kind] = args.bind(["hashtype"])?;
    let kind = kind.string_or("sha1")?.to_lowercase();
    one_of("the hash type", &kind.into(), DIGESTS)?(templar, value, Args::default())
}

fn to_uuid(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [namespace] = args.bind(["namespace"])?;
    let namespace = namespace.string_or("361E6D51-FAEC-444A-9079-341386DA8E2E")?;
    let digits = namespace.trim_start_matches("urn:uuid:").replace(['-', '{', '}'], "");
    let namespace = hex::decode(digits).ok().filter(|bytes| bytes.len() == 16);
    let namespace = namespace.ok_or_else(|| Error::invalid("the namespace is not a UUID"))?;
    let name = bytes_of(templar, &value, Encoding::Utf8)?;
    let mut bytes = sha1::Sha1::new().chain_update(namespace).chain_update(name).finalize();
    // Version 5, and the variant of RFC 4122.
    bytes[6] = bytes[6] & 0x0f | 0x50;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-").into())
}

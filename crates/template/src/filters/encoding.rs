//! Base64, digests and name-based UUIDs.

use std::sync::Arc;

use aplomb_pytext::Encoding;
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

/// UTF-8, unless the argument names another.
pub fn encoding_named(name: Option<Value>) -> Result<Encoding> {
    Encoding::named(&name.string_or("utf8")?).map_err(|error| Error::invalid(error.to_string()))
}

/// The text encoding, and whether the alphabet is the one for URLs.
fn base64_options(args: Args) -> Result<(Encoding, bool)> {
    let [encoding, urlsafe] = args.bind(["encoding", "urlsafe"])?;
    Ok((encoding_named(encoding)?, urlsafe.flag_or(false)?))
}

fn bytes_of(templar: &Templar, value: &Value, encoding: Encoding) -> Result<Arc<[u8]>> {
    if let Value::Bytes(bytes) = value {
        return Ok(bytes.clone());
    }
    let encoded = encoding.encode_strictly(&stringify(templar, value)?).map(Arc::from);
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
    Ok(encoding.decode_strictly(&bytes).map_or_else(|| Value::Bytes(bytes.into()), Value::from))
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
    Ok(hex::encode(D::digest(bytes_of(templar, &value, Encoding::UTF_8)?)).into())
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
    let name = bytes_of(templar, &value, Encoding::UTF_8)?;
    let mut bytes = sha1::Sha1::new().chain_update(namespace).chain_update(name).finalize();
    // Version 5, and the variant of RFC 4122.
    bytes[6] = bytes[6] & 0x0f | 0x50;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-").into())
}

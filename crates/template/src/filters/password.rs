//! Password hashes in the formats of crypt(3).

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use md5::{Digest, Md5};

use super::input::{Optional, one_of, stringify};
use super::numbers::to_integer;
use super::{Family, Random};
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[("password_hash", filter)];

const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// Hashing takes time by the square of the length.
const LONGEST_PASSWORD: usize = 4096;
/// Past these, one hash takes many seconds, and so does each login.
const MAX_SHA_ROUNDS: u32 = 10_000_000;
const MAX_BCRYPT_COST: u32 = 18;

#[derive(Clone, Copy, Debug, Default)]
pub struct HashOptions<'a> {
    /// Without one, a salt is drawn at random.
    pub salt: Option<&'a str>,
    pub salt_size: Option<usize>,
    pub rounds: Option<u32>,
    /// The variant of bcrypt, such as `2b`.
    pub ident: Option<&'a str>,
}

#[derive(Clone, Copy)]
struct Scheme {
    longest_salt: usize,
    hash: fn(&[u8], &str, &HashOptions) -> Result<String>,
}

const SHA512: Scheme = Scheme { longest_salt: 16, hash: sha512_crypt };
const SHA256: Scheme = Scheme { longest_salt: 16, hash: sha256_crypt };
const MD5: Scheme = Scheme { longest_salt: 8, hash: md5_crypt };
const BCRYPT: Scheme = Scheme { longest_salt: 22, hash: bcrypt };
const SCHEMES: &[(&str, Scheme)] = &[
    ("sha512", SHA512),
    ("sha512_crypt", SHA512),
    ("sha256", SHA256),
    ("sha256_crypt", SHA256),
    ("md5", MD5),
    ("md5_crypt", MD5),
    ("bcrypt", BCRYPT),
    ("blowfish", BCRYPT),
];

/// `scheme` is a name that the filter or the `password` lookup takes, such as `sha512` or `sha512_crypt`.
pub fn password_hash(password: &str, name: &str, options: &HashOptions) -> Result<String> {
    let scheme = one_of("the hash type", &name.into(), SCHEMES)?;
    if password.len() > LONGEST_PASSWORD || password.contains('\0') {
        return Err(Error::invalid(format!(
            "a password must have at most {LONGEST_PASSWORD} bytes and no NUL"
        )));
    }
    if options.salt.map(str::len).or(options.salt_size).is_some_and(|size| size > scheme.longest_salt) {
        return Err(Error::invalid(format!("the salt is longer than {} characters", scheme.longest_salt)));
    }
    let salt = match options.salt {
        Some(salt) if salt.bytes().all(|byte| ALPHABET.contains(&byte)) => salt.to_owned(),
        Some(_) => return Err(Error::invalid("a salt can hold only letters, digits, `.` and `/`")),
        None => {
            let letter = |_| Random::system().below(64).map(|index| char::from(ALPHABET[index as usize]));
            (0..options.salt_size.unwrap_or(scheme.longest_salt)).map(letter).collect::<Result<_>>()?
        }
    };
    // A hash is slow on purpose, and every host asks for the same one.
    static KNOWN: LazyLock<Mutex<HashMap<String, String>>> = LazyLock::new(Mutex::default);
    let key = format!("{name}\0{password}\0{salt}\0{:?}\0{:?}", options.rounds, options.ident);
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(hash) = known().get(&key) {
        return Ok(hash.clone());
    }
    let hash = (scheme.hash)(password.as_bytes(), &salt, options)?;
    known().extend(options.salt.map(|_| (key, hash.clone())));
    Ok(hash)
}

fn filter(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [scheme, salt, salt_size, rounds, ident] =
        args.bind(["hashtype", "salt", "salt_size", "rounds", "ident"])?;
    let text = |value: Option<Value>| value.given().map(|value| value.to_text()).transpose();
    let count = |value: Option<Value>| {
        let read = |value| Ok::<_, Error>(to_integer(&value)?.clamp(0, u32::MAX.into()) as u32);
        value.given().map(read).transpose().map(|count| count.filter(|&count| count > 0))
    };
    let (salt, ident) = (text(salt)?, text(ident)?);
    let options = HashOptions {
        salt: salt.as_deref().filter(|salt| !salt.is_empty()),
        salt_size: count(salt_size)?.map(|size| size as usize),
        rounds: count(rounds)?,
        ident: ident.as_deref(),
    };
    if options.salt.is_none() {
        templar.scope().note_volatile()?;
    }
    password_hash(&stringify(templar, &value)?, &scheme.string_or("sha512")?, &options).map(Value::from)
}

/// crypt's Base64: each group of digest bytes is one number, written from its low end.
fn encode<const N: usize>(
    digest: &[u8],
    triples: impl Iterator<Item = [usize; 3]>,
    last: [usize; N],
) -> String {
    let mut text = String::new();
    let mut write = |group: &[usize]| {
        let number = group.iter().fold(0, |number, &index| number << 8 | usize::from(digest[index]));
        text.extend((0..=group.len()).map(|place| char::from(ALPHABET[number >> (6 * place) & 63])));
    };
    triples.for_each(|triple| write(&triple));
    write(&last);
    text
}

/// The parameters, and how the hash states them.
fn sha_rounds(rounds: u32) -> Result<(sha_crypt::Params, String)> {
    let params = sha_crypt::Params::new(rounds).ok().filter(|_| rounds <= MAX_SHA_ROUNDS);
    let params =
        params.ok_or_else(|| Error::invalid(format!("`rounds` must be from 1000 to {MAX_SHA_ROUNDS}")))?;
    Ok((params, if rounds == 5000 { String::new() } else { format!("rounds={rounds}$") }))
}

fn sha512_crypt(password: &[u8], salt: &str, options: &HashOptions) -> Result<String> {
    let (params, rounds) = sha_rounds(options.rounds.unwrap_or(656_000))?;
    let digest = sha_crypt::sha512_crypt(password, salt.as_bytes(), params);
    let triples = (0..21).map(|n| [0, 21, 42].map(|offset| (n * 22 + offset) % 63));
    Ok(format!("$6${rounds}{salt}${}", encode(&digest, triples, [63])))
}

fn sha256_crypt(password: &[u8], salt: &str, options: &HashOptions) -> Result<String> {
    let (params, rounds) = sha_rounds(options.rounds.unwrap_or(535_000))?;
    let digest = sha_crypt::sha256_crypt(password, salt.as_bytes(), params);
    let triples = (0..10).map(|n| [0, 10, 20].map(|offset| (n * 21 + offset) % 30));
    Ok(format!("$5${rounds}{salt}${}", encode(&digest, triples, [31, 30])))
}

fn md5_crypt(password: &[u8], salt: &str, _: &HashOptions) -> Result<String> {
    let inner = Md5::digest([password, salt.as_bytes(), password].concat());
    let mut start = [password, b"$1$", salt.as_bytes()].concat();
    start.extend(inner.iter().cycle().take(password.len()));
    let bits = (0..usize::BITS - password.len().leading_zeros()).map(|bit| password.len() >> bit & 1);
    start.extend(bits.map(|bit| if bit == 1 { 0 } else { password[0] }));
    let digest = (0..1000).fold(Md5::digest(start), |digest, round| {
        let (first, last) = if round % 2 == 1 { (password, &digest[..]) } else { (&digest[..], password) };
        let unless_multiple = |of, bytes| if round % of == 0 { &[][..] } else { bytes };
        Md5::digest([first, unless_multiple(3, salt.as_bytes()), unless_multiple(7, password), last].concat())
    });
    let triples = (0..5).map(|n| [n, n + 6, if n == 4 { 5 } else { n + 12 }]);
    Ok(format!("$1${salt}${}", encode(&digest, triples, [11])))
}

fn bcrypt(password: &[u8], salt: &str, options: &HashOptions) -> Result<String> {
    const CONFIG: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone);
    let version = match options.ident.unwrap_or("2b") {
        "2a" => bcrypt::Version::TwoA,
        "2b" => bcrypt::Version::TwoB,
        "2y" => bcrypt::Version::TwoY,
        _ => return Err(Error::invalid("`ident` must be one of 2a, 2b, 2y")),
    };
    let salt = GeneralPurpose::new(&base64::alphabet::BCRYPT, CONFIG).decode(salt).ok();
    let salt = salt
        .and_then(|salt| salt.try_into().ok())
        .ok_or_else(|| Error::invalid("a bcrypt salt has 22 characters"))?;
    let cost = Some(options.rounds.unwrap_or(12)).filter(|cost| *cost <= MAX_BCRYPT_COST);
    let hash = cost.and_then(|cost| bcrypt::hash_with_salt(password, cost, salt).ok());
    let hash = hash.ok_or_else(|| Error::invalid(format!("`rounds` must be from 4 to {MAX_BCRYPT_COST}")))?;
    Ok(hash.format_for_version(version))
}

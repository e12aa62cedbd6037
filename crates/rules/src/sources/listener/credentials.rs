//! Who may post, and keeping their credentials out of events.

use aplomb_template::{Result, Text, Value};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName};
use sha1::Sha1;
use sha2::{Sha256, Sha384, Sha512};

use crate::Variables;
use crate::rulebook::Options;

pub const KEYS: &[&str] = &["token", "hmac_secret", "hmac_algo", "hmac_header", "hmac_format"];
const DEFAULT_HEADER: &str = "x-hub-signature-256";
/// A header with one of these in its name is left out of events.
const SECRET_WORDS: [&str; 7] =
    ["authorization", "cookie", "token", "secret", "signature", "password", "api-key"];
/// A shorter secret would be found in ordinary text.
const SHORTEST_MASKED: usize = 8;
const MASK: &str = "********";

pub struct Credentials {
    token: Option<Text>,
    signature: Option<Signature>,
}

struct Signature {
    secret: Text,
    algorithm: &'static str,
    header: HeaderName,
    is_hex: bool,
}

impl Credentials {
    pub fn read(options: &Options, variables: &Variables) -> Result<Credentials> {
        // A variable that came out empty must not leave the listener open.
        let secret = |key| match options.text(key)? {
            None if !options.has(key) => Ok(None),
            Some(text) if !text.trim().is_empty() => Ok(Some(text)),
            _ => Err(options.fault(key, "is empty")),
        };
        let signature = secret("hmac_secret")?.map(|secret| Signature::read(options, secret)).transpose()?;
        if let Some(key) = KEYS[2..].iter().find(|key| signature.is_none() && options.has(key)) {
            return Err(options.fault(key, "needs an `hmac_secret` beside it"));
        }
        let credentials = Credentials { token: secret("token")?.map(|token| token.trim().into()), signature };
        credentials.secrets().for_each(|secret| variables.loader.masker().add(secret));
        Ok(credentials)
    }

    pub fn are_required(&self) -> bool {
        self.token.is_some() || self.signature.is_some()
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        let secrets = self.token.iter().chain(self.signature.iter().map(|signature| &signature.secret));
        secrets.map(Text::as_str).filter(|secret| secret.len() >= SHORTEST_MASKED)
    }

    pub fn accepts_token(&self, headers: &HeaderMap) -> bool {
        let Some(token) = &self.token else { return true };
        let given = headers
            .get(AUTHORIZATION)
            .and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // Comparing digests takes the same time wherever the texts differ, and whatever their lengths.
        let digest = |text: &str| keyed::<Hmac<Sha256>>("", text.as_bytes());
        given.is_some_and(|(_, given)| {
            digest(given.trim()).verify(&digest(token).finalize().into_bytes()).is_ok()
        })
    }

    pub fn accepts_body(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        self.signature.as_ref().is_none_or(|signature| signature.verifies(headers, body) == Some(true))
    }

    pub fn is_secret_header(&self, name: &HeaderName) -> bool {
        SECRET_WORDS.iter().any(|word| name.as_str().contains(word))
            || self.signature.as_ref().is_some_and(|signature| signature.header == name)
    }

    /// A sender may repeat its secret in the path, a header or the payload.
    pub fn scrub(&self, value: Value) -> Value {
        let has_secret = |text: &str| self.secrets().any(|secret| text.contains(secret));
        if value.find(&mut |part| part.as_str().is_some_and(has_secret)).is_none() {
            value
        } else {
            self.masked(&value)
        }
    }

    fn masked(&self, value: &Value) -> Value {
        match value {
            Value::Str(text) => {
                self.secrets().fold(text.to_string(), |text, secret| text.replace(secret, MASK)).into()
            }
            Value::List(items) => items.iter().map(|item| self.masked(item)).collect(),
            Value::Dict(dict) => Value::Dict(std::sync::Arc::new(
                dict.iter().map(|(key, item)| (self.masked(key), self.masked(item))).collect(),
            )),
            _ => value.clone(),
        }
    }
}

impl Signature {
    fn read(options: &Options, secret: Text) -> Result<Signature> {
        let header = options.text("hmac_header")?.unwrap_or_else(|| DEFAULT_HEADER.into());
        Ok(Signature {
            secret,
            algorithm: options
                .choice("hmac_algo", &["sha1", "sha256", "sha384", "sha512"])?
                .unwrap_or("sha256"),
            header: header
                .parse()
                .map_err(|_| options.fault("hmac_header", "is not the name of a header"))?,
            is_hex: options.choice("hmac_format", &["hex", "base64"])? != Some("base64"),
        })
    }

    fn verifies(&self, headers: &HeaderMap, body: &[u8]) -> Option<bool> {
        let given = headers.get(&self.header)?.to_str().ok()?;
        let given =
            given.strip_prefix(self.algorithm).and_then(|rest| rest.strip_prefix('=')).unwrap_or(given);
        let tag = if self.is_hex { hex::decode(given).ok()? } else { STANDARD.decode(given).ok()? };
        let verdict = match self.algorithm {
            "sha1" => keyed::<Hmac<Sha1>>(&self.secret, body).verify_slice(&tag),
            "sha384" => keyed::<Hmac<Sha384>>(&self.secret, body).verify_slice(&tag),
            "sha512" => keyed::<Hmac<Sha512>>(&self.secret, body).verify_slice(&tag),
            _ => keyed::<Hmac<Sha256>>(&self.secret, body).verify_slice(&tag),
        };
        Some(verdict.is_ok())
    }
}

fn keyed<M: Mac + KeyInit>(key: &str, message: &[u8]) -> M {
    M::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length").chain_update(message)
}

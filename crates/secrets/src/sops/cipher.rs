//! One value as `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::{AesGcm, aes::Aes256};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::tree::Kind;
use crate::fault::{Fault, Result};

pub const PREFIX: &str = "ENC[AES256_GCM,data:";
const TAG_BYTES: usize = 16;
const KINDS: [(Kind, &str); 7] = [
    (Kind::Str, "str"),
    (Kind::Str, "bytes"),
    (Kind::Int, "int"),
    (Kind::Float, "float"),
    (Kind::Bool, "bool"),
    (Kind::Time, "time"),
    (Kind::Comment, "comment"),
];

/// A file's data key.
#[derive(Clone)]
pub struct Cipher(AesGcm<Aes256, U32>);

pub fn is_encrypted(bytes: &[u8]) -> bool {
    bytes.starts_with(PREFIX.as_bytes())
}

impl Cipher {
    pub fn new(key: &[u8]) -> Result<Cipher> {
        AesGcm::new_from_slice(key).map(Cipher).map_err(|_| Fault::new("its data key is damaged"))
    }

    /// `place` is authenticated too, so that a value cannot be moved to another key.
    pub fn encrypt(&self, kind: Kind, clear: &[u8], place: &str) -> Result<String> {
        let mut nonce = [0; 32];
        getrandom::fill(&mut nonce)?;
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: clear, aad: place.as_bytes() });
        let sealed = sealed.map_err(|_| Fault::new("a value is too long to encrypt"))?;
        let (data, tag) = sealed.split_at(clear.len());
        let [data, nonce, tag] = [data, &nonce, tag].map(|bytes| BASE64_STANDARD.encode(bytes));
        let kind = KINDS.iter().find(|(known, _)| *known == kind).map_or("", |(_, name)| name);
        Ok(format!("{PREFIX}{data},iv:{nonce},tag:{tag},type:{kind}]"))
    }

    pub fn decrypt(&self, sealed: &str, place: &str) -> Option<(Kind, Vec<u8>)> {
        let (data, rest) = sealed.trim_end().strip_prefix(PREFIX)?.strip_suffix(']')?.split_once(",iv:")?;
        let (nonce, rest) = rest.split_once(",tag:")?;
        let (tag, kind) = rest.split_once(",type:")?;
        let [data, nonce, tag] = [data, nonce, tag].map(|text| BASE64_STANDARD.decode(text).ok());
        let nonce: [u8; 32] = nonce?.try_into().ok()?;
        let message = [data?, tag.filter(|tag| tag.len() == TAG_BYTES)?].concat();
        let clear = self.0.decrypt(&nonce.into(), Payload { msg: &message, aad: place.as_bytes() }).ok()?;
        let (kind, _) = KINDS.iter().find(|(_, name)| *name == kind)?;
        // The type is not authenticated, and only text is quoted when it is written.
        let fits = matches!(kind, Kind::Str | Kind::Comment)
            || clear.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.:".contains(byte));
        fits.then_some((*kind, clear))
    }
}

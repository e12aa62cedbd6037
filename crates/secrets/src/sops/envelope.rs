//! Plain age files in ASCII armor, for the same keys as SOPS files.

use std::io::Write;

use age::armor::{ArmoredWriter, Format};
use age::secrecy::ExposeSecret;
use zeroize::Zeroizing;

use super::Keys;
pub use super::recipients::is_native as is_recipient;
use crate::fault::{Fault, Result};

pub fn seal(clear: &[u8], recipients: &[String]) -> Result<String> {
    let parsed: Option<Vec<_>> = recipients.iter().map(|name| super::recipients::parse(name)).collect();
    let parsed = parsed.ok_or_else(|| Fault::new("a recipient is not an age public key"))?;
    let encryptor = age::Encryptor::with_recipients(parsed.iter().map(|recipient| &**recipient));
    let encryptor = encryptor.map_err(|error| Fault::new(error.to_string()))?;
    let write = || {
        let mut writer =
            encryptor.wrap_output(ArmoredWriter::wrap_output(Vec::new(), Format::AsciiArmor)?)?;
        writer.write_all(clear)?;
        writer.finish()?.finish()
    };
    write()
        .map(|armor| String::from_utf8_lossy(&armor).into_owned())
        .map_err(|error| Fault::new(error.to_string()))
}

pub fn open(sealed: &str, recipients: &[String], keys: &Keys) -> Result<Zeroizing<Vec<u8>>> {
    let wrapped: Vec<(&str, &str)> = recipients.iter().map(|name| (name.as_str(), sealed)).collect();
    let why = || if keys.has_any(recipients) { "it is damaged".to_owned() } else { keys.shortfall() };
    keys.unwrap_any(&wrapped).ok_or_else(|| Fault::new(why()))
}

/// The text of a key file.
pub fn new_identity() -> Zeroizing<String> {
    Zeroizing::new(format!("{}\n", age::pq::Identity::generate().to_string().expose_secret()))
}

/// The public half of the first key in a key file.
pub fn recipient_of(keys: &str) -> Option<String> {
    keys.lines().map(str::trim).find_map(|line| {
        let classic = || Some(line.parse::<age::x25519::Identity>().ok()?.to_public().to_string());
        line.parse::<age::pq::Identity>()
            .ok()
            .map(|identity| identity.to_public().to_string())
            .or_else(classic)
    })
}

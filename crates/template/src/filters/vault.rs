//! Ansible Vault, with a password that the template gives.

use aplomb_secrets::{Password, Vault, VaultError};

use super::Family;
use super::input::{Optional, string};
use crate::{Args, Error, Result, Templar, Text, Value};

pub const FILTERS: Family = &[("unvault", unvault), ("vault", vault)];

fn keyed(secret: &Value, id: Option<Value>) -> Result<Vault> {
    let id = Some(id.string_or("filter_default")?.to_string());
    Ok(Vault::new(vec![Password { id, bytes: string(secret)?.as_bytes().to_vec() }]))
}

fn failure(error: VaultError) -> Error {
    Error::invalid(error.to_string())
}

fn vault(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let ([secret], [salt, id, wrap]) = args.bind_required(["secret"], ["salt", "vault_id", "wrap_object"])?;
    let (vault, clear) = (keyed(&secret, id)?, string(&value)?.as_bytes());
    let sealed = match salt.given() {
        Some(salt) => vault.seal_with_salt(clear, None, string(&salt)?.as_bytes()),
        None => templar.scope().note_volatile().map(|()| vault.seal(clear, None))?,
    };
    let sealed = Text::from(sealed.map_err(failure)?);
    Ok(if wrap.flag_or(false)? { Value::Sealed(sealed) } else { sealed.into() })
}

fn unvault(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let ([secret], [id]) = args.bind_required(["secret"], ["vault_id"])?;
    let sealed = string(&value)?.as_bytes();
    if !Vault::is_sealed(sealed) {
        return Ok(value);
    }
    let clear = keyed(&secret, id)?.open(sealed).map_err(failure)?;
    let clear =
        String::from_utf8(clear).map_err(|_| Error::invalid("the vaulted value is not UTF-8 text"))?;
    templar.scope().note_secret(&clear);
    Ok(Text::from(clear).into_secret().into())
}

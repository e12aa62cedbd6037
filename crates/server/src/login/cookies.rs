//! What the browser keeps.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use axum::response::AppendHeaders;

use crate::access::guard;
use crate::app::App;
use crate::failure::Result;
use crate::store;

const ATTEMPT_COOKIE: &str = "aplomb_login";
const ATTEMPT_LIFE: Duration = Duration::from_secs(600);

type SetCookie = AppendHeaders<[(HeaderName, String); 1]>;

/// `Lax`, since the way back from the provider, and a link in an alert, come from other sites.
pub fn set(app: &App, name: &str, value: &str, life: Duration) -> SetCookie {
    let secure = if app.url.starts_with("https:") { "; Secure" } else { "" };
    let line = format!("{name}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", life.as_secs());
    AppendHeaders([(header::SET_COOKIE, line)])
}

/// One trip to the provider. Its state, nonce and PKCE verifier all follow from a secret that only the browser
/// has, so any replica can finish it, and beginning one stores nothing.
#[derive(Clone)]
pub struct Attempt {
    secret: String,
    pub next: String,
}

impl Attempt {
    pub fn new(next: &str) -> Result<Attempt> {
        Ok(Attempt { secret: store::random_hex::<32>()?, next: next.to_owned() })
    }

    pub fn in_request(headers: &HeaderMap) -> Option<Attempt> {
        let (secret, next) = guard::cookie(headers, ATTEMPT_COOKIE)?.split_once('.')?;
        Some(Attempt { secret: secret.to_owned(), next: String::from_utf8(hex::decode(next).ok()?).ok()? })
    }

    pub fn cookie(&self, app: &App) -> SetCookie {
        set(app, ATTEMPT_COOKIE, &format!("{}.{}", self.secret, hex::encode(&self.next)), ATTEMPT_LIFE)
    }

    pub fn forget(app: &App) -> SetCookie {
        set(app, ATTEMPT_COOKIE, "", Duration::ZERO)
    }

    pub fn state(&self) -> String {
        self.derive("aplomb login state")
    }

    pub fn has_state(&self, state: &str) -> bool {
        // `Hash` compares in constant time.
        blake3::hash(state.as_bytes()) == blake3::hash(self.state().as_bytes())
    }

    pub fn nonce(&self) -> String {
        self.derive("aplomb login nonce")
    }

    pub fn verifier(&self) -> String {
        self.derive("aplomb login verifier")
    }

    fn derive(&self, purpose: &str) -> String {
        hex::encode(blake3::derive_key(purpose, self.secret.as_bytes()))
    }
}

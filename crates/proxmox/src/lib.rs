//! Reads the API of Proxmox VE. It has no way to send a write, and all text that it gives is untrusted.

mod api;
mod backup;
mod guest;
mod login;
mod rights;

use aplomb_template::Value;

pub use api::{Api, Server};
pub use backup::backed_up;
pub use guest::Guest;
pub use login::Login;
pub use rights::Rights;

/// `None` if the answer lacks it.
pub fn field<'a>(answer: &'a Value, name: &str) -> &'a Value {
    answer.as_dict().and_then(|fields| fields.get(name)).unwrap_or(&Value::None)
}

/// Empty if the answer lacks it.
pub fn text<'a>(answer: &'a Value, name: &str) -> &'a str {
    field(answer, name).as_str().unwrap_or_default()
}

/// The API writes flags as 0 and 1, and at times as text.
pub fn is_set(answer: &Value, name: &str) -> bool {
    field(answer, name).as_int().is_some_and(|flag| flag != 0) || text(answer, name) == "1"
}

/// The server's words, fit for a message.
pub fn printable(words: &str) -> String {
    words.trim().chars().take(200).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

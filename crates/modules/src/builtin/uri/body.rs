//! The body of a request, in each `body_format`.

use aplomb_protocol::Data;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::params::text_of;
use crate::{Failure, Result, choices};

const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b' ');

choices! {
    pub enum Format { Form = "form-urlencoded", Json = "json", Raw = "raw" }
}

impl Format {
    pub fn content_type(self) -> Option<&'static str> {
        match self {
            Format::Form => Some("application/x-www-form-urlencoded"),
            Format::Json => Some("application/json"),
            Format::Raw => None,
        }
    }

    /// The controller has written JSON already, as it does for `copy`.
    pub fn encode(self, body: &Data) -> Result<String> {
        match (self, body) {
            (Format::Form, Data::Map(fields)) => {
                Ok(form(fields.iter().map(|(name, value)| (name.clone(), value))))
            }
            (Format::Form, Data::List(pairs)) => {
                let pairs = pairs.iter().map(|pair| match pair {
                    Data::List(pair) if pair.len() == 2 => Ok((text_of(&pair[0]), &pair[1])),
                    _ => {
                        Err(Failure::new("failed to parse body as form_urlencoded: each item must be a pair"))
                    }
                });
                Ok(form(pairs.collect::<Result<Vec<_>>>()?))
            }
            (_, Data::Map(_) | Data::List(_)) => {
                Err(Failure::new("body must be text, unless body_format is json or form-urlencoded"))
            }
            (_, scalar) => Ok(text_of(scalar)),
        }
    }
}

fn form<'d>(pairs: impl IntoIterator<Item = (String, &'d Data)>) -> String {
    let escape = |text: &str| utf8_percent_encode(text, RESERVED).to_string().replace(' ', "+");
    let mut written = Vec::new();
    for (name, value) in pairs {
        let values = if let Data::List(values) = value { values } else { std::slice::from_ref(value) };
        let values = values.iter().filter(|value| **value != Data::Null);
        written.extend(values.map(|value| format!("{}={}", escape(&name), escape(&text_of(value)))));
    }
    written.join("&")
}

//! What the event stream carries.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Rises with each event, so a reader can resume after the last that it had.
    pub number: i64,
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub tenant: String,
    /// Such as `verdict` or `order`.
    pub event: String,
    pub project: Option<String>,
    pub host: Option<String>,
    pub message: String,
    /// The keys of this kind of event.
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

impl Event {
    /// It gets its number when it is stored.
    pub fn new(tenant: &str, event: &str, message: impl Into<String>) -> Event {
        Event {
            number: 0,
            time: Timestamp::now(),
            tenant: tenant.to_owned(),
            event: event.to_owned(),
            project: None,
            host: None,
            message: message.into(),
            more: Map::new(),
        }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Event {
        self.more.insert(key.to_owned(), serde_json::json!(value));
        self
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventPage {
    /// Oldest first.
    pub events: Vec<Event>,
    /// The `after` that gives the next page.
    pub next: i64,
    /// Events after the given number may be gone: they were past the history's age, or a backup was restored.
    pub gap: bool,
}

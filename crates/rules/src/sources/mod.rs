//! Where events come from. Each kind reads its options, and later starts and feeds its ruleset.

mod changes;
mod file_watch;
mod followed;
mod listener;
mod scripted;
mod server;
mod url_check;

use aplomb_template::{Error, Origin, Result, Text, Value};
use futures_util::future::LocalBoxFuture;

use crate::Variables;
use crate::filters::Filter;
use crate::reactor::Feed;
use crate::rulebook::Entry;

/// It ends with the source.
type Running = LocalBoxFuture<'static, Result<()>>;

trait Kind {
    /// Whatever it watches or listens on is open when this returns.
    fn start(&self, feed: Feed) -> Result<Running>;

    /// It sends the same events at every start, so nothing of them needs to outlive the process.
    fn is_scripted(&self) -> bool {
        false
    }
}

type Reader = fn(&Entry, &Variables) -> Result<Box<dyn Kind>>;

const KINDS: [(&str, Reader); 11] = [
    ("alertmanager", listener::alertmanager),
    ("file_watch", file_watch::read),
    ("generic", scripted::generic),
    ("journald", followed::journald),
    ("range", scripted::range),
    ("url_check", url_check::read),
    ("webhook", listener::webhook),
    ("aplomb.agent", followed::agent),
    ("aplomb.drift", changes::drift),
    ("aplomb.guards", changes::guards),
    ("aplomb.server", server::read),
];

pub struct Source {
    pub name: Text,
    /// As it was written.
    pub kind_name: Text,
    pub filters: Vec<Filter>,
    kind: Box<dyn Kind>,
}

impl Source {
    pub fn read(written: &Value, origin: Option<&Origin>, variables: &Variables) -> Result<Source> {
        let value = variables.render(written).map_err(|error| error.at(origin))?;
        let entry = Entry::of(&value, "a source", &["name", "filters"], origin)?;
        let (field, origin) =
            (|key| value.as_dict()?.get(key).filter(|it| !it.is_none()), entry.name.origin());
        let read = KINDS.iter().find(|(name, _)| *name == entry.short_name());
        let (_, read) = read.ok_or_else(|| entry.unknown("a source", &KINDS.map(|(name, _)| name)))?;
        let filters = field("filters").map_or(Some(&[][..]), Value::as_list);
        let filters = filters.ok_or_else(|| Error::invalid("`filters` takes a list").at(origin))?;
        let filters = filters.iter().map(|filter| Filter::read(&Entry::of(filter, "a filter", &[], origin)?));
        Ok(Source {
            name: field("name").map_or(Ok(entry.name.clone()), Value::to_text)?,
            kind: read(&entry, variables).map_err(|error| error.at(origin))?,
            filters: filters.collect::<Result<_>>()?,
            kind_name: entry.name.clone(),
        })
    }

    pub fn start(&self, feed: Feed) -> Result<Running> {
        self.kind.start(feed)
    }

    pub fn is_scripted(&self) -> bool {
        self.kind.is_scripted()
    }
}

/// For `map_err`.
fn cannot<E: std::fmt::Display>(doing: impl std::fmt::Display) -> impl Fn(E) -> Error {
    move |error| Error::invalid(format!("cannot {doing}: {error}"))
}

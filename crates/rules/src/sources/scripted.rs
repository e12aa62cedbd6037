//! `range` and `generic`: events that the rulebook itself spells out.

use std::path::Path;
use std::time::Duration;

use aplomb_template::{Dict, Error, Result, Text, Value, limits, yaml};

use super::{Kind, Running, cannot};
use crate::Variables;
use crate::event::Random;
use crate::reactor::Feed;
use crate::rulebook::{Entry, Options};

#[derive(Clone, Copy)]
struct Range {
    limit: u64,
    delay: Duration,
}

pub fn range(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(&["limit", "delay"])?;
    let delay = options.seconds("delay")?.unwrap_or_default();
    Ok(Box::new(Range { limit: options.required("limit", Options::count)?, delay }))
}

impl Kind for Range {
    fn start(&self, feed: Feed) -> Result<Running> {
        let (Range { limit, delay }, key) = (*self, Value::from("i"));
        Ok(Box::pin(async move {
            for i in 0..limit {
                feed.send(Dict::from_iter([(key.clone(), i.into())])).await?;
                feed.pause(delay).await;
            }
            Ok(())
        }))
    }

    fn is_scripted(&self) -> bool {
        true
    }
}

const GENERIC_KEYS: &[&str] = &[
    "payload",
    "payload_file",
    "final_payload",
    "loop_count",
    "repeat_count",
    "randomize",
    "display",
    "create_index",
    "timestamp",
    "time_format",
    "blob_size",
    "startup_delay",
    "event_delay",
    "repeat_delay",
    "loop_delay",
    "shutdown_after",
    "shutdown_delay",
];

#[derive(Clone)]
struct Generic {
    events: Vec<Dict>,
    last: Option<Dict>,
    /// Below zero, for ever.
    loops: i64,
    repeats: u64,
    shuffles: bool,
    displays: bool,
    index_key: Option<Text>,
    time_format: Option<&'static str>,
    blob: Option<Value>,
    startup_delay: Duration,
    event_delay: Duration,
    repeat_delay: Duration,
    loop_delay: Duration,
    shutdown_after: Duration,
    /// ansible-rulebook's own examples have this key, which it does not read.
    has_shutdown_delay: bool,
}

pub fn generic(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(GENERIC_KEYS)?;
    let flag = |key| options.flag(key).map(Option::unwrap_or_default);
    let delay = |key| options.seconds(key).map(Option::unwrap_or_default);
    let time_format = options.choice("time_format", &["local", "iso8601", "epoch"])?.unwrap_or("local");
    let blob_size = limits::text_length(options.count("blob_size")?.unwrap_or(0))?;
    Ok(Box::new(Generic {
        events: payload(&options)?,
        last: options.dict("final_payload")?,
        loops: options.count("loop_count")?.unwrap_or(1),
        repeats: options.count("repeat_count")?.unwrap_or(1),
        shuffles: flag("randomize")?,
        displays: flag("display")?,
        index_key: options.text("create_index")?,
        time_format: flag("timestamp")?.then_some(time_format),
        blob: (blob_size > 0).then(|| "x".repeat(blob_size).into()),
        startup_delay: delay("startup_delay")?,
        event_delay: delay("event_delay")?,
        repeat_delay: delay("repeat_delay")?,
        loop_delay: delay("loop_delay")?,
        shutdown_after: delay("shutdown_after")?,
        has_shutdown_delay: options.has("shutdown_delay"),
    }))
}

fn payload(options: &Options) -> Result<Vec<Dict>> {
    let (key, payload) = match (options.get("payload"), options.text("payload_file")?) {
        (Some(payload), None) => ("payload", payload.clone()),
        (None, Some(name)) => {
            let text =
                aplomb_pytext::bounded::read_to_string(&*name).map_err(cannot(format!("read {name}")))?;
            ("payload_file", yaml::load(&text, Some(&Path::new(&*name).into()), false)?.value)
        }
        _ => return Err(Error::invalid("`generic` takes either `payload` or `payload_file`")),
    };
    let events =
        payload.as_list().unwrap_or(std::slice::from_ref(&payload)).iter().map(|it| it.as_dict().cloned());
    events.collect::<Option<_>>().ok_or_else(|| options.fault(key, "takes a list of mappings"))
}

impl Kind for Generic {
    fn start(&self, feed: Feed) -> Result<Running> {
        if self.has_shutdown_delay {
            let warning = Error::invalid("`shutdown_delay` has no effect, here as in ansible-rulebook");
            feed.warn(warning.with_hint("`shutdown_after` keeps the source open"));
        }
        Ok(Box::pin(self.clone().run(feed)))
    }

    fn is_scripted(&self) -> bool {
        true
    }
}

impl Generic {
    async fn run(mut self, feed: Feed) -> Result<()> {
        let (random, mut index) = (Random::new(), 0_u64..);
        feed.pause(self.startup_delay).await;
        let has_events = !self.events.is_empty() && self.repeats > 0;
        for turn in (0..u64::try_from(self.loops).unwrap_or(u64::MAX)).take_while(|_| has_events) {
            if turn > 0 {
                feed.pause(self.loop_delay).await;
            }
            if self.shuffles {
                (1..self.events.len()).for_each(|at| self.events.swap(at, random.below(at + 1)));
            }
            for event in &self.events {
                for _ in 0..self.repeats {
                    self.send(&feed, event, index.next()).await?;
                    feed.pause(self.repeat_delay).await;
                }
                feed.pause(self.event_delay).await;
            }
        }
        if let Some(last) = &self.last {
            self.send(&feed, last, index.next()).await?;
        }
        feed.pause(self.shutdown_after).await;
        Ok(())
    }

    async fn send(&self, feed: &Feed, written: &Dict, index: Option<u64>) -> Result<()> {
        let mut event = Dict::default();
        event.extend(self.index_key.clone().map(|key| (key.into(), index.into())));
        event.extend(self.blob.clone().map(|blob| ("blob".into(), blob)));
        event.extend(self.time_format.map(|format| ("timestamp".into(), timestamp(format))));
        event.extend(written.iter().map(|(key, value)| (key.clone(), value.clone())));
        if self.displays {
            feed.show(&event.clone().into());
        }
        feed.send(event).await
    }
}

fn timestamp(format: &str) -> Value {
    let now = jiff::Timestamp::now();
    let local = jiff::tz::TimeZone::system().to_datetime(now);
    match format {
        "epoch" => now.as_second().into(),
        "iso8601" => local.strftime("%FT%T%.6f").to_string().into(),
        _ => local.strftime("%F %T%.6f").to_string().into(),
    }
}

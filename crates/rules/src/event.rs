//! What every part needs to do with an event.

use std::cell::Cell;
use std::sync::Arc;

use aplomb_template::{Dict, Text, Value, dict};
use jiff::Timestamp;

/// Milliseconds since 1970, or a length of time.
pub type Millis = i64;

/// The most, by [`weight`], for a ruleset's queue, for what its rules hold, and for what comes at one time.
pub const MAX_BYTES: usize = 64 << 20;

/// The value along a path of keys and list positions.
pub fn dig<'v, 'p>(value: &'v Value, path: impl IntoIterator<Item = &'p str>) -> Option<&'v Value> {
    path.into_iter().try_fold(value, |value, step| match value {
        Value::Dict(dict) => dict.get(step),
        _ => value.as_list()?.get(step.parse::<usize>().ok()?),
    })
}

/// The event's `meta`, which replaces anything of that name that is no mapping.
pub fn meta_of(event: &mut Dict) -> &mut Dict {
    let meta = event.entry("meta".into()).or_default();
    if meta.as_dict().is_none() {
        *meta = Dict::default().into();
    }
    match meta {
        Value::Dict(meta) => Arc::make_mut(meta),
        _ => unreachable!("it was just made a mapping"),
    }
}

/// Roughly the bytes that a value takes in memory.
pub fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Str(text) => 128 + text.len(),
            Value::List(items) | Value::Tuple(items) => 64 + items.iter().map(weight).sum::<usize>(),
            Value::Dict(dict) => {
                192 + dict.iter().map(|(key, item)| weight(key) + weight(item)).sum::<usize>()
            }
            _ => 0,
        }
}

/// The names in the events' `meta.hosts`, if any has one.
pub fn named_hosts<'e>(events: impl IntoIterator<Item = &'e Value>) -> Option<Vec<String>> {
    let mut names: Option<Vec<String>> = None;
    for hosts in events.into_iter().filter_map(|event| dig(event, ["meta", "hosts"])) {
        let names = names.get_or_insert_default();
        match hosts {
            Value::Str(text) => names.extend(text.split([',', ';']).map(|name| name.trim().to_owned())),
            _ => names.extend(hosts.as_list().unwrap_or_default().iter().map(Value::to_string)),
        }
    }
    names
}

/// Quick numbers that differ from run to run. They are no secrets.
pub struct Random(Cell<u64>);

impl Random {
    pub fn new() -> Random {
        Random::seeded(getrandom::u64().unwrap_or_else(|_| Timestamp::now().as_nanosecond() as u64))
    }

    pub fn seeded(seed: u64) -> Random {
        Random(Cell::new(seed))
    }

    /// SplitMix64.
    pub fn next(&self) -> u64 {
        self.0.set(self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let mixed = (self.0.get() ^ (self.0.get() >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }

    fn uuid(&self) -> String {
        let mut bits = (u128::from(self.next()) << 64) | u128::from(self.next());
        let digit = |place: u8| {
            let nibble = (bits & 15) as usize;
            bits >>= if matches!(place, b'x' | b'y') { 4 } else { 0 };
            char::from(match place {
                b'x' => b"0123456789abcdef"[nibble],
                b'y' => b"89ab"[nibble & 3],
                fixed => fixed,
            })
        };
        b"xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".map(digit).iter().collect()
    }
}

/// Writes an event's origin, time and id into its `meta`.
pub struct Stamp {
    source: Value,
    /// Made once, since every event has them.
    keys: [Value; 4],
    random: Random,
}

impl Stamp {
    pub fn new(name: &str, kind: &str) -> Stamp {
        Stamp {
            source: dict! { "name" => name, "type" => kind }.into(),
            keys: ["meta", "source", "received_at", "uuid"].map(Value::from),
            random: Random::new(),
        }
    }

    pub fn on(&self, mut event: Dict) -> Value {
        let [meta, source, received_at, uuid] = self.keys.clone();
        let time = Text::from(time_text(Timestamp::now()));
        let entries =
            [(source, self.source.clone()), (received_at, time.into()), (uuid, self.random.uuid().into())];
        if event.contains_key(&meta) {
            meta_of(&mut event).extend(entries);
        } else {
            event.insert(meta, Dict::from_iter(entries).into());
        }
        event.into()
    }
}

pub fn time_text(time: Timestamp) -> String {
    static PRINTER: jiff::fmt::temporal::DateTimePrinter =
        jiff::fmt::temporal::DateTimePrinter::new().precision(Some(6));
    PRINTER.timestamp_to_string(&time)
}

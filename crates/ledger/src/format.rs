//! Format 1: how values become bytes. `docs/ledger.md` describes it.
//!
//! Each type lists its fields here, so a change to the protocol cannot change the format unnoticed: it stops
//! this file from compiling.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use aplomb_protocol::ledger::{
    Author, Handled, Hold, Key, Owed, Owner, Record, RunInfo, Stake, TaskKey, Tenure,
};
use aplomb_protocol::steward::{Steward, Ward};
use aplomb_protocol::switch::{Record as Rollout, Report, Status};
use aplomb_protocol::{Digest, Resource, ResourceKind, State};

use crate::admission::Admission;
use crate::book::{Change, Event, History, Page, Summary, Task};
use crate::switch::{Charge, Encoded, Pulse};

pub trait Stored: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

pub fn bytes_of(value: &impl Stored) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.put(&mut bytes);
    bytes
}

pub fn value_of<T: Stored>(mut bytes: &[u8]) -> Option<T> {
    T::take(&mut bytes).filter(|_| bytes.is_empty())
}

macro_rules! structs {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Stored for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some($name { $($field: Stored::take(input)?),* })
            }
        }
    )*};
}

macro_rules! enums {
    ($($name:ident { $($tag:literal => $variant:ident $(($value:ident))?),* })*) => {$(
        impl Stored for $name {
            fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $($name::$variant $(($value))? => {
                        out.push($tag);
                        $($value.put(out);)?
                    })*
                }
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                match input.split_off_first()? {
                    $($tag => {
                        $(let $value = Stored::take(input)?;)?
                        Some($name::$variant $(($value))?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

structs! {
    Resource { kind, name }
    Owner { project, playbook, host }
    TaskKey { by_name, by_text, item }
    Author { role, task, source, content_from, keys, recipe, secret }
    Stake { author, wants }
    RunInfo { id, command, by, started, project, commit }
    Tenure { owner, stakes, run, left }
    Record { resource, tenures, state, created }
    Owed { owner, topic, play, notifier, source }
    Hold { resource, reason, by, since, until }
    Steward { state_file, command, url, wards }
    Ward { resource, wants, notifies }
    Page { record, edited, writer, turned_on }
    Change { resource, path, before, after, kept, reversible, edited, whole }
    Task {
        id, began, ended, concluded, owner, author, notifies, writer, is_command, runs_programs, stakes,
        lines_before, ousted, afterwards, changes, kept_bytes
    }
    Summary { run, closed, finished, changed, kept_bytes, keeps_secrets, undone_by }
    History { tasks, priors }
    Rollout { id, plan, commit, waves, wave, run, status, report }
    Report { restored, spared, irreversible, ran }
    Handled { what, result }
    Charge { run, deadline, path, lifeline }
    Pulse { boot, heard, extension }
    Admission { run, grounds, broke_glass, root, spent, kept_until }
}

enums! {
    ResourceKind { 0 => File, 1 => Line, 2 => Package, 3 => Unit, 4 => User, 5 => Group, 6 => Setting, 7 => Checkout, 8 => Pip }
    Status { 0 => Armed, 1 => Confirmed, 2 => Firing, 3 => Restored, 4 => Fired }
    Event {
        0 => Key(key), 1 => Put(page), 2 => Drop(resource), 3 => Owe(owed), 4 => Pay(owed), 5 => Hold(hold),
        6 => Release(resource), 7 => Begin(run), 8 => Task(task), 9 => End, 10 => Runs(summaries)
    }
}

impl Stored for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn take(input: &mut &[u8]) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = input.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if *byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

/// Types that are stored as another.
macro_rules! stand_ins {
    ($($name:ty as $stored:ty: $put:expr, $take:expr;)*) => {$(
        impl Stored for $name {
            fn put(&self, out: &mut Vec<u8>) {
                let convert: fn(&$name) -> $stored = $put;
                convert(self).put(out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                let convert: fn($stored) -> Option<$name> = $take;
                convert(Stored::take(input)?)
            }
        }
    )*};
}

stand_ins! {
    i64 as u64: |number| number.cast_unsigned(), |number| Some(number.cast_signed());
    u32 as u64: |number| (*number).into(), |number| number.try_into().ok();
    bool as u64: |flag| (*flag).into(), |number| (number < 2).then_some(number == 1);
    Result<String, String> as (bool, String):
        |result| result.clone().map_or_else(|why| (false, why), |done| (true, done)),
        |(is_done, text)| Some(if is_done { Ok(text) } else { Err(text) });
    Key as [u8; 32]: |key| key.0, |bytes| Some(Key(bytes));
    Digest as [u8; 32]: |digest| digest.0, |bytes| Some(Digest(bytes));
}

impl Stored for [u8; 32] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off(..32)?.try_into().ok()
    }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    (bytes.len() as u64).put(out);
    out.extend_from_slice(bytes);
}

fn take_bytes(input: &mut &[u8]) -> Option<Vec<u8>> {
    let length = usize::try_from(u64::take(input)?).ok()?;
    Some(input.split_off(..length)?.to_vec())
}

impl Stored for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Option<String> {
        String::from_utf8(take_bytes(input)?).ok()
    }
}

impl Stored for Encoded {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(&self.0, out);
    }

    fn take(input: &mut &[u8]) -> Option<Encoded> {
        take_bytes(input).map(Encoded)
    }
}

impl Stored for PathBuf {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_os_str().as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Option<PathBuf> {
        Some(OsString::from_vec(take_bytes(input)?).into())
    }
}

impl<T: Stored> Stored for Box<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        T::take(input).map(Box::new)
    }
}

impl<T: Stored> Stored for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        // Most lists have one item, and collecting would make room for four.
        let count = u64::take(input)?;
        let mut items = Vec::with_capacity(count.min(1024) as usize);
        for _ in 0..count {
            items.push(T::take(input)?);
        }
        Some(items)
    }
}

impl Stored for State {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().flat_map(<[_; 2]>::from).for_each(|text| text.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<State> {
        let mut state = State::new();
        for _ in 0..u64::take(input)? {
            state.insert(String::take(input)?, String::take(input)?);
        }
        Some(state)
    }
}

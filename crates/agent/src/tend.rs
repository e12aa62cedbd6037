//! The child that reads the ledger for the resident process, and repairs from it. It evaluates no playbook.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use aplomb_ledger::{AS_RECORDED, BEING_WRITTEN, Ledger, Sighting, lock_holder};
use aplomb_modules::Host;
use aplomb_protocol::ledger::{Answer, Call, Handled, Key, Open, Opened, RunInfo, Time};
use aplomb_protocol::{Digest, Resource};
use aplomb_pytext::wildcard;
use serde::{Deserialize, Serialize};

pub use aplomb_ledger::REPAIR;

use crate::local::with_host;
use crate::obstacles::unobstructed;
use crate::policy::{Charge, Coverage};

#[derive(Debug, Serialize, Deserialize)]
pub struct Tending {
    pub charge: Charge,
    pub repairs: Vec<Resource>,
    /// The digest of the entries that the resident has.
    pub known: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tended {
    pub key: Key,
    pub stamp: Stamp,
    pub digest: String,
    /// In the order of their resources. Absent if they are the known ones.
    pub entries: Option<Vec<Entry>>,
    pub repairs: Repairs,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Repairs {
    pub run: String,
    /// One that had to wait is not among them.
    pub results: Vec<(Resource, Result<Repaired, String>)>,
    pub owes_handlers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Repaired {
    Now,
    Already,
}

/// It changes whenever the ledger's journal does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64);

/// One watched resource.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub resource: Resource,
    pub source: Box<str>,
    pub expected: Expected,
    /// Of a line or a unit, when the ledger was read.
    pub differing: Box<str>,
    pub held_until: Option<Time>,
    pub is_covered: bool,
    pub is_kept: bool,
}

/// The properties of a file that tasks ask for.
#[derive(Debug, Default, Hash, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub kind: Option<Box<str>>,
    pub content: Option<Box<str>>,
    pub target: Option<Box<str>>,
    pub mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
}

impl Stamp {
    pub fn of(ledger_folder: &str) -> Stamp {
        let found = Path::new(ledger_folder).join("journal").metadata();
        found
            .map(|found| Stamp(found.ino(), found.size(), found.mtime(), found.mtime_nsec()))
            .unwrap_or_default()
    }
}

impl Repairs {
    /// `answer` is that to [`Call::Repair`].
    pub fn of(run: &str, resources: Vec<Resource>, answer: Result<Answer, String>) -> Repairs {
        let handled =
            answer.map(|answer| if let Answer::Handled(handled) = answer { handled } else { Vec::new() });
        let by_name = handled.map(|handled| {
            handled
                .into_iter()
                .map(|Handled { what, result }| (what, result))
                .collect::<std::collections::HashMap<_, _>>()
        });
        let result = |resource: &Resource| {
            let said = by_name.as_ref().map_err(String::clone)?.get(&resource.to_string()).cloned();
            let said = said.ok_or("the ledger gave no answer")??;
            Ok(if said == AS_RECORDED { Repaired::Already } else { Repaired::Now })
        };
        let results = resources.into_iter().map(|resource| (resource.clone(), result(&resource)));
        let waits =
            |result: &Result<Repaired, String>| result.as_ref().is_err_and(|why| why == BEING_WRITTEN);
        let results = results.filter(|(_, result)| !waits(result)).collect();
        Repairs { run: run.to_owned(), results, owes_handlers: false }
    }

    pub fn repaired(&self) -> impl Iterator<Item = &Resource> {
        self.results.iter().filter(|(_, result)| *result == Ok(Repaired::Now)).map(|(resource, _)| resource)
    }
}

/// `run_id` is for the run that repairs.
pub fn tend(Tending { charge, repairs, known }: Tending, run_id: String) -> Result<Tended, String> {
    let run = RunInfo { id: run_id, command: REPAIR.to_owned(), started: crate::now(), ..charge.run.clone() };
    let reading = Open { folder: Some(charge.ledger_folder.clone()), run, ..Open::default() };
    with_host(|host| {
        let (repairs, writer) = repair(&charge, repairs, &reading, host);
        let stamp = Stamp::of(&charge.ledger_folder);
        let (ledger, Opened { key, .. }) = writer.map_or_else(|| Ledger::open(&reading, host), Ok)?;
        let coverage = Coverage::new(&charge.repair);
        let sightings = ledger.sightings(&charge.state_file, host)?;
        let entries: Vec<Entry> =
            sightings.into_iter().map(|sighting| entry(sighting, &charge, &coverage)).collect();
        let digest =
            Digest::of(&serde_json::to_vec(&entries).map_err(|error| error.to_string())?).to_string();
        Ok(Tended { key, stamp, entries: (digest != known).then_some(entries), digest, repairs })
    })
}

fn repair(
    charge: &Charge,
    resources: Vec<Resource>,
    reading: &Open,
    host: &mut Host,
) -> (Repairs, Option<(Ledger, Opened)>) {
    if resources.is_empty() {
        return (Repairs::default(), None);
    }
    let (mut ledger, opened) = match Ledger::open(&Open { write_within: Some(0), ..reading.clone() }, host) {
        Ok(writer) => writer,
        Err(_) if lock_holder(Path::new(&charge.ledger_folder)).is_ok_and(|run| run.is_some()) => {
            return (Repairs::default(), None);
        }
        Err(why) => return (Repairs::of(&reading.run.id, resources, Err(why)), None),
    };
    let resources = unobstructed(resources);
    let call = Call::Repair { state_file: charge.state_file.clone(), resources: resources.clone() };
    let mut repairs = Repairs::of(&reading.run.id, resources, ledger.answer(&call, host));
    let own = opened.stewards.iter().find(|steward| steward.state_file == charge.state_file);
    let owes =
        repairs.repaired().any(|resource| own.is_some_and(|own| own.notified_by(resource).next().is_some()));
    repairs.owes_handlers = owes;
    (repairs, Some((ledger, opened)))
}

fn entry(sighting: Sighting, charge: &Charge, coverage: &Coverage) -> Entry {
    let Sighting { resource, source, expected, differing, held_until, is_kept } = sighting;
    let is_shared = resource
        .path()
        .is_some_and(|path| charge.shared.iter().any(|pattern| wildcard::matches(pattern, &path)));
    let text = |name: &str| expected.get(name).map(|value| value.as_str().into());
    let number = |name: &str, base| u32::from_str_radix(expected.get(name)?, base).ok();
    Entry {
        expected: Expected {
            kind: text("type"),
            content: text("content").filter(|_| !is_shared),
            target: text("target"),
            mode: number("mode", 8),
            owner: number("owner", 10),
            group: number("group", 10),
        },
        source: source.into(),
        differing: differing.join(", ").into(),
        // A repair would put the content back too.
        is_covered: coverage.covers(&resource) && !is_shared,
        resource,
        held_until,
        is_kept,
    }
}

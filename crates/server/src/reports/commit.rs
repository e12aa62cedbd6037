//! Stores all the reports that are waiting, in one transaction and a few statements.

use std::collections::{BTreeSet, HashMap, HashSet};

use aplomb_api::{Event, PushStanding, PushState, Receipt, Subject, SubjectKind, Verdict};

use super::intake::Arrival;
use super::state::{self, Document, Key, State};
use super::{judge, news};
use crate::events;
use crate::failure::{Failure, Result};
use crate::store::{self, Cell, Store, Write, execute_many, query_many, row};

const MOST_PROJECTS: usize = 256;
/// Lower, so that an agent cannot have the reports of runs refused.
const MOST_PROJECTS_FOR_AGENT: usize = 64;

/// The rows that the batch is about, and what it has done to them.
#[derive(Default)]
struct Batch {
    now: i64,
    seen: HashSet<(String, String)>,
    states: HashMap<Key, State>,
    /// By a key with no project.
    project_counts: HashMap<Key, usize>,
    documents: HashMap<Key, Document>,
    changed: BTreeSet<Key>,
    rewritten: HashMap<Key, String>,
    /// Rows of enrolled agents that have now reported, and of idle hosts.
    gone: Vec<Key>,
    receipts: Vec<Vec<Cell>>,
    events: Vec<Event>,
}

pub async fn commit(store: Store, arrivals: Vec<Arrival>) -> Result<Vec<Result<Receipt>>> {
    let mut write = store.write().await?;
    let mut batch = Batch::load(&mut write, &arrivals).await?;
    let mut receipts = Vec::new();
    for arrival in &arrivals {
        let receipt = batch.take(arrival);
        if receipt.is_ok() {
            note_rollout(&mut write, arrival).await?;
        }
        receipts.push(receipt);
    }
    batch.save(&mut write).await?;
    write.commit().await.map(|()| receipts)
}

fn key_of(arrival: &Arrival, subject: &Subject) -> Key {
    let (tenant, project) = (arrival.tenant.clone(), arrival.report.project.clone());
    Key { tenant, kind: subject.kind, name: subject.name.clone(), project }
}

impl Batch {
    async fn load(write: &mut Write, arrivals: &[Arrival]) -> Result<Batch> {
        let mut batch = Batch { now: store::now(), ..Batch::default() };
        let sql = "WITH wanted (t, i) AS (VALUES {rows}) \
                   SELECT tenant, id FROM wanted CROSS JOIN receipts WHERE tenant = t AND id = i";
        let ids = arrivals.iter().filter_map(|it| Some(row![&*it.tenant, it.receipt.as_deref()?]));
        batch.seen.extend(query_many::<(String, String)>(write, sql, ids.collect()).await?);

        let told: Vec<_> = (arrivals.iter())
            .flat_map(|it| {
                it.report.subjects.iter().map(move |subject| (key_of(it, subject), subject, it.time))
            })
            .collect();
        let subjects: BTreeSet<_> = told.iter().map(|(key, ..)| key.subject()).collect();
        let subjects = subjects.into_iter().map(|(tenant, kind, name)| row![tenant, kind.as_str(), name]);
        for state in state::of_subjects(write, subjects.collect()).await? {
            *batch.project_counts.entry(state.key.without_project()).or_default() += 1;
            batch.states.insert(state.key.clone(), state);
        }
        let merged = told.iter().filter(|(key, subject, time)| {
            let known = batch.states.get(key);
            known.is_some_and(|it| {
                !judge::is_no_news(it, subject, *time) && !judge::replaces(it, subject, *time)
            })
        });
        let merged: Vec<&Key> = merged.map(|(key, ..)| key).collect();
        batch.documents.extend(state::documents(write, &merged).await?);
        Ok(batch)
    }

    fn take(&mut self, arrival: &Arrival) -> Result<Receipt> {
        let told = arrival.report.subjects.iter().map(|subject| (key_of(arrival, subject), subject));
        let told: Vec<_> =
            told.filter(|(key, subject)| !subject.idle || self.states.contains_key(key)).collect();
        let most = if arrival.is_from_agent { MOST_PROJECTS_FOR_AGENT } else { MOST_PROJECTS };
        let is_full = |key: &Key| self.project_counts.get(&key.without_project()) >= Some(&most);
        if let Some((Key { kind, name, .. }, _)) =
            told.iter().find(|(key, _)| !self.states.contains_key(key) && is_full(key))
        {
            let kind = kind.as_str();
            return Err(Failure::conflict(format!(
                "the {kind} `{name}` is in {most} projects already; `aplomb report forget` takes it out of one"
            )));
        }
        if let Some(id) = &arrival.receipt {
            if !self.seen.insert((arrival.tenant.clone(), id.clone())) {
                return Ok(Receipt::default());
            }
            self.receipts.push(row![&*arrival.tenant, id.as_str(), self.now]);
        }
        let mut taken = 0;
        for (key, subject) in told {
            if arrival.is_from_agent {
                self.end_enrolment(&key);
            }
            if subject.idle && subject.whole && self.drop_uncompared(&key, arrival.time) {
                continue;
            }
            taken += usize::from(self.take_subject(key, arrival, subject)?);
        }
        self.events.extend(news::of_run(arrival));
        Ok(Receipt { taken })
    }

    fn end_enrolment(&mut self, key: &Key) {
        if let Some(enrolled) = self.states.remove(&key.without_project()) {
            self.events.extend(enrolled.alerted.then(|| news::of_recovery(key)));
            self.gone.push(enrolled.key);
        }
    }

    /// An idle host that only `apply` has named would keep its project from ever agreeing.
    fn drop_uncompared(&mut self, key: &Key, time: i64) -> bool {
        let Some(state) = self.states.get(key).filter(|it| it.compared == 0 && it.touched <= time) else {
            return false;
        };
        self.events.extend(state.alerted.then(|| news::of_recovery(key)));
        self.events.push(news::about(key, "forgotten", "has nothing to compare, and is no longer listed"));
        self.states.remove(key);
        self.documents.remove(key);
        self.rewritten.remove(key);
        self.changed.remove(key);
        self.gone.push(key.clone());
        true
    }

    fn take_subject(&mut self, key: Key, arrival: &Arrival, subject: &Subject) -> Result<bool> {
        let is_new = !self.states.contains_key(&key);
        if is_new {
            *self.project_counts.entry(key.without_project()).or_default() += 1;
        }
        let state =
            self.states.entry(key.clone()).or_insert_with(|| State::new(key.clone(), arrival.time, 0));
        if judge::is_no_news(state, subject, arrival.time) {
            return Ok(false);
        }
        let (previous, had_findings) = ((!is_new).then(|| state.told()), state.findings > 0);
        let document = judge::take(state, self.documents.remove(&key), arrival, subject, self.now);
        if state.alerted && !state.is_silent(self.now) {
            state.alerted = false;
            self.events.push(news::of_recovery(&key));
        }
        // A project's row has only its own findings, so its being green says nothing of its hosts.
        let is_telling = key.kind != SubjectKind::Project || had_findings || state.verdict != Verdict::Agrees;
        if is_telling && previous != Some(state.told()) {
            self.events.push(news::of_verdict(state, previous, &document));
        }
        let text = serde_json::to_string(&document)?;
        let digest = blake3::hash(text.as_bytes()).to_hex();
        if state.digest != digest[..32] {
            state.digest = digest[..32].to_owned();
            self.rewritten.insert(key.clone(), text);
        }
        self.documents.insert(key.clone(), document);
        self.changed.insert(key);
        Ok(true)
    }

    async fn save(self, write: &mut Write) -> Result<()> {
        // First, since a later report of the batch may have brought one back.
        for table in ["subjects", "accounts"] {
            let sql = format!(
                "WITH gone (t, k, n, p) AS (VALUES {{rows}}) \
                 DELETE FROM {table} WHERE (tenant, kind, name, project) IN (SELECT t, k, n, p FROM gone)"
            );
            execute_many(write, &sql, self.gone.iter().map(Key::cells).collect()).await?;
        }
        state::save(write, &Vec::from_iter(self.changed.iter().map(|key| &self.states[key]))).await?;
        let sql = "INSERT INTO accounts (tenant, kind, name, project, document) VALUES {rows} \
                   ON CONFLICT (tenant, kind, name, project) DO UPDATE SET document = excluded.document";
        let documents = self.rewritten.into_iter().map(|(key, text)| [key.cells(), row![text]].concat());
        execute_many(write, sql, documents.collect()).await?;
        execute_many(write, "INSERT INTO receipts (tenant, id, time) VALUES {rows}", self.receipts).await?;
        events::emit(write, self.events).await
    }
}

/// Its end replaces any progress, and nothing replaces its end.
async fn note_rollout(write: &mut Write, Arrival { tenant, report, time, .. }: &Arrival) -> Result<()> {
    let Some(rollout) = report.rollout.clone() else { return Ok(()) };
    let mut cells = row![
        &**tenant,
        &*report.project,
        &*rollout.id,
        *time,
        i64::from(rollout.state != PushState::Running)
    ];
    let (tenant, project, by, revision) =
        (tenant.clone(), report.project.clone(), report.by.clone(), report.revision.clone());
    let standing = PushStanding { tenant, project, by, revision, heard: store::time(*time), rollout };
    cells.push(serde_json::to_string(&standing)?.into());
    let sql = "INSERT INTO push_rollouts (tenant, project, id, heard, ended, document) VALUES {rows} \
               ON CONFLICT (tenant, project, id) DO UPDATE \
               SET heard = excluded.heard, ended = excluded.ended, document = excluded.document \
               WHERE push_rollouts.ended = 0 AND (excluded.ended = 1 OR excluded.heard >= push_rollouts.heard)";
    execute_many(write, sql, vec![cells]).await
}

//! What one project last said of one subject, and how that reads as time passes.

use aplomb_api::{Finding, Origin, Standing, SubjectKind, Verdict};
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use crate::failure::{Failure, Result};
use crate::store::{self, Cell, execute_many, query_many, row};

/// A row as one text, which is read several times faster than its columns. No name has a control character.
pub const LINE: &str = "concat_ws('\t', tenant, kind, name, project, verdict, since, reported, compared, \
                        touched, due, held, lapses, findings, alerted, digest)";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub tenant: String,
    pub kind: SubjectKind,
    pub name: String,
    pub project: String,
}

/// A row of `subjects`, whose schema describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub key: Key,
    pub verdict: Verdict,
    pub since: i64,
    pub reported: i64,
    pub compared: i64,
    pub touched: i64,
    pub due: i64,
    pub held: i64,
    pub lapses: i64,
    pub findings: i64,
    pub alerted: bool,
    pub digest: String,
}

/// A row of `accounts`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub origin: Origin,
    pub command: String,
    pub by: String,
    pub revision: Option<String>,
    pub findings: Vec<Finding>,
}

impl Key {
    pub fn cells(&self) -> Vec<Cell> {
        row![&*self.tenant, self.kind.as_str(), &*self.name, &*self.project]
    }

    pub fn without_project(&self) -> Key {
        Key { tenant: self.tenant.clone(), kind: self.kind, name: self.name.clone(), project: String::new() }
    }

    pub fn subject(&self) -> (&str, SubjectKind, &str) {
        (&self.tenant, self.kind, &self.name)
    }
}

impl State {
    pub fn new(key: Key, time: i64, due: i64) -> State {
        State {
            key,
            verdict: Verdict::Unknown,
            since: time,
            reported: 0,
            compared: 0,
            touched: 0,
            due,
            held: 0,
            lapses: 0,
            findings: 0,
            alerted: false,
            digest: String::new(),
        }
    }

    /// Of `LINE`s.
    pub fn parse_all(texts: &[(String,)]) -> Result<Vec<State>> {
        let states = texts.iter().flat_map(|(text,)| text.split('\n')).map(State::parse);
        states.collect::<Option<_>>().ok_or_else(|| Failure::internal("a row of `subjects` is malformed"))
    }

    fn parse(line: &str) -> Option<State> {
        let mut fields = line.split('\t');
        let [tenant, kind, name, project, verdict] = [(); 5].map(|()| fields.next());
        let kind = SubjectKind::ALL.into_iter().find(|it| Some(it.as_str()) == kind)?;
        let mut number = || fields.next()?.parse::<i64>().ok();
        Some(State {
            key: Key { tenant: tenant?.into(), kind, name: name?.into(), project: project?.into() },
            verdict: Verdict::ALL.into_iter().find(|it| Some(it.as_str()) == verdict)?,
            since: number()?,
            reported: number()?,
            compared: number()?,
            touched: number()?,
            due: number()?,
            held: number()?,
            lapses: number()?,
            findings: number()?,
            alerted: number()? != 0,
            digest: fields.next()?.into(),
        })
    }

    pub fn is_silent(&self, now: i64) -> bool {
        self.due < now
    }

    /// The verdict that events have told of.
    pub fn told(&self) -> Verdict {
        if self.alerted { Verdict::Unknown } else { self.verdict }
    }

    /// The verdict that holds now, and since when.
    pub fn reading(&self, now: i64) -> (Verdict, i64) {
        let lapsed =
            Some(self.lapses).filter(|end| self.verdict == Verdict::Agrees && (1..now).contains(end));
        let silent = Some(self.due).filter(|_| self.verdict != Verdict::Unknown && self.is_silent(now));
        let doubted = lapsed.into_iter().chain(silent).min();
        doubted.map_or((self.verdict, self.since), |since| (Verdict::Unknown, since))
    }

    pub fn into_standing(self, now: i64) -> Standing {
        let ((verdict, since), silent) = (self.reading(now), self.is_silent(now));
        let Key { tenant, kind, name, project } = self.key;
        Standing {
            tenant,
            kind,
            name,
            verdict,
            since: store::time(since),
            reported: (self.reported > 0).then(|| store::time(self.reported)),
            silent,
            findings: self.findings as u64,
            held: self.held > now,
            projects: Vec::from_iter(Some(project).filter(|name| !name.is_empty())),
        }
    }
}

/// What all projects say of these subjects, each of which is a tenant, a kind and a name.
pub async fn of_subjects(connection: &mut AnyConnection, subjects: Vec<Vec<Cell>>) -> Result<Vec<State>> {
    let sql = format!(
        "WITH wanted (t, k, n) AS (VALUES {{rows}}) SELECT string_agg({LINE}, '\n') \
         FROM wanted CROSS JOIN subjects WHERE tenant = t AND kind = k AND name = n HAVING COUNT(*) > 0"
    );
    State::parse_all(&query_many(connection, &sql, subjects).await?)
}

pub async fn documents(connection: &mut AnyConnection, keys: &[&Key]) -> Result<Vec<(Key, Document)>> {
    let sql = "WITH wanted (t, k, n, p, place) AS (VALUES {rows}) SELECT place, document \
               FROM wanted CROSS JOIN accounts WHERE tenant = t AND kind = k AND name = n AND project = p";
    let wanted = (0..).zip(keys).map(|(place, key): (i64, _)| [key.cells(), row![place]].concat());
    let found: Vec<(i64, String)> = query_many(connection, sql, wanted.collect()).await?;
    found
        .iter()
        .map(|(place, text)| Ok((keys[*place as usize].clone(), serde_json::from_str(text)?)))
        .collect()
}

pub async fn save(connection: &mut AnyConnection, states: &[&State]) -> Result<()> {
    let sql = "INSERT INTO subjects (tenant, kind, name, project, verdict, since, reported, compared, touched, due, \
               held, lapses, findings, alerted, digest, created) VALUES {rows} \
               ON CONFLICT (tenant, kind, name, project) DO UPDATE SET verdict = excluded.verdict, \
               since = excluded.since, reported = excluded.reported, compared = excluded.compared, \
               touched = excluded.touched, due = excluded.due, held = excluded.held, lapses = excluded.lapses, \
               findings = excluded.findings, alerted = excluded.alerted, digest = excluded.digest";
    let (mut rows, now) = (Vec::new(), store::now());
    for it in states {
        let mut cells = it.key.cells();
        cells.extend(row![it.verdict.as_str(), it.since, it.reported, it.compared, it.touched, it.due]);
        cells.extend(row![it.held, it.lapses, it.findings, i64::from(it.alerted), &*it.digest, now]);
        rows.push(cells);
    }
    execute_many(connection, sql, rows).await
}

//! What the hosts remember of the latest rollout, from which any controller can carry on.

use std::collections::{BTreeMap, BTreeSet};

use aplomb_engine::Run;
use aplomb_engine::ledger::Account;
use aplomb_protocol::ledger::{Answer, Call};
use aplomb_protocol::switch::{Order, Record, Sight, Status};
use aplomb_template::{Error, Result};
use futures_util::future::try_join_all;

use super::Wave;

/// Each selected host, as it was before this rollout.
pub struct Sights(BTreeMap<String, Sight>);

/// One earlier rollout.
pub struct Past {
    pub id: String,
    pub waves: Vec<Vec<String>>,
    /// The digest of its playbooks and tags.
    pub(super) scope: String,
    /// Of the hosts that it got to.
    records: BTreeMap<String, Record>,
    /// The hosts of its waves that were not asked.
    pub unseen: Vec<String>,
}

impl Sights {
    pub async fn take(run: &Run, account: &Account) -> Result<Sights> {
        let names: BTreeSet<&String> = account.coverage().map(|one| &one.owner.host).collect();
        let books =
            names.into_iter().filter_map(|name| Some((name, run.own_book(run.inventory().find(name)?)?)));
        let sights = books.map(async |(name, book)| {
            match run.call_ledger(&account.books[book], vec![Call::Switch(Order::Look.into())]).await {
                Ok(Answer::Switch(sight)) => Ok((name.clone(), *sight)),
                other => Err(Error::invalid(
                    other.err().unwrap_or_else(|| "it did not describe its switch".to_owned()),
                )
                .context(name)),
            }
        });
        Ok(Sights(try_join_all(sights.collect::<Vec<_>>()).await?.into_iter().collect()))
    }

    pub(super) fn had_failed(&self, host: &str, unit: &String) -> bool {
        self.0.get(host).is_some_and(|sight| sight.failed_units.contains(unit))
    }

    pub fn latest(&self) -> Option<Past> {
        let all = || self.0.iter().filter_map(|(host, sight)| Some((host, sight.record.as_ref()?)));
        // Ids sort by time, and a rollout that was resumed has later runs.
        let (_, newest) = all().max_by_key(|(_, record)| (&record.id, &record.run, record.wave))?;
        // Hosts that share a machine share its record.
        let is_own = |host: &String, record: &Record| {
            record.waves.iter().take(record.wave as usize + 1).any(|wave| wave.contains(host))
        };
        let own = all().filter(|(host, record)| record.id == newest.id && is_own(host, record));
        Some(Past {
            id: newest.id.clone(),
            waves: newest.waves.clone(),
            scope: newest.plan.clone(),
            records: own.map(|(host, record)| (host.clone(), record.clone())).collect(),
            unseen: newest
                .waves
                .iter()
                .flatten()
                .filter(|host| !self.0.contains_key(*host))
                .cloned()
                .collect(),
        })
    }
}

impl Past {
    pub fn hosts_where(&self, is_meant: fn(Status) -> bool) -> Vec<&str> {
        self.records
            .iter()
            .filter(|(_, record)| is_meant(record.status))
            .map(|(host, _)| host.as_str())
            .collect()
    }

    pub fn is_landed(status: Status) -> bool {
        status == Status::Confirmed
    }

    /// No controller has taken it back. A host that did so by itself may still be drained, or half restored.
    pub fn stands(status: Status) -> bool {
        status != Status::Restored
    }

    /// They may be undone on every machine, so one from before the rollout began does not count.
    pub(super) fn runs(&self) -> BTreeSet<String> {
        let named = self.records.values().map(|record| &record.run).filter(|run| **run > self.id);
        named.chain([&self.id]).cloned().collect()
    }

    pub fn has_landed(&self) -> bool {
        self.hosts_where(Past::is_landed).len() + self.unseen.len() >= self.waves.iter().map(Vec::len).sum()
    }

    /// An undo or a resumption that leaves hosts out must not pass for a whole one.
    pub fn require_all_seen(&self) -> Result<()> {
        let Some(host) = self.unseen.first() else { return Ok(()) };
        Err(Error::invalid(format!(
            "the rollout {} included {host}, which this selection leaves out",
            self.id
        ))
        .with_hint("give the playbooks and --limit that it had; `aplomb undo` takes back part of a run"))
    }

    pub(super) fn waves_where(&self, is_meant: fn(Status) -> bool) -> Vec<Wave> {
        let of_wave = |wave: &Vec<String>| {
            let records =
                wave.iter().filter_map(|host| Some((host.clone(), self.records.get(host)?.clone())));
            Some(records.filter(|(_, record)| is_meant(record.status)).collect::<Vec<_>>())
                .filter(|hosts| !hosts.is_empty())
        };
        let waves = self.waves.iter().filter_map(of_wave).enumerate();
        waves
            .map(|(number, hosts)| Wave { number, hosts, run: None, is_drained: false, unarmed: Vec::new() })
            .collect()
    }
}

//! The audit log, backups, and the way back in.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use aplomb_api::{AuditEntry, AuditHead};
use axum::http::StatusCode;
use clap::{Args, Subcommand};

use super::home::{Database, Staged};
use super::listing::{Listing, to_the_second};
use super::{block_on, done};
use crate::backup::{self, Contents};
use crate::bus::Bus;
use crate::failure::{Result, cannot};
use crate::{audit, log};

/// As for drift: something certainly differs.
const BROKEN: u8 = 2;

#[derive(Subcommand)]
pub enum Audit {
    /// List 200 entries, newest first
    List {
        /// Only those with a lower number
        #[arg(long, value_name = "NUMBER")]
        before: Option<i64>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Follow the chain in the database. Exits with 2 if an entry was changed or removed
    Verify {
        /// A head that an earlier run printed. It shows a log that was rewritten whole
        #[arg(long, value_name = "NUMBER:HASH", value_parser = parse_head)]
        since: Option<AuditHead>,
        #[command(flatten)]
        database: Database,
    },
}

#[derive(Args)]
pub struct Backup {
    /// Where to save it
    file: PathBuf,
    #[command(flatten)]
    database: Database,
}

#[derive(Args)]
pub struct Restore {
    /// What `backup` saved
    file: PathBuf,
    #[command(flatten)]
    database: Database,
}

fn parse_head(text: &str) -> Result<AuditHead, &'static str> {
    let head = text
        .split_once(':')
        .and_then(|(number, hash)| Some(AuditHead { number: number.parse().ok()?, hash: hash.into() }));
    head.filter(|head| head.number > 0).ok_or("write it as `audit verify` printed it")
}

impl Audit {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Audit::List { before, listing } => {
                let path = listing.remote.path(&format!("/audit?before={}", before.unwrap_or(i64::MAX)));
                let entries: Vec<AuditEntry> = listing.remote.client()?.get(&path)?;
                listing.show(&entries, ["NUMBER", "TIME", "TENANT", "ACTOR", "ACTION", "DETAIL"], |entry| {
                    let AuditEntry { number, time, tenant, actor, action, detail, .. } = entry.clone();
                    [
                        number.to_string(),
                        to_the_second(time),
                        tenant.unwrap_or_default(),
                        actor,
                        action,
                        detail,
                    ]
                })
            }
            Audit::Verify { since, database } => {
                let verified = block_on(async {
                    audit::verify(&mut *database.open().await?.snapshot().await?, since.as_ref()).await
                });
                match verified {
                    Ok(AuditHead { number, hash }) => {
                        done(format!("The audit log is whole. Its head is {number}:{hash}"))
                    }
                    Err(broken) if broken.status == StatusCode::CONFLICT => {
                        log(format!("error: {broken}"));
                        Ok(BROKEN.into())
                    }
                    Err(failure) => Err(failure),
                }
            }
        }
    }
}

fn size(contents: &Contents) -> String {
    format!("{} rows of {} tables", contents.values().map(|tally| tally.rows).sum::<u64>(), contents.len())
}

impl Backup {
    pub async fn run(self) -> Result<ExitCode> {
        backup::require_replaceable(&self.file)?;
        let (store, staged) = (self.database.open().await?, Staged::beside(&self.file)?);
        let mut out = BufWriter::new(staged.file.as_file());
        let contents = backup::save(&store, &mut out).await?;
        out.flush().map_err(cannot("write", &self.file))?;
        drop(out);
        staged.finish()?;
        done(format!("Saved {} to {}.", size(&contents), self.file.display()))
    }
}

impl Restore {
    pub async fn run(self) -> Result<ExitCode> {
        let file = File::open(&self.file).map_err(cannot("read", &self.file))?;
        let store = self.database.open_or_create(Bus::local()).await?;
        let (contents, AuditHead { number, hash }) = backup::restore(&store, BufReader::new(file)).await?;
        store.close().await;
        done(format!("Restored and verified {}. The backup's audit head is {number}:{hash}", size(&contents)))
    }
}

pub async fn renew_admin_token(database: Database) -> Result<ExitCode> {
    let path = database.home.issue_admin_token(database.open().await?.write().await?).await?;
    done(format!("A new admin token is in {}. Earlier ones work until you revoke them.", path.display()))
}

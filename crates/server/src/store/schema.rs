//! The tables, and the steps from one version to the next. A released step is never edited.

use sqlx::Executor;

use super::Write;
use crate::failure::{Failure, Result};

const STEPS: &[&[&str]] = &[
    &[
        include_str!("schema/1/access.sql"),
        include_str!("schema/1/audit.sql"),
        include_str!("schema/1/events.sql"),
        include_str!("schema/1/policies.sql"),
        include_str!("schema/1/plans.sql"),
        include_str!("schema/1/orders.sql"),
        include_str!("schema/1/reports.sql"),
    ],
    &[include_str!("schema/2/reports.sql")],
];

pub const CURRENT: usize = STEPS.len();
pub const VERSION_TABLE: &str = "schema_version";

/// 0 for an empty database.
pub async fn version(write: &mut Write) -> Result<usize> {
    write.execute("CREATE TABLE IF NOT EXISTS schema_version (version BIGINT NOT NULL)").await?;
    let stored = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM schema_version");
    let stored: i64 = stored.fetch_one(&mut **write).await?;
    require_known(stored as usize)
}

pub fn require_known(version: usize) -> Result<usize> {
    if version > CURRENT {
        return Err(Failure::invalid(format!(
            "the database has version {version}, from a newer release; this one knows {CURRENT}"
        )));
    }
    Ok(version)
}

pub async fn advance(write: &mut Write, to: usize) -> Result<()> {
    for (at, step) in STEPS[..to].iter().enumerate().skip(version(write).await?) {
        for part in *step {
            write.execute(*part).await?;
        }
        let note = sqlx::query("INSERT INTO schema_version (version) VALUES ($1)").bind(at as i64 + 1);
        note.execute(&mut **write).await?;
    }
    Ok(())
}

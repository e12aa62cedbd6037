//! The database: SQLite or PostgreSQL, through one set of queries.
//!
//! Queries use `$1`, and columns are `TEXT` or `BIGINT`. A time is milliseconds since 1970.
//! There is one writer at a time on both, over all replicas, so what a `Write` has read stays true until it ends.

mod batch;
mod many;
pub mod schema;

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::Duration;

pub use batch::Batcher;
use jiff::Timestamp;
pub(crate) use many::{Cell, execute_many, query_many, row};
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Executor, Transaction};

use crate::bus::{Bus, Signal};
use crate::failure::{Failure, Result};

const READERS: u32 = 6;
const PATIENCE: Duration = Duration::from_secs(10);

/// All that differs between the two.
pub struct Dialect {
    on_connect: &'static str,
    begin_write: &'static str,
    begin_snapshot: &'static str,
    pub list_tables: &'static str,
}

const SQLITE: Dialect = Dialect {
    on_connect: "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -16384",
    begin_write: "BEGIN IMMEDIATE",
    begin_snapshot: "BEGIN",
    list_tables: "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
};

const POSTGRESQL: Dialect = Dialect {
    on_connect: "SET synchronous_commit = on",
    // The timeout frees the lock of a replica that froze.
    begin_write: "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'; \
                  SELECT pg_advisory_xact_lock(7420)",
    begin_snapshot: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    list_tables: "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = current_schema()",
};

#[derive(Clone)]
pub struct Store {
    readers: AnyPool,
    writer: AnyPool,
    pub dialect: &'static Dialect,
    pub bus: Bus,
}

/// Dropped without `commit`, it changes nothing. Queries take `&mut *write`.
pub struct Write {
    transaction: Transaction<'static, Any>,
    bus: Bus,
    signals: Vec<Signal>,
}

impl Store {
    pub async fn sqlite(file: &Path, bus: Bus) -> Result<Store> {
        let url = format!("sqlite:{}", aplomb_client::escape(&file.to_string_lossy()));
        Store::connect(&url, &SQLITE, bus).await
    }

    pub async fn postgresql(url: &str, bus: Bus) -> Result<Store> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Failure::invalid("--database must begin with postgres://"));
        }
        Store::connect(url, &POSTGRESQL, bus).await
    }

    async fn connect(url: &str, dialect: &'static Dialect, bus: Bus) -> Result<Store> {
        sqlx::any::install_default_drivers();
        // A pool would try again for a while, and then hide the cause.
        let mut first = AnyConnection::connect(url).await?;
        first.execute(dialect.on_connect).await?;
        first.close().await?;
        let pool = |size| {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(PATIENCE)
                .test_before_acquire(false)
                .before_acquire(|connection, pooled| {
                    Box::pin(async move {
                        Ok(pooled.idle_for < Duration::from_secs(1) || connection.ping().await.is_ok())
                    })
                })
                .after_connect(|connection, _| {
                    Box::pin(async { connection.execute(dialect.on_connect).await.map(drop) })
                })
                .connect_lazy(url)
        };
        Ok(Store { readers: pool(READERS)?, writer: pool(1)?, dialect, bus })
    }

    pub fn read(&self) -> &AnyPool {
        &self.readers
    }

    /// For several queries that must see one moment.
    pub async fn snapshot(&self) -> Result<Transaction<'static, Any>> {
        Ok(self.readers.begin_with(self.dialect.begin_snapshot).await?)
    }

    pub async fn write(&self) -> Result<Write> {
        // On a task of its own: a request that is dropped halfway would leave the connection in a transaction.
        let (writer, begin) = (self.writer.clone(), self.dialect.begin_write);
        let begun = tokio::spawn(async move { writer.begin_with(begin).await }).await;
        Ok(Write {
            transaction: begun.map_err(Failure::internal)??,
            bus: self.bus.clone(),
            signals: Vec::new(),
        })
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

impl Write {
    /// Sent once the write is committed.
    pub fn signal(&mut self, signal: Signal) {
        if !self.signals.contains(&signal) {
            self.signals.push(signal);
        }
    }

    /// When this returns, the write is on disk.
    pub async fn commit(self) -> Result<()> {
        self.transaction.commit().await?;
        self.signals.into_iter().for_each(|signal| self.bus.send(signal));
        Ok(())
    }
}

impl Deref for Write {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        &self.transaction
    }
}

impl DerefMut for Write {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        &mut self.transaction
    }
}

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn time(stored: i64) -> Timestamp {
    Timestamp::from_millisecond(stored).unwrap_or_default()
}

pub fn milliseconds(duration: Duration) -> i64 {
    // Small enough to add to any time.
    duration.as_millis().min(1 << 46) as i64
}

pub fn new_id() -> Result<String> {
    random_hex::<8>()
}

pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(Failure::internal)?;
    Ok(hex::encode(bytes))
}

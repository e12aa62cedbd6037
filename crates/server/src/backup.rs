//! A copy of the database at one moment, as lines of JSON that either database can take.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, Read};
use std::path::Path;

use aplomb_api::AuditHead;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::any::{AnyRow, AnyTypeInfoKind};
use sqlx::{AnyConnection, AssertSqlSafe, Column, Executor, Row, SqlSafeStr, Statement};

use crate::audit;
use crate::failure::{Failure, Result};
use crate::store::{Cell, Store, Write, execute_many, schema};

const FORMAT: u32 = 1;
const OPENING: &[u8; 10] = br#"{"backup":"#;
const ROWS_AT_ONCE: usize = 1024;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Backup { format: u32, schema: usize },
    Table { name: String, columns: Vec<String> },
    Row(Vec<Value>),
    End(Contents),
}

/// By table.
pub type Contents = BTreeMap<String, Tally>;

/// The same for the same rows in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    sum: u64,
}

impl Tally {
    fn add(&mut self, row: &str) {
        let digest = blake3::hash(row.as_bytes());
        let start = digest.as_bytes().first_chunk().copied().unwrap_or_default();
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(u64::from_le_bytes(start)));
    }
}

async fn tables(store: &Store, connection: &mut AnyConnection) -> Result<Vec<String>> {
    let mut names: Vec<String> = sqlx::query_scalar(store.dialect.list_tables).fetch_all(connection).await?;
    names.retain(|name| name != schema::VERSION_TABLE);
    names.sort();
    Ok(names)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Each column's name, and whether it holds text.
async fn columns(connection: &mut AnyConnection, table: &str) -> Result<Vec<(String, bool)>> {
    let statement =
        connection.prepare(AssertSqlSafe(format!("SELECT * FROM {}", quoted(table))).into_sql_str()).await?;
    Ok(statement
        .columns()
        .iter()
        .map(|it| (it.name().to_owned(), it.type_info().kind() == AnyTypeInfoKind::Text))
        .collect())
}

fn values(row: &AnyRow, columns: &[(String, bool)]) -> Result<Vec<Value>> {
    let value = |(at, (_, is_text)): (usize, &(String, bool))| {
        Ok(if *is_text {
            row.try_get::<Option<String>, _>(at)?.into()
        } else {
            row.try_get::<Option<i64>, _>(at)?.into()
        })
    };
    columns.iter().enumerate().map(value).collect()
}

async fn dump(
    store: &Store,
    connection: &mut AnyConnection,
    out: &mut dyn std::io::Write,
) -> Result<Contents> {
    let mut contents = Contents::new();
    for name in tables(store, connection).await? {
        let (columns, tally) = (columns(connection, &name).await?, contents.entry(name.clone()).or_default());
        let mut rows =
            sqlx::query(AssertSqlSafe(format!("SELECT * FROM {}", quoted(&name)))).fetch(&mut *connection);
        put(out, &Line::Table { name, columns: columns.iter().map(|column| column.0.clone()).collect() })?;
        while let Some(row) = rows.try_next().await? {
            tally.add(&put(out, &Line::Row(values(&row, &columns)?))?);
        }
    }
    Ok(contents)
}

fn put(out: &mut dyn std::io::Write, line: &Line) -> Result<String> {
    let text = serde_json::to_string(line)?;
    writeln!(out, "{text}")?;
    Ok(text)
}

/// A slip of the hand must not put a backup in the place of the database, or of a device.
pub fn require_replaceable(path: &Path) -> Result<()> {
    let Ok(found) = path.metadata() else { return Ok(()) };
    let is_backup = || {
        let mut start = [0; OPENING.len()];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *OPENING
    };
    if found.is_file() && (found.len() == 0 || is_backup()) {
        return Ok(());
    }
    Err(Failure::invalid(format!("{} exists and is no backup; name another file", path.display())))
}

/// The server goes on meanwhile.
pub async fn save(store: &Store, out: &mut dyn std::io::Write) -> Result<Contents> {
    let mut snapshot = store.snapshot().await?;
    let version: i64 =
        sqlx::query_scalar("SELECT MAX(version) FROM schema_version").fetch_one(&mut *snapshot).await?;
    put(out, &Line::Backup { format: FORMAT, schema: version as usize })?;
    let contents = dump(store, &mut snapshot, out).await?;
    put(out, &Line::End(contents.clone()))?;
    Ok(contents)
}

fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::invalid(format!("the backup is damaged, and nothing was restored: {cause}"))
}

/// Into an empty database. Nothing is kept unless all rows read back as they were saved, and the audit log verifies.
pub async fn restore(store: &Store, backup: impl BufRead) -> Result<(Contents, AuditHead)> {
    let mut write = store.write().await?;
    if schema::version(&mut write).await? > 0 {
        return Err(
            Failure::conflict("the database is not empty").with_hint("restore into a new folder or database")
        );
    }
    let mut lines = backup.lines().zip(1..).map(|(text, number)| {
        serde_json::from_str(&text.map_err(damaged)?)
            .map_err(|error| damaged(format!("line {number}: {error}")))
    });
    match lines.next() {
        Some(Ok(Line::Backup { format: FORMAT, schema })) => {
            schema::advance(&mut write, schema::require_known(schema)?).await?
        }
        Some(Ok(Line::Backup { format, .. })) => {
            return Err(Failure::invalid(format!(
                "the backup has format {format}, and this release reads {FORMAT}"
            )));
        }
        _ => return Err(Failure::invalid("this is not a file that `aplomb-server backup` wrote")),
    }
    let stated = load(&mut write, lines).await?;
    let found = dump(store, &mut write, &mut std::io::sink()).await?;
    if let Some(table) = found.keys().chain(stated.keys()).find(|name| found.get(*name) != stated.get(*name))
    {
        return Err(damaged(format!("the table `{table}` is not as it was saved")));
    }
    let head = audit::verify(&mut write, None).await?;
    schema::advance(&mut write, schema::CURRENT).await?;
    let detail = format!("Restored a backup whose log ends at entry {}.", head.number);
    audit::record(&mut write, "", audit::OPERATOR, "server.restore", &detail).await?;
    write.commit().await?;
    Ok((found, head))
}

/// Gives the contents that the backup's last line states.
async fn load(write: &mut Write, lines: impl Iterator<Item = Result<Line>>) -> Result<Contents> {
    let (mut insert, mut kinds, mut rows) = (String::new(), Vec::new(), Vec::new());
    for line in lines {
        let line = line?;
        if rows.len() == ROWS_AT_ONCE || !matches!(line, Line::Row(_)) {
            execute_many(write, &insert, std::mem::take(&mut rows)).await.map_err(damaged)?;
        }
        match line {
            Line::Table { name, .. } => {
                kinds = columns(write, &name).await.map_err(damaged)?;
                write.execute(AssertSqlSafe(format!("DELETE FROM {}", quoted(&name)))).await?;
                insert = format!("INSERT INTO {} VALUES {{rows}}", quoted(&name));
            }
            Line::Row(values) => {
                let cells = values.iter().zip(&kinds).map(|(value, (_, is_text))| {
                    if *is_text { Cell::from(value.as_str()) } else { Cell::from(value.as_i64()) }
                });
                rows.push(cells.collect());
            }
            Line::End(contents) => return Ok(contents),
            Line::Backup { .. } => break,
        }
    }
    Err(damaged("its end is missing"))
}

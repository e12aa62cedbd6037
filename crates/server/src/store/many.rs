//! Many rows in few statements.

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{AnyConnection, Arguments, AssertSqlSafe, FromRow};

use crate::failure::{Failure, Result};

/// Few sizes, so that each statement is prepared once.
const SIZES: [usize; 4] = [64, 16, 4, 1];

/// A value whose type is known even when it is null, as PostgreSQL needs.
#[derive(Clone, Debug)]
pub enum Cell {
    Text(Option<String>),
    Number(Option<i64>),
}

/// `[a, b]` as a row of `Cell`s.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::store::Cell::from($cell)),*] };
}
pub(crate) use row;

/// Runs `sql` with its `{rows}` standing for `($1, $2), ($3, $4)…`, and gives what it returns.
///
/// That serves `INSERT … VALUES {rows}`, and `WITH wanted (a, b) AS (VALUES {rows}) SELECT …` or `UPDATE …`.
pub async fn query_many<T>(connection: &mut AnyConnection, sql: &str, rows: Vec<Vec<Cell>>) -> Result<Vec<T>>
where
    T: for<'r> FromRow<'r, AnyRow> + Send + Unpin,
{
    let (mut rest, mut found) = (rows.into_iter(), Vec::new());
    while let Some(size) = SIZES.into_iter().find(|size| *size <= rest.len()) {
        let (mut arguments, mut tuples) = (AnyArguments::default(), Vec::new());
        for row in rest.by_ref().take(size) {
            let places: Vec<_> = (1..=row.len()).map(|at| format!("${}", arguments.len() + at)).collect();
            tuples.push(format!("({})", places.join(",")));
            for cell in row {
                match cell {
                    Cell::Text(text) => arguments.add(text),
                    Cell::Number(number) => arguments.add(number),
                }
                .map_err(Failure::internal)?;
            }
        }
        let statement = AssertSqlSafe(sql.replace("{rows}", &tuples.join(",")));
        found.extend(sqlx::query_as_with(statement, arguments).fetch_all(&mut *connection).await?);
    }
    Ok(found)
}

pub async fn execute_many(connection: &mut AnyConnection, sql: &str, rows: Vec<Vec<Cell>>) -> Result<()> {
    query_many::<()>(connection, sql, rows).await.map(drop)
}

impl From<Option<String>> for Cell {
    fn from(text: Option<String>) -> Cell {
        Cell::Text(text)
    }
}

impl From<Option<&str>> for Cell {
    fn from(text: Option<&str>) -> Cell {
        Cell::Text(text.map(str::to_owned))
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Cell {
        Cell::Text(Some(text))
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Cell {
        Some(text).into()
    }
}

impl From<Option<i64>> for Cell {
    fn from(number: Option<i64>) -> Cell {
        Cell::Number(number)
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Cell {
        Cell::Number(Some(number))
    }
}

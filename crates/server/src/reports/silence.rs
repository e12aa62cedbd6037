//! Raises one alert for each subject that stops reporting. Readers do not depend on it.

use sqlx::{AnyConnection, AssertSqlSafe};

use super::news;
use super::state::{self, LINE, State};
use crate::app::App;
use crate::failure::Result;
use crate::{events, store};

const AT_ONCE: usize = 1000;
/// After a start, senders get their usual time or this, so that the server's own absence raises no alert.
const LONGEST_GRACE: i64 = 300_000;

async fn overdue(connection: &mut AnyConnection, running_for: i64) -> Result<Vec<State>> {
    let sql = format!(
        "SELECT {LINE} FROM subjects WHERE alerted = 0 AND due < $1 \
         AND due - CASE reported WHEN 0 THEN since ELSE reported END < $2 LIMIT {AT_ONCE}"
    );
    let patience = if running_for > LONGEST_GRACE { i64::MAX } else { running_for };
    State::parse_all(
        &sqlx::query_as(AssertSqlSafe(sql)).bind(store::now()).bind(patience).fetch_all(connection).await?,
    )
}

pub async fn sweep(app: App) -> Result<()> {
    let running_for = store::milliseconds(app.reports.started.elapsed());
    // The first look takes no lock. Only the second, as the one writer, counts.
    while !overdue(&mut *app.store.read().acquire().await?, running_for).await?.is_empty() {
        let mut write = app.store.write().await?;
        let mut silent = overdue(&mut write, running_for).await?;
        silent.iter_mut().for_each(|state| state.alerted = true);
        state::save(&mut write, &Vec::from_iter(&silent)).await?;
        events::emit(&mut write, silent.iter().map(news::of_silence).collect()).await?;
        write.commit().await?;
        app.reports.alerts.inc_by(silent.len() as u64);
    }
    Ok(())
}

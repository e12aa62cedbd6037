//! Each replica's compiled policies.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use aplomb_api::Exception;
use aplomb_policy::{Bench, Rules, Subject};
use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::{exceptions, files, off_thread};
use crate::app::App;
use crate::bus::Signal;
use crate::failure::{Failure, Result};
use crate::store::{self, Store, Write};

const SEATS: usize = 2;

#[derive(Default)]
pub struct Cache {
    /// By tenant, with '' for the baseline.
    compiled: RwLock<HashMap<String, Arc<Compiled>>>,
    /// Keeps an older reading from replacing a newer one.
    turn: tokio::sync::Mutex<()>,
    /// By tenant.
    seats: tokio::sync::Mutex<HashMap<String, Arc<Semaphore>>>,
}

#[derive(Default)]
pub(super) struct Compiled {
    stamp: String,
    pub rules: Rules,
    exceptions: Vec<Exception>,
}

/// What one tenant is judged by.
pub(super) struct Sets {
    tenant: String,
    pub baseline: Arc<Compiled>,
    pub own: Arc<Compiled>,
    has_own: bool,
    none: Rules,
}

impl Sets {
    pub fn leave_own_out(&mut self) {
        self.has_own = false;
    }

    pub fn bench(&self) -> Bench<'_> {
        Bench {
            baseline: &self.baseline.rules,
            own: if self.has_own { &self.own.rules } else { &self.none },
            exceptions: &self.own.exceptions,
            tenant: &self.tenant,
            at: Timestamp::now(),
        }
    }
}

impl Cache {
    /// It is filled before any request is served.
    pub async fn start(store: &Store) -> Result<Arc<Cache>> {
        let (cache, mut listener) = (Arc::new(Cache::default()), store.bus.listen(Signal::Policies));
        cache.refresh(store).await?;
        let (following, store) = (cache.clone(), store.clone());
        tokio::spawn(async move {
            loop {
                listener.news().await;
                following.refresh(&store).await.unwrap_or_else(Failure::log);
            }
        });
        Ok(cache)
    }

    /// For work that can take a minute, so that one tenant cannot take every thread.
    pub(super) async fn in_turn<T: Send + 'static>(
        &self,
        tenant: &str,
        work: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> Result<T> {
        let new = || Arc::new(Semaphore::new(SEATS));
        let seats = self.seats.lock().await.entry(tenant.to_owned()).or_insert_with(new).clone();
        let seat = seats.acquire_owned().await.map_err(Failure::internal)?;
        // The work keeps the seat, since it goes on when its caller hangs up.
        off_thread(move || (work(), seat).0).await
    }

    fn get(&self, tenant: &str) -> Option<Arc<Compiled>> {
        self.compiled.read().unwrap_or_else(PoisonError::into_inner).get(tenant).cloned()
    }

    pub fn governs(&self, subject: Subject, tenant: &str) -> bool {
        ["", tenant].into_iter().filter_map(|name| self.get(name)).any(|set| set.rules.governs(subject))
    }

    pub(super) fn sets(&self, tenant: &str) -> Sets {
        let [baseline, own] = ["", tenant].map(|name| self.get(name).unwrap_or_default());
        Sets { tenant: tenant.to_owned(), baseline, own, has_own: !tenant.is_empty(), none: Rules::default() }
    }

    pub(super) async fn refresh(&self, store: &Store) -> Result<()> {
        let _turn = self.turn.lock().await;
        let stamps = sqlx::query_as::<_, (String, String)>("SELECT tenant, stamp FROM policy_stamps");
        for (tenant, stamp) in stamps.fetch_all(store.read()).await? {
            if self.get(&tenant).is_some_and(|known| known.stamp == stamp) {
                continue;
            }
            let mut connection = store.read().acquire().await?;
            let files = files::stored(&mut connection, &tenant).await?;
            let exceptions = exceptions::live(&mut connection, &tenant).await?;
            drop(connection);
            let compile = move || Ok(Rules::compile(&files).unwrap_or_else(|cause| Rules::broken(&cause)));
            let compiled = Arc::new(Compiled { stamp, rules: off_thread(compile).await?, exceptions });
            self.compiled.write().unwrap_or_else(PoisonError::into_inner).insert(tenant, compiled);
        }
        Ok(())
    }
}

/// Commits a change of the tenant's policies or exceptions. On this replica it holds when this returns.
pub(super) async fn publish(app: &App, mut write: Write, tenant: &str) -> Result<()> {
    let sql = "INSERT INTO policy_stamps (tenant, stamp) VALUES ($1, $2) \
               ON CONFLICT (tenant) DO UPDATE SET stamp = excluded.stamp";
    sqlx::query(sql).bind(tenant).bind(store::new_id()?).execute(&mut *write).await?;
    write.signal(Signal::Policies);
    write.commit().await?;
    app.policies.refresh(&app.store).await
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_tenant_waits_only_for_its_own_work() {
        let (cache, mut held) = (Cache::default(), Vec::new());
        for _ in 0..SEATS {
            let (hold, release) = std::sync::mpsc::channel::<()>();
            held.push(hold);
            assert!(cache.in_turn("a", move || Ok(release.recv())).now_or_never().is_none());
        }
        assert_eq!(cache.seats.lock().await["a"].available_permits(), 0);
        assert_eq!(cache.in_turn("b", || Ok(1)).await.unwrap(), 1);
        drop(held);
        assert_eq!(cache.in_turn("a", || Ok(2)).await.unwrap(), 2);
    }
}

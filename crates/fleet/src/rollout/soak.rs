//! Whether the hosts that were changed are well.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use aplomb_engine::switch::Afresh;
use aplomb_protocol::switch::Status;
use tokio::time::sleep;

use super::gates::alarms;
use super::{Alarm, Rollout, Verdict, Wave, all, none_of};
use crate::guards::Reading;

const NEW_CONNECTION: &str = "takes a new connection";
pub const NO_FAILED_UNIT: &str = "no managed unit has failed";
/// How often a soak logs in anew to every host that was changed.
const LOGIN_INTERVAL: Duration = Duration::from_secs(5);
/// A shorter soak would only wait for its logins.
const LEAST_SOAK_FOR_LOGINS: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);

impl Rollout<'_> {
    /// Watches all hosts changed so far, then disarms the switches of `hosts`.
    pub(super) async fn soak(&self, hosts: &[String], is_last: bool) -> Verdict {
        let changed: Vec<String> = self.begun.borrow().iter().flat_map(Wave::names).collect();
        let reached: HashSet<&String> = changed.iter().collect();
        let counts = |reading: &Reading| {
            is_last
                || !self.expect_red.contains(&reading.guard)
                || reading.host.as_ref().is_some_and(|host| reached.contains(host))
        };
        let settled = Instant::now() + self.rules.settle;
        tokio::select! {
            verdict = self.stay_green(counts, self.rules.soak) => verdict?,
            alarms = self.keep_logging_in(&changed, settled) => return Err(alarms),
        }
        // The last wave ends the rollout, so it answers for the earlier ones too.
        let earlier = if is_last { &changed[..changed.len() - hosts.len()] } else { &[] };
        let (logins, _) = tokio::try_join!(self.log_in(hosts, settled), self.log_in(earlier, settled))?;
        // A login takes a while, and the gates have been read meanwhile.
        none_of(alarms(
            self.gates.latest().iter().flat_map(|round| &round.readings).filter(|one| counts(one)),
        ))?;
        let disarmed = hosts.iter().zip(logins).map(async |(host, login)| {
            let alarm = |detail| Alarm::new("the dead-man switch", Some(host), detail);
            match self.switches.disarm(login).await.map_err(alarm)?.status {
                Status::Confirmed => Ok(()),
                _ => Err(alarm("It fired before it was disarmed.".to_owned())),
            }
        });
        all(disarmed).await.map(drop)
    }

    pub(super) async fn stay_green(&self, counts: impl Fn(&Reading) -> bool, soak: Duration) -> Verdict {
        self.gates.stay_green(counts, self.rules.settle, soak).await
    }

    async fn keep_logging_in(&self, hosts: &[String], settled: Instant) -> Vec<Alarm> {
        if self.rules.soak < LEAST_SOAK_FOR_LOGINS {
            return std::future::pending().await;
        }
        loop {
            if let Err(alarms) = self.log_in(hosts, settled).await {
                return alarms;
            }
            sleep(LOGIN_INTERVAL).await;
        }
    }

    fn manages(&self, host: &str, unit: &str) -> bool {
        self.units.contains(&(host, unit.to_owned()))
            || self.witnesses.borrow().iter().any(|one| one.saw_unit(host, unit))
    }

    /// The gates that every rollout has. sshd may be restarting until `settled`.
    pub(super) async fn log_in(&self, hosts: &[String], settled: Instant) -> Result<Vec<Afresh>, Vec<Alarm>> {
        all(hosts.iter().map(async |host| {
            let login = loop {
                match self.switches.reaches_afresh(host).await {
                    Err(_) if Instant::now() < settled => sleep(RETRY).await,
                    login => break login.map_err(|why| Alarm::new(NEW_CONNECTION, Some(host), why))?,
                }
            };
            let newly = login
                .failed_units
                .iter()
                .filter(|unit| self.manages(host, unit) && !self.sights.had_failed(host, unit));
            match newly.cloned().collect::<Vec<_>>().join(", ") {
                units if units.is_empty() => Ok(login),
                units => Err(Alarm::new(NO_FAILED_UNIT, Some(host), format!("{units} has failed."))),
            }
        }))
        .await
    }
}

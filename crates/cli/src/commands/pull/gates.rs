//! The guards that decide whether a revision stays.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use aplomb_agent::local::failed_units;
use aplomb_agent::state::Reading;
use aplomb_api::waves::Soak;
use aplomb_engine::Run;
use aplomb_fleet::guards;
use aplomb_fleet::rollout::NO_FAILED_UNIT;
use aplomb_project::Guard;
use aplomb_template::Result;

use crate::repository::Repository;

const SETTLING_PAUSE: Duration = Duration::from_millis(200);
const SOAKING_PAUSE: Duration = Duration::from_secs(1);

/// One for each guard: the worst of its readings.
pub fn summed(readings: &[guards::Reading]) -> Vec<Reading> {
    let by_guard = readings.chunk_by(|a, b| a.guard == b.guard);
    let worst = by_guard.filter_map(|readings| readings.iter().max_by_key(|reading| reading.status()));
    let sum = |reading: &guards::Reading| Reading {
        guard: reading.guard.clone(),
        status: reading.status().as_str().to_owned(),
        detail: reading.detail().to_owned(),
    };
    worst.map(sum).collect()
}

pub async fn read(run: &Run, repository: &Repository) -> Result<Vec<Reading>> {
    let gates = Guard::named(&repository.guards, &repository.rollout.gates)?;
    Ok(summed(&guards::check(run, &gates, None).await?))
}

/// Those that the revision has turned red.
pub fn blamed<'g>(gates: &'g [Reading], red_before: &[String]) -> impl Iterator<Item = &'g Reading> {
    gates.iter().filter(|gate| gate.is_red() && !red_before.contains(&gate.guard))
}

/// Gives the gates time to turn green.
pub async fn settle(run: &Run, repository: &Repository) -> Result<Vec<Reading>> {
    let mut soak = Soak::new(Instant::now(), repository.rollout.settle, Duration::ZERO);
    loop {
        let gates = read(run, repository).await?;
        if soak.judge(Instant::now(), !gates.iter().any(Reading::is_red)).is_some() {
            return Ok(gates);
        }
        tokio::time::sleep(SETTLING_PAUSE).await;
    }
}

/// The gate that every rollout has, if there is a unit to watch.
fn read_units(units: &BTreeSet<String>) -> Option<Reading> {
    units.first()?;
    let failed = failed_units().map(|all| Vec::from_iter(all.into_iter().filter(|it| units.contains(it))));
    let (status, detail) = match failed {
        Ok(failed) if failed.is_empty() => ("pass", String::new()),
        Ok(failed) => ("fail", format!("{} has failed.", failed.join(", "))),
        Err(why) => ("unknown", why),
    };
    Some(Reading { guard: NO_FAILED_UNIT.to_owned(), status: status.to_owned(), detail })
}

/// Lets the gates settle, then sees that they stay green. A rollout has `units` to watch too.
pub async fn watch(
    run: &Run,
    repository: &Repository,
    red_before: &[String],
    units: &BTreeSet<String>,
) -> Result<Vec<Reading>> {
    let mut gates = settle(run, repository).await?;
    gates.extend(read_units(units));
    let (length, began) = (repository.rollout.soak, Instant::now());
    let mut soak = Soak::new(began, Duration::ZERO, length);
    while !gates.is_empty()
        && soak.judge(Instant::now(), blamed(&gates, red_before).next().is_none()).is_none()
    {
        tokio::time::sleep(SOAKING_PAUSE.min(length.saturating_sub(began.elapsed()))).await;
        gates = read(run, repository).await?;
        gates.extend(read_units(units));
    }
    Ok(gates)
}

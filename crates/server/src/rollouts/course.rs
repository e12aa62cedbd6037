//! What a rollout does next.

use aplomb_api::{
    Action, Delivery, Event, NewRollout, Order, OrderState, Patience, Rollout, RolloutState, Wave, WaveState,
    word_of,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::access::Scope;
use crate::events;
use crate::failure::Result;
use crate::orders::{self, Draft};
use crate::store::{self, Write, execute_many, row};

/// Of a wave's hosts, and of those in trouble.
const LISTED: usize = 20;

/// What is settled when a rollout begins.
#[derive(Serialize, Deserialize)]
pub struct Course {
    pub waves: Vec<Vec<String>>,
    patience: Patience,
}

pub struct Underway<'w> {
    write: &'w mut Write,
    tenant: &'w str,
    rollout: Rollout,
    course: Course,
}

/// Goes on after `step` has ended. One that a late result has ended once more changes nothing.
pub async fn proceed(write: &mut Write, tenant: &str, id: &str, step: &Order) -> Result<()> {
    let is_awaited = |it: &Underway| it.rollout.step.as_ref().is_some_and(|own| own.id == step.id);
    let Some(mut underway) = Underway::load(write, tenant, id).await?.filter(is_awaited) else {
        return Ok(());
    };
    underway.follow(step).await?;
    underway.save().await
}

/// Has it go back once its step has ended.
pub async fn halt(write: &mut Write, tenant: &str, id: &str, cause: String) -> Result<()> {
    let Some(mut underway) = Underway::load(write, tenant, id).await? else { return Ok(()) };
    if let Some(step) = &underway.rollout.step {
        orders::cancel_waiting(underway.write, tenant, &step.id, "The rollout was halted first.").await?;
    }
    underway.turn_back(cause).await?;
    underway.save().await
}

/// Ends it where it stands, since agents take nothing back during a stop.
pub async fn abandon(write: &mut Write, tenant: &str, id: &str, cause: String) -> Result<()> {
    let Some(mut underway) = Underway::load(write, tenant, id).await? else { return Ok(()) };
    underway.rollout.cause.get_or_insert(cause);
    while let Some((at, hosts)) = underway.latest_to_take_back().await? {
        underway.leave(
            at,
            hosts.into_iter().map(|host| Delivery {
                host,
                state: OrderState::Cancelled,
                detail: "Nothing is taken back during a stop.".into(),
                verdict: None,
            }),
        );
    }
    underway.end().await?;
    underway.save().await
}

impl<'w> Underway<'w> {
    pub async fn begin(
        write: &'w mut Write,
        scope: &'w Scope,
        NewRollout { id, revision, project, patience, .. }: NewRollout,
        request: &str,
        waves: Vec<Vec<String>>,
    ) -> Result<Rollout> {
        let wave = |hosts: &Vec<String>| Wave {
            state: WaveState::Pending,
            size: hosts.len(),
            hosts: hosts.iter().take(LISTED).cloned().collect(),
            order: None,
        };
        let (tenant, now) = (&*scope.tenant, store::now());
        let rollout = Rollout {
            state: RolloutState::Running,
            made_by: scope.caller.name(),
            created: store::time(now),
            waves: waves.iter().map(wave).collect(),
            ended: None,
            step: None,
            cause: None,
            alarms: Vec::new(),
            left: Vec::new(),
            id,
            revision,
            project,
        };
        let course = Course { waves, patience };
        let sql = "INSERT INTO rollouts (tenant, id, request, created, document, course) VALUES {rows}";
        let row = row![tenant, &*rollout.id, request, now, "", serde_json::to_string(&course)?];
        execute_many(write, sql, vec![row]).await?;
        let mut underway = Underway { write, tenant, rollout, course };
        underway.announce("has begun").await?;
        underway.advance(0).await?;
        underway.save().await?;
        Ok(underway.rollout)
    }

    /// `None` if it has ended.
    async fn load(write: &'w mut Write, tenant: &'w str, id: &str) -> Result<Option<Underway<'w>>> {
        let sql = "SELECT document, course FROM rollouts WHERE tenant = $1 AND id = $2 AND ended IS NULL";
        let found: Option<(String, String)> =
            sqlx::query_as(sql).bind(tenant).bind(id).fetch_optional(&mut **write).await?;
        let Some((document, course)) = found else { return Ok(None) };
        let (rollout, course) = (serde_json::from_str(&document)?, serde_json::from_str(&course)?);
        Ok(Some(Underway { write, tenant, rollout, course }))
    }

    async fn save(&mut self) -> Result<()> {
        let update =
            sqlx::query("UPDATE rollouts SET document = $3, ended = $4 WHERE tenant = $1 AND id = $2");
        let update =
            update.bind(self.tenant).bind(&self.rollout.id).bind(serde_json::to_string(&self.rollout)?);
        update.bind(self.rollout.ended.map(Timestamp::as_millisecond)).execute(&mut **self.write).await?;
        Ok(())
    }

    async fn announce(&mut self, what: &str) -> Result<()> {
        let Rollout { id, revision, project, state, .. } = &self.rollout;
        let event = Event::new(self.tenant, "rollout", format!("The rollout of {revision:.12} {what}."));
        let event = event.with("rollout", id).with("revision", revision).with("result", state);
        events::emit(self.write, vec![Event { project: project.clone(), ..event }]).await
    }

    async fn follow(&mut self, step: &Order) -> Result<()> {
        let is_open = |wave: &Wave| {
            matches!(wave.state, WaveState::Applying | WaveState::Confirming | WaveState::TakingBack)
        };
        let at = self.rollout.waves.iter().position(is_open).unwrap_or_default();
        let mut troubles = orders::deliveries_in(self.write, self.tenant, &step.id).await?;
        troubles.retain(|delivery| delivery.state != OrderState::Done);
        // The hosts that halted it come before those that it then left out.
        troubles.sort_by_key(|delivery| delivery.state);
        if let Action::Retreat { .. } = step.action {
            self.leave(at, troubles);
        } else if !troubles.is_empty() && self.rollout.state == RolloutState::Running {
            let what = match step.action {
                Action::Gates { .. } => format!("after wave {}, the gates of earlier hosts gave", at + 1),
                _ => format!("wave {} ended with", at + 1),
            };
            self.rollout.alarms = troubles.into_iter().take(LISTED).collect();
            self.turn_back(format!("{what} {}", step.tally())).await?;
        }
        match (self.rollout.state, &step.action) {
            (RolloutState::TakingBack, _) => self.retreat().await,
            (_, Action::Advance { .. }) if at > 0 => self.confirm(at).await,
            _ => {
                self.rollout.waves[at].state = WaveState::Passed;
                if at + 1 < self.course.waves.len() { self.advance(at + 1).await } else { self.end().await }
            }
        }
    }

    async fn order(
        &mut self,
        at: usize,
        state: WaveState,
        action: Action,
        hosts: &[String],
    ) -> Result<String> {
        let Rollout { id: rollout, made_by, .. } = &self.rollout;
        let (id, targets) = (format!("{rollout}.{}.{}", at + 1, action.kind()), format!("wave {}", at + 1));
        let (tenant, rollout, patience) = (self.tenant, Some(&**rollout), self.course.patience);
        let draft = Draft {
            tenant,
            id: &id,
            request: "",
            action: &action,
            targets: &targets,
            rollout,
            made_by,
            patience,
        };
        orders::issue(self.write, draft, hosts).await?;
        self.rollout.step = Some(orders::find(self.write, tenant, &id).await?);
        self.rollout.waves[at].state = state;
        Ok(id)
    }

    async fn advance(&mut self, at: usize) -> Result<()> {
        let action =
            Action::Advance { revision: self.rollout.revision.clone(), rollout: self.rollout.id.clone() };
        let id = self.order(at, WaveState::Applying, action, &self.course.waves[at].clone()).await?;
        self.rollout.waves[at].order = Some(id);
        Ok(())
    }

    /// Reads the gates of the wave before, and after the last wave those of all before it.
    async fn confirm(&mut self, at: usize) -> Result<()> {
        let from = if at + 1 == self.course.waves.len() { 0 } else { at - 1 };
        let action = Action::Gates { revision: self.rollout.revision.clone() };
        self.order(at, WaveState::Confirming, action, &self.course.waves[from..at].concat()).await.map(drop)
    }

    async fn turn_back(&mut self, cause: String) -> Result<()> {
        (self.rollout.state, self.rollout.cause) = (RolloutState::TakingBack, Some(cause.clone()));
        self.announce(&format!("has halted: {cause}")).await
    }

    /// The latest wave that is still out, and those of its hosts that may have changed.
    async fn latest_to_take_back(&mut self) -> Result<Option<(usize, Vec<String>)>> {
        use OrderState::{Done, Failed, Running, Unknown};
        for (at, wave) in self.rollout.waves.iter_mut().enumerate().rev() {
            let is_out = !matches!(wave.state, WaveState::Restored | WaveState::NotRestored);
            let Some(order) = wave.order.as_ref().filter(|_| is_out) else { continue };
            let mut touched = orders::deliveries_in(self.write, self.tenant, order).await?;
            touched.retain(|delivery| matches!(delivery.state, Running | Done | Failed | Unknown));
            if !touched.is_empty() {
                return Ok(Some((at, touched.into_iter().map(|delivery| delivery.host).collect())));
            }
            wave.state = WaveState::Restored;
        }
        Ok(None)
    }

    async fn retreat(&mut self) -> Result<()> {
        let Some((at, hosts)) = self.latest_to_take_back().await? else { return self.end().await };
        let action =
            Action::Retreat { revision: self.rollout.revision.clone(), rollout: self.rollout.id.clone() };
        self.order(at, WaveState::TakingBack, action, &hosts).await.map(drop)
    }

    /// Closes a wave on the way back, with the hosts that were not restored.
    fn leave(&mut self, at: usize, left: impl IntoIterator<Item = Delivery>) {
        let mut left = left.into_iter().peekable();
        self.rollout.waves[at].state =
            if left.peek().is_some() { WaveState::NotRestored } else { WaveState::Restored };
        self.rollout.left.extend(left.take(LISTED - self.rollout.left.len()));
    }

    async fn end(&mut self) -> Result<()> {
        let state = match (&self.rollout.cause, self.rollout.left.is_empty()) {
            (None, _) => RolloutState::Landed,
            (_, true) => RolloutState::Restored,
            (_, false) => RolloutState::NotRestored,
        };
        (self.rollout.state, self.rollout.step) = (state, None);
        self.rollout.ended = Some(store::time(store::now()));
        self.announce(&format!("has ended: {}", word_of(state).replace('-', " "))).await
    }
}

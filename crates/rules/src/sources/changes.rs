//! `aplomb.drift` and `aplomb.guards`: a check on an interval, and an event for each change in what it finds.

use std::time::Duration;

use aplomb_pytext::parse_duration;
use aplomb_template::{Dict, Result, Value, dict};
use foldhash::HashSet;
use indexmap::IndexMap;

use super::{Kind, Running};
use crate::reactor::Feed;
use crate::rulebook::{Entry, Options};
use crate::{Problem, Subject, Survey, Variables};

#[derive(Clone)]
struct Changes {
    subject: Subject,
    /// The event's key.
    key: &'static str,
    /// The status of a problem that is over.
    healthy: &'static str,
    interval: Duration,
    /// How many checks in a row must agree.
    confirmations: u32,
    names_host: bool,
}

pub fn drift(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(&["playbooks", "interval", "confirm", "limit_hosts"])?;
    let playbooks = options.texts("playbooks")?.iter().map(ToString::to_string).collect();
    read(&options, Subject::Drift { playbooks })
}

pub fn guards(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(&["guards", "interval", "confirm", "limit_hosts"])?;
    read(&options, Subject::Guards { names: options.texts("guards")? })
}

fn read(options: &Options, subject: Subject) -> Result<Box<dyn Kind>> {
    let (key, healthy, default) = match subject {
        Subject::Drift { .. } => ("drift", "resolved", "5m"),
        Subject::Guards { .. } => ("guard", "pass", "30s"),
    };
    let written = options.text("interval")?.unwrap_or_else(|| default.into());
    let interval = options.seconds("interval").ok().flatten().or(parse_duration(&written).ok());
    let interval = interval.filter(|interval| !interval.is_zero());
    Ok(Box::new(Changes {
        subject,
        key,
        healthy,
        interval: interval.ok_or_else(|| options.fault("interval", "takes a time such as `30s` or `5m`"))?,
        confirmations: options.count("confirm")?.unwrap_or(1),
        names_host: options.flag("limit_hosts")?.unwrap_or(true),
    }))
}

impl Kind for Changes {
    fn start(&self, feed: Feed) -> Result<Running> {
        Ok(Box::pin(self.clone().run(feed)))
    }
}

/// A problem that has been seen, and has not been reported as over.
struct Tracked {
    reported: Option<&'static str>,
    latest: &'static str,
    /// How many checks in a row have given `latest`.
    streak: u32,
}

impl Changes {
    async fn run(self, feed: Feed) -> Result<()> {
        let mut tracked = IndexMap::new();
        // A first check that cannot be made shows a mistake. A later one may be an edit that is half done.
        let mut survey: Result<Survey> = Ok(feed.runner().survey(&self.subject).await?);
        loop {
            match survey {
                Ok(survey) => {
                    for event in self.events(&mut tracked, survey) {
                        feed.send(event).await?;
                    }
                }
                Err(error) => feed.warn(error.context(format!("the {} check failed", self.key))),
            }
            feed.pause(self.interval).await;
            survey = feed.runner().survey(&self.subject).await;
        }
    }

    fn events(
        &self,
        tracked: &mut IndexMap<Value, Tracked>,
        Survey { mut problems, unseen }: Survey,
    ) -> Vec<Dict> {
        let mut present = HashSet::default();
        problems.retain(|problem| present.insert(Value::from(problem.identity.clone())));
        let unseen: HashSet<&str> = unseen.iter().map(String::as_str).collect();
        let was_examined = |identity: &&Dict| {
            !identity.get("host").and_then(Value::as_str).is_some_and(|it| unseen.contains(it))
        };
        let gone = tracked.keys().filter(|identity| !present.contains(*identity)).filter_map(Value::as_dict);
        let over = |identity: &Dict| Problem {
            identity: identity.clone(),
            status: self.healthy,
            details: Dict::default(),
        };
        problems.extend(gone.filter(was_examined).map(over));

        let mut events = Vec::new();
        for problem in problems {
            let fresh = Tracked { reported: None, latest: problem.status, streak: 0 };
            let state = tracked.entry(problem.identity.clone().into()).or_insert(fresh);
            state.streak = if state.latest == problem.status { state.streak.saturating_add(1) } else { 1 };
            state.latest = problem.status;
            if state.streak >= self.confirmations && state.reported.unwrap_or(self.healthy) != problem.status
            {
                events.push(self.event(&problem, state.reported));
                state.reported = Some(problem.status);
            }
        }
        tracked.retain(|_, state| {
            state.latest != self.healthy || state.reported.is_some_and(|it| it != self.healthy)
        });
        events
    }

    fn event(&self, Problem { identity, status, details }: &Problem, previous: Option<&str>) -> Dict {
        let mut fields = identity.clone();
        fields
            .extend(dict! { "status" => *status, "previous" => previous }.into_iter().chain(details.clone()));
        let mut event = dict! { self.key => fields };
        if let Some(host) = identity.get("host").filter(|host| self.names_host && !host.is_none()) {
            event.insert("meta".into(), dict! { "hosts" => vec![host.clone()] }.into());
        }
        event
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::dig;

    #[test]
    fn reports_confirmed_changes_and_no_recovery_of_what_was_not_seen() {
        for (confirmations, readings, expected) in [
            (1, "pass fail fail unknown pass pass fail", "- fail - unknown pass - fail"),
            (2, "fail pass fail fail pass fail pass pass", "- - - fail - - - pass"),
            (1, "fail unseen unseen fail unseen pass", "fail - - - - pass"),
        ] {
            let (subject, interval) = (Subject::Guards { names: Vec::new() }, Duration::ZERO);
            let changes =
                Changes { subject, key: "guard", healthy: "pass", interval, confirmations, names_host: true };
            let mut tracked = IndexMap::new();
            let report = |status: &'static str| {
                let problem =
                    Problem { identity: dict! { "host" => "h1" }, status, details: Dict::default() };
                let problems = Vec::from_iter(matches!(status, "fail" | "unknown").then_some(problem));
                let unseen = Vec::from_iter((status == "unseen").then(|| "h1".to_owned()));
                let event = changes.events(&mut tracked, Survey { problems, unseen }).pop().map(Value::from);
                event.map_or("-".to_owned(), |event| dig(&event, ["guard", "status"]).unwrap().to_string())
            };
            assert_eq!(readings.split(' ').map(report).collect::<Vec<_>>().join(" "), expected);
        }
    }
}

//! Splits a batch by user, and hands each part to this process or to a child worker.

use std::io;
use std::time::Duration;

use aplomb_protocol::ledger::Call;
use aplomb_protocol::message::Batch;
use aplomb_protocol::{Become, Request};

use crate::escalation::Children;
use crate::link::Link;
use crate::runner;

/// Consecutive requests for one user. Their `run_as` is taken out, so that no child sees a password.
#[derive(Debug, Default, PartialEq)]
pub struct Segment {
    pub requests: Vec<Request>,
    /// The requests after these are only observed.
    pub run_count: usize,
    pub silence_limit: Duration,
}

impl Segment {
    pub fn run(&self) -> &[Request] {
        &self.requests[..self.run_count]
    }

    pub fn ahead(&self) -> &[Request] {
        &self.requests[self.run_count..]
    }
}

/// How far a segment got. Each `run` request has an outcome, unless the controller is gone.
#[derive(Clone, Copy, Default)]
pub struct Answered {
    pub count: usize,
    pub wrote: bool,
}

pub fn answer(link: &'static Link, batch: Batch, children: &mut Children) -> io::Result<()> {
    for (run_as, segment) in split(batch, &mut children.calls_run_as) {
        let size = segment.requests.len();
        let run_as = run_as.filter(|run_as| !children.is_this_user(run_as));
        if segment.run().first().is_some_and(opens_ledger) {
            children.appoint_keeper(link, run_as.as_ref());
        }
        if segment.run().iter().any(may_write) {
            children.make_way_for(run_as.as_ref());
        }
        children.lend_keeper(link, run_as.as_ref());
        let answered = match run_as {
            Some(run_as) => children.answer(link, run_as, &segment),
            None => runner::run(link, segment)?,
        };
        children.reclaim_keeper(link);
        if answered.wrote {
            children.note_write();
        }
        if answered.count < size || link.is_gone() {
            break;
        }
    }
    Ok(())
}

fn opens_ledger(request: &Request) -> bool {
    matches!(request.call.as_deref(), Some(Call::Open(_)))
}

fn may_write(request: &Request) -> bool {
    !request.check && matches!(request.call.as_deref(), None | Some(Call::Prune { .. }))
}

/// Every call goes where the last `Open` went, and each `Open` starts a segment.
fn split(batch: Batch, calls_run_as: &mut Option<Become>) -> Vec<(Option<Become>, Segment)> {
    let run_count = batch.run.len();
    let mut segments: Vec<(Option<Become>, Segment)> = Vec::new();
    for (index, mut request) in batch.run.into_owned().into_iter().chain(batch.ahead.into_owned()).enumerate()
    {
        let mut run_as = request.run_as.take();
        if let Some(Call::Switch(order)) = request.call.as_deref_mut() {
            let own = || format!("#{}", rustix::process::geteuid().as_raw());
            order.deeds().for_each(|deed| _ = deed.user.get_or_insert_with(own));
        }
        let opens = index < run_count && opens_ledger(&request);
        if opens {
            calls_run_as.clone_from(&run_as);
        } else if request.call.is_some() {
            run_as.clone_from(calls_run_as);
        }
        let mut current = segments.pop_if(|(last, _)| !opens && *last == run_as).unwrap_or_else(|| {
            (run_as, Segment { silence_limit: batch.silence_limit, ..Segment::default() })
        });
        current.1.requests.push(request);
        current.1.run_count += usize::from(index < run_count);
        segments.push(current);
    }
    segments
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One request for each letter, which is its user. A dash is the login user.
    fn requests(users: &str) -> Vec<Request> {
        let run_as = |user: char| Become {
            method: "sudo".into(),
            user: user.into(),
            password: Some("secret".into()),
            exe: None,
            flags: None,
            folder: None,
        };
        users
            .chars()
            .map(|user| Request { run_as: (user != '-').then(|| run_as(user)), ..Request::default() })
            .collect()
    }

    #[test]
    fn consecutive_requests_of_one_user_stay_together() {
        let cases = [
            ("", "", ""),
            ("aa", "a", "a:2+1"),
            ("-ab", "bb-", "-:1+0 a:1+0 b:1+2 -:0+1"),
            ("", "aba", "a:0+1 b:0+1 a:0+1"),
        ];
        for (run, ahead, expected) in cases {
            let batch = Batch {
                run: requests(run).into(),
                ahead: requests(ahead).into(),
                silence_limit: Duration::ZERO,
            };
            let describe = |(run_as, segment): (Option<Become>, Segment)| {
                assert!(segment.requests.iter().all(|request| request.run_as.is_none()));
                let user = run_as.map_or("-".to_owned(), |run_as| run_as.user);
                format!("{user}:{}+{}", segment.run().len(), segment.ahead().len())
            };
            assert_eq!(
                split(batch, &mut None).into_iter().map(describe).collect::<Vec<_>>().join(" "),
                expected
            );
        }
    }
}

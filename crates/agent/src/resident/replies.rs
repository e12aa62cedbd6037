//! What the resident makes of its children's replies.

use std::time::{Duration, Instant};

use aplomb_api::OrderState;

use super::{RECHECK, Resident, Work, jittered};
use crate::job::{Reply, Review};
use crate::tend::Repairs;

const AFTER_FAULT: Duration = Duration::from_secs(10);

impl Resident<'_> {
    pub(super) fn take_reply(&mut self, work: Work, reply: Result<Reply, String>, now: Instant) {
        match (reply, work) {
            (Ok(Reply::Reviewed(review)), _) => self.take_review(*review, work, now),
            (Ok(Reply::Tended(tended)), _) => {
                self.take_repairs(&tended.repairs, now);
                self.owing =
                    tended.repairs.owes_handlers.then(|| tended.repairs.run.clone()).or(self.owing.take());
                let (was_armed, moved) =
                    (!self.sentry.list.digest.is_empty(), tended.stamp != self.sentry.list.stamp);
                let folder = self.policy.charge.as_ref().map_or("", |charge| &charge.ledger_folder);
                self.sentry.adopt(tended, folder, now);
                let is_own = std::mem::take(&mut self.expects_move) || work == Work::Repairing;
                if was_armed && moved && !is_own {
                    self.recheck.get_or_insert(now + RECHECK);
                }
                (self.outlook.ledger_fault, self.outlook.is_armed, self.sentry.ledger_closed) =
                    (None, true, true);
            }
            (Ok(Reply::Mended(repairs)), _) => {
                self.take_repairs(&repairs, now);
                self.after_mending(repairs.owes_handlers, now);
            }
            (Ok(Reply::Sent), _) => self.reporter.sent(Ok(()), now),
            (Err(why), Work::Notifying) => self.reporter.sent(Err(why), now),
            (Err(why), Work::Mending) => {
                self.sentry.give_up(&why);
                self.reporter.fault(&why);
                self.after_mending(true, now);
            }
            (Err(why), Work::Surveying | Work::Repairing) => {
                self.sentry.give_up(&why);
                self.sentry.survey_due = Some(now + AFTER_FAULT);
                (self.outlook.ledger_fault, self.outlook.is_armed) = (Some(why), true);
            }
            (Err(why), Work::Pulling | Work::Checking) => self.outlook.fail(why),
            (Err(why), Work::Obeying) => {
                self.errand.iter_mut().for_each(|it| it.outcome = Some((OrderState::Unknown, why.clone())));
                self.outlook.fail(why);
            }
        }
    }

    fn after_mending(&mut self, is_in_doubt: bool, now: Instant) {
        self.expects_move = true;
        self.sentry.survey_by(now);
        if is_in_doubt {
            self.recheck.get_or_insert(now + RECHECK);
        }
    }

    fn take_repairs(&mut self, repairs: &Repairs, now: Instant) {
        self.sentry.conclude(repairs, now);
        self.reporter.repairs(repairs);
    }

    fn take_review(&mut self, mut review: Review, work: Work, now: Instant) {
        if let Some(errand) = self.errand.as_mut().filter(|_| work == Work::Obeying) {
            errand.outcome = review.outcome.take();
        }
        let periods = (self.pull_period(), self.check_period());
        if let Some(policy) = review.policy.take() {
            self.reporter.follow(&policy);
            self.policy = policy;
        }
        if periods != (self.pull_period(), self.check_period()) {
            let next_pull = now + jittered(self.pull_period());
            self.next_pull = if work == Work::Pulling { next_pull } else { self.next_pull.min(next_pull) };
            self.next_check = now + jittered(self.check_period());
        }
        if self.reporter.review(&review) {
            self.sentry.make_peace(now);
            self.has_news = true;
        }
        self.outlook.is_armed |= self.policy.charge.is_none();
        self.outlook.take(review);
        self.sentry.survey_due = self.policy.charge.is_some().then_some(now);
    }
}

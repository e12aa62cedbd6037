//! The baseline and a tenant's own policies, side by side. A request must pass both.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use aplomb_api::{Decision, Denial, Exception, Permission, Ruling, covers_resource, word_of};
use aplomb_pytext::wildcard;
use cedar_policy::Context;
use jiff::Timestamp;

use crate::question::{Asker, Attributes, Question, Subject, context};
use crate::rules::{Answer, Rule, Rules};

const MOST_APPROVALS: u32 = 10;
const MOST_LISTED: usize = 1000;
const MOST_KEPT: usize = 200_000;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub baseline: &'a Rules,
    pub own: &'a Rules,
    /// Those of other tenants, and those that have expired, do nothing.
    pub exceptions: &'a [Exception],
    pub tenant: &'a str,
    pub at: Timestamp,
}

pub struct Caller {
    pub name: String,
    pub roles: Vec<String>,
    pub groups: Vec<String>,
}

/// What an exception can be narrowed to, and what a denial says of its request.
#[derive(Default)]
pub(crate) struct Matter<'a> {
    pub place: Option<String>,
    pub resource: Option<String>,
    pub change: String,
    pub task: &'a str,
    pub source: &'a str,
}

/// The judging of one plan, order or request.
pub(crate) struct Hearing<'a> {
    bench: Bench<'a>,
    approvals: u32,
    began: Instant,
    /// By whether they are for the baseline, and by policy.
    exceptions: HashMap<(bool, &'a str), Vec<(usize, &'a Exception)>>,
    used: BTreeMap<usize, &'a Exception>,
    /// By zone and by the number of approvals.
    contexts: HashMap<(Option<&'a str>, u32), Context>,
    denials: HashMap<Denial, BTreeSet<String>>,
}

impl<'a> Bench<'a> {
    pub fn access(
        &self,
        caller: &Caller,
        permission: Permission,
        project: Option<&str>,
    ) -> Result<Decision, String> {
        crate::on_deep_stack(|| {
            let (action, mut hearing) = (word_of(permission), Hearing::new(*self, project, 0));
            let resource = Attributes::default().text("tenant", self.tenant);
            let question = self.asker(Subject::Access, caller)?.ask(&action, resource)?;
            hearing.hear([&question; 2], &Matter { change: action, ..Matter::default() })?;
            Ok(hearing.decide(1))
        })
    }

    /// `playbook` is empty if the order names none.
    pub fn order(
        &self,
        caller: &Caller,
        kind: &str,
        playbook: &str,
        hosts: &[String],
    ) -> Result<Decision, String> {
        crate::on_deep_stack(|| {
            let (asker, mut hearing) = (self.asker(Subject::Order, caller)?, Hearing::new(*self, None, 0));
            let order = Attributes::default()
                .text("tenant", self.tenant)
                .text("kind", kind)
                .text("playbook", playbook);
            for host in hosts {
                let question = asker.ask("send", order.clone().text("host", host.as_str()))?;
                let change = format!("{kind} {playbook}").trim_end().to_owned();
                hearing.hear(
                    [&question; 2],
                    &Matter { place: Some(host.clone()), change, ..Matter::default() },
                )?;
            }
            Ok(hearing.decide(hosts.len()))
        })
    }

    fn asker(&self, subject: Subject, caller: &Caller) -> Result<Asker, String> {
        let more =
            Attributes::default().set("roles", Some(&caller.roles)).set("groups", Some(&caller.groups));
        Asker::new(subject, &caller.name, more, self.tenant)
    }
}

impl<'a> Hearing<'a> {
    pub fn new(bench: Bench<'a>, project: Option<&str>, approvals: u32) -> Hearing<'a> {
        let mut exceptions = HashMap::<_, Vec<_>>::new();
        for (at, one) in bench.exceptions.iter().enumerate() {
            let fits = one.project.as_deref().is_none_or(|own| project == Some(own));
            if fits && one.tenant == bench.tenant && bench.at < one.expires {
                exceptions.entry((one.baseline, one.policy.as_str())).or_default().push((at, one));
            }
        }
        let (used, contexts, denials) = Default::default();
        Hearing { bench, approvals, began: Instant::now(), exceptions, used, contexts, denials }
    }

    /// The first question is for the baseline, and the second for the tenant's set.
    pub fn hear(&mut self, questions: [&Question; 2], matter: &Matter) -> Result<(), String> {
        if self.began.elapsed() > PATIENCE || self.denials.len() > MOST_KEPT {
            let seconds = PATIENCE.as_secs();
            return Err(format!(
                "judging this takes over {seconds} seconds, or gives over {MOST_KEPT} denials"
            ));
        }
        let sets = [("baseline", self.bench.baseline), ("tenant", self.bench.own)];
        for ((set, rules), question) in sets.into_iter().zip(questions) {
            for rule in rules.about(question.subject) {
                let (policy, error) = match self.answer(rule, question, self.approvals)? {
                    Answer::Passes => continue,
                    Answer::Objects => (rule.id.clone(), None),
                    Answer::Fails(policy, cause) => (policy, Some(cause)),
                };
                if !self.is_excepted(set == "baseline", rule, matter) {
                    let (approvals, reason) = (self.approvals_for(rule, question)?, rule.reason.clone());
                    self.deny(
                        Denial { policy, set: set.to_owned(), reason, error, approvals, ..Denial::default() },
                        matter,
                    );
                }
            }
        }
        Ok(())
    }

    fn answer(&mut self, rule: &'a Rule, question: &Question, approvals: u32) -> Result<Answer, String> {
        let key = (rule.zone.iana_name(), approvals);
        if !self.contexts.contains_key(&key) {
            self.contexts.insert(key, context(rule.zone.to_datetime(self.bench.at), approvals)?);
        }
        Ok(rule.answer(question, self.contexts[&key].clone()))
    }

    /// The fewest with which the rule would pass.
    fn approvals_for(&mut self, rule: &'a Rule, question: &Question) -> Result<Option<u32>, String> {
        let may_help = rule.reads_approvals && question.subject == Subject::Change;
        for count in (self.approvals.saturating_add(1)..=MOST_APPROVALS).filter(|_| may_help) {
            if let Answer::Passes = self.answer(rule, question, count)? {
                return Ok(Some(count));
            }
        }
        Ok(None)
    }

    fn is_excepted(&mut self, is_baseline: bool, rule: &'a Rule, matter: &Matter) -> bool {
        let fits = |pattern: &Option<String>, name: &Option<String>, matches: fn(&str, &str) -> bool| {
            pattern.as_ref().is_none_or(|pattern| name.as_ref().is_some_and(|name| matches(pattern, name)))
        };
        let found =
            self.exceptions.get(&(is_baseline, rule.id.as_str())).into_iter().flatten().find(|(_, one)| {
                fits(&one.host, &matter.place, wildcard::matches)
                    && fits(&one.resource, &matter.resource, covers_resource)
            });
        self.used.extend(found.copied());
        found.is_some()
    }

    pub fn deny(&mut self, denial: Denial, matter: &Matter) {
        let (change, task, source) =
            (matter.change.clone(), matter.task.to_owned(), matter.source.to_owned());
        let hosts = self.denials.entry(Denial { change, task, source, ..denial }).or_default();
        hosts.insert(matter.place.clone().unwrap_or_else(|| "an unknown host".to_owned()));
    }

    pub fn decide(self, changes: usize) -> Decision {
        let merged =
            |(denial, hosts): (Denial, BTreeSet<String>)| Denial { hosts: Vec::from_iter(hosts), ..denial };
        let mut denials: Vec<Denial> = self.denials.into_iter().map(merged).collect();
        denials.sort_by(|a, b| order(a).cmp(&order(b)));
        let (ruling, approvals_needed) = match denials.first().map(|gravest| gravest.approvals) {
            None => (Ruling::Allowed, 0),
            Some(Some(most)) => (Ruling::NeedsApproval, most),
            Some(None) => (Ruling::Denied, 0),
        };
        let denials_left_out = denials.len().saturating_sub(MOST_LISTED);
        denials.truncate(MOST_LISTED);
        let exceptions = self.used.into_values().cloned().collect();
        Decision { ruling, changes, approvals_needed, denials, denials_left_out, exceptions }
    }
}

fn order(denial: &Denial) -> impl Ord {
    let Denial { approvals, set, policy, error, source, change, task, .. } = denial;
    (approvals.map(std::cmp::Reverse), set, policy, error, source, change, task)
}

//! Each change of a plan is one request.

use std::collections::HashSet;

use aplomb_api::{Change, Changes, Decision, Effect, Property, Share, TASK, word_of};

use crate::bench::{Bench, Hearing, Matter};
use crate::question::{Asker, Attributes, Subject};
use crate::shares;

pub struct Submission<'a> {
    pub plan: &'a Changes,
    pub author: &'a str,
    pub approvals: u32,
    pub shares: &'a [Share],
    /// The plan's hosts that another tenant had first.
    pub foreign: &'a HashSet<String>,
}

impl Bench<'_> {
    pub fn plan(&self, submission: &Submission) -> Result<Decision, String> {
        let Submission { plan, author, approvals, shares, .. } = *submission;
        crate::on_deep_stack(|| {
            let asker = Asker::new(Subject::Change, author, Attributes::default(), self.tenant)?;
            let mut hearing = Hearing::new(*self, plan.project.as_deref(), approvals);
            let is_governed = self.baseline.governs(Subject::Change) || self.own.governs(Subject::Change);
            for change in &plan.changes {
                let matter = matter_of(change);
                if let Some(denial) = shares::objection(shares, self.tenant, change) {
                    hearing.deny(denial, &matter);
                }
                // A change whose effect is unknown must pass as each.
                let may_be = |effect: &Effect| {
                    change.effect.is_none_or(|own| own == *effect)
                        || (change.may_create && *effect == Effect::Create)
                };
                for action in
                    Effect::ALL.into_iter().filter(|effect| is_governed && may_be(effect)).map(word_of)
                {
                    let ask =
                        |foreign| asker.ask(&action, self.attributes(plan, change).flag("foreign", foreign));
                    // A tenant's policy must not learn which names other tenants use.
                    let (own, foreign) = (ask(Some(false))?, self.is_foreign(submission, change));
                    let baseline = (foreign != Some(false)).then(|| ask(foreign)).transpose()?;
                    hearing.hear([baseline.as_ref().unwrap_or(&own), &own], &matter)?;
                }
            }
            Ok(hearing.decide(plan.changes.len()))
        })
    }

    fn is_foreign(&self, submission: &Submission, change: &Change) -> Option<bool> {
        let host = change.host.as_ref()?;
        let is_lent = |share: &Share| share.owner == self.tenant && share.covers_host(host);
        Some(submission.foreign.contains(host) && !submission.shares.iter().any(is_lent))
    }

    fn attributes(&self, plan: &Changes, change: &Change) -> Attributes {
        let value = |property: &Property| Some(format!("{}={}", property.name, property.to.as_ref()?));
        let with_values = change.properties.as_ref().filter(|_| change.stack.is_empty());
        Attributes::default()
            .text("tenant", self.tenant)
            .text("project", plan.project.as_deref().unwrap_or_default())
            .text("host", change.host.as_deref())
            .text("stack", change.stack.as_str())
            .set("groups", change.groups.as_deref())
            .text("kind", change.kind.as_deref())
            .text("name", change.name.as_deref())
            .text("path", change.path.as_deref())
            .text("module", change.module.as_deref())
            .flag("bridged", change.bridged)
            .flag("delegated", change.delegated)
            .text("task", change.task.as_str())
            .text("source", change.source.as_str())
            .set("properties", change.properties.as_ref().map(|all| all.iter().map(|one| &one.name)))
            .set("values", with_values.map(|all| all.iter().filter_map(value)))
    }
}

fn matter_of(change: &Change) -> Matter<'_> {
    let resource = change.resource();
    let what = match (&resource, &change.module) {
        (Some(resource), Some(module)) if change.stack.is_empty() && change.kind.as_deref() != Some(TASK) => {
            format!("{resource} with {module}")
        }
        (Some(resource), _) => resource.clone(),
        (None, Some(module)) => format!("something with {module}"),
        (None, None) => "something unforeseen".to_owned(),
    };
    Matter {
        place: change.host.as_ref().map(|_| change.place()),
        resource,
        change: format!("{} {what}", change.effect.map_or_else(|| "change".to_owned(), word_of)),
        task: &change.task,
        source: &change.source,
    }
}

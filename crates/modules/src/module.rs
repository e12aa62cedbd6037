//! The shape of a module, and the one harness that runs them all.

use aplomb_protocol::{Difference, Fields, Outcome, Payload, Remark, Request, Status, fields};

use crate::change::{Change, Effect};
use crate::files::describe_path;
use crate::params::{Param, Params};
use crate::{Claims, Host, Part, Result};

/// An outcome lists no more than these, so that a change to a huge tree still fits in a reply.
const MAX_DIFFERENCES: usize = 100_000;
const MAX_DIFFS: usize = 500;

pub trait Module {
    const NAME: &'static str;
    /// One sentence for the reference page.
    const SUMMARY: &'static str;
    const PART: Part;

    type Args: Params;
    /// Everything about the host that the plan depends on.
    type State;

    /// The changes that come before observing, because they decide what is seen: a reload, or fetching
    /// the package lists. It may read the host, and changes nothing itself.
    fn prepare(_args: &Self::Args, _host: &mut Host) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }

    /// Reads the host and changes nothing.
    fn observe(args: &Self::Args, payload: &Payload, host: &mut Host) -> Result<Self::State>;

    /// Decides, as a pure function.
    fn plan(args: &Self::Args, state: &Self::State) -> Result<Plan>;

    /// Names every resource that the request manages, changed or not, with the main one first. A module whose
    /// plan can have a difference must claim.
    fn claim(_args: &Self::Args, _state: &Self::State, _claims: &mut Claims) {}

    /// What to say in place of a difference that is no drift, such as a restart.
    fn excuse(_args: &Self::Args, _state: &Self::State, _difference: &Difference) -> Option<Remark> {
        None
    }

    /// Adds the return values that are known only afterwards. `effects` has one entry for each change
    /// that was applied. In check mode it has only what a package manager's own dry run gave.
    fn report(
        _args: &Self::Args,
        _state: &Self::State,
        _effects: &[Effect],
        _host: &mut Host,
        _outcome: &mut Outcome,
    ) -> Result<()> {
        Ok(())
    }

    /// Lets the host read in bulk what these calls are about to ask for one by one.
    fn foresee(_calls: &[&Fields], _host: &mut Host) {}
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// The return values that are known before applying.
    pub fields: Fields,
    pub warnings: Vec<String>,
}

impl Plan {
    /// No change, and these return values.
    pub fn returning(fields: Fields) -> Plan {
        Plan { fields, ..Plan::default() }
    }

    /// No change, and this `msg`.
    pub fn saying(message: impl Into<String>) -> Plan {
        Plan::returning(fields! { "msg" => message.into() })
    }
}

/// A module with its types erased.
pub struct Entry {
    pub name: &'static str,
    pub summary: &'static str,
    pub part: Part,
    pub params: fn() -> Vec<Param>,
    pub foresee: fn(&[&Fields], &mut Host),
    run: fn(&Request, Intent, &mut Host, &mut Outcome) -> Result<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Intent {
    Apply,
    PlanOnly,
}

impl Entry {
    pub const fn of<M: Module>() -> Entry {
        Entry {
            name: M::NAME,
            summary: M::SUMMARY,
            part: M::PART,
            params: M::Args::describe,
            foresee: M::foresee,
            run: run::<M>,
        }
    }

    /// Runs the request. The controller has already refused unknown parameters.
    pub fn execute(&self, request: &Request, host: &mut Host) -> Outcome {
        self.outcome(request, if request.check { Intent::PlanOnly } else { Intent::Apply }, host).0
    }

    /// What [`Entry::execute`] would give, if that takes no write and does not fail.
    pub fn observe(&self, request: &Request, host: &mut Host) -> Option<Outcome> {
        let (outcome, has_changes) = self.outcome(request, Intent::PlanOnly, host);
        (outcome.status != Status::Failed && (request.check || !has_changes)).then_some(outcome)
    }

    fn outcome(&self, request: &Request, intent: Intent, host: &mut Host) -> (Outcome, bool) {
        host.begin(request);
        let mut outcome = Outcome::default();
        if let Err(failure) = (self.run)(request, intent, host, &mut outcome) {
            outcome.status = Status::Failed;
            outcome.changed = false;
            outcome.fields.extend(*failure.fields);
            outcome.fields.insert("msg".to_owned(), failure.message.into());
            describe_path(&mut outcome.fields, host);
        }
        (outcome, host.planned_changes)
    }
}

fn run<M: Module>(request: &Request, intent: Intent, host: &mut Host, outcome: &mut Outcome) -> Result<()> {
    let args = M::Args::parse(&request.args, host)?;
    // Such an outcome is of use only if it takes no change.
    let is_lookahead = intent == Intent::PlanOnly && !request.check;
    let first = M::prepare(&args, host)?;
    host.planned_changes = !first.is_empty();
    if is_lookahead && host.planned_changes {
        return Ok(());
    }
    let mut effects = carry_out(&first, intent, host, outcome)?;

    let state = M::observe(&args, &request.payload, host)?;
    let plan = M::plan(&args, &state)?;
    host.planned_changes |= !plan.changes.is_empty();
    if is_lookahead && host.planned_changes {
        return Ok(());
    }
    outcome.changed = plan.changes.iter().any(Change::counts_as_changed);
    outcome.fields = plan.fields;
    outcome.warnings = plan.warnings;
    outcome.remarks = first.iter().chain(&plan.changes).filter_map(Change::remark).collect();
    account::<M>(&args, &state, &plan.changes, request.secret, host, outcome)?;
    if request.diff {
        let diffs = plan.changes.iter().filter_map(|change| change.diff(host, request.secret));
        outcome.diffs = at_most(MAX_DIFFS, diffs, "diffs", &mut outcome.warnings);
    }

    effects.extend(carry_out(&plan.changes, intent, host, outcome)?);
    if intent == Intent::PlanOnly && plan.changes.iter().any(Change::is_opaque) {
        outcome.status = Status::Skipped;
        outcome.changed = false;
    }
    M::report(&args, &state, &effects, host, outcome)
}

/// Gives the outcome its claims, and puts each difference down to a claim or a remark.
fn account<M: Module>(
    args: &M::Args,
    state: &M::State,
    changes: &[Change],
    secret: bool,
    host: &mut Host,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut claims = Claims::default();
    M::claim(args, state, &mut claims);
    outcome.remarks.append(&mut claims.remarks);
    let mut register = claims.name(secret, host)?;
    let mut differences = Vec::new();
    for difference in changes.iter().flat_map(Change::differences) {
        match M::excuse(args, state, &difference) {
            None => differences.push(register.charge(difference, host)?),
            Some(remark) => {
                outcome.remarks.push(remark);
                differences.extend((!host.pretending).then_some(difference));
            }
        }
    }
    outcome.remarks.dedup();
    outcome.claims = register.claims;
    outcome.differences =
        at_most(MAX_DIFFERENCES, differences.into_iter(), "differences", &mut outcome.warnings);
    Ok(())
}

fn carry_out(
    changes: &[Change],
    intent: Intent,
    host: &mut Host,
    outcome: &mut Outcome,
) -> Result<Vec<Effect>> {
    let mut effects = Vec::new();
    for change in changes {
        if intent == Intent::Apply {
            // A task that has outlived its timeout stops here.
            host.controller.keep_alive();
            outcome.wrote = true;
            effects.push(change.apply(host)?);
        } else {
            effects.extend(change.rehearse(host)?);
        }
    }
    Ok(effects)
}

fn at_most<T>(
    limit: usize,
    mut items: impl Iterator<Item = T>,
    noun: &str,
    warnings: &mut Vec<String>,
) -> Vec<T> {
    let kept = items.by_ref().take(limit).collect();
    warnings.extend(items.next().map(|_| format!("Only the first {limit} {noun} are listed.")));
    kept
}

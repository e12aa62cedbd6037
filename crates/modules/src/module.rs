//! The shape of a module, and the one harness that runs them all.

use aplomb_protocol::{Difference, Fields, Outcome, Payload, Remark, Request, Status, fields};

use crate::change::{Change, Effect};
use crate::files::describe_path;
use crate::params::{Param, Params};
use crate::{Claims, Failure, Host, Part, Result, warden};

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
    /// Apply the plan to the overlay.
    Pretend,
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
        let intent = match (request.check, request.pretend) {
            (false, _) => Intent::Apply,
            (true, false) => Intent::PlanOnly,
            (true, true) => Intent::Pretend,
        };
        self.outcome(request, intent, host).0
    }

    /// What [`Entry::execute`] would give, if that takes no write, even in pretence, and does not fail.
    pub fn observe(&self, request: &Request, host: &mut Host) -> Option<Outcome> {
        host.looking_ahead = true;
        let (outcome, has_changes) = self.outcome(request, Intent::PlanOnly, host);
        host.looking_ahead = false;
        (outcome.status != Status::Failed && (request.check && !request.pretend || !has_changes))
            .then_some(outcome)
    }

    fn outcome(&self, request: &Request, intent: Intent, host: &mut Host) -> (Outcome, bool) {
        host.begin(request);
        let mut outcome = Outcome::default();
        let version = host.pretence.version();
        let result = (self.run)(request, intent, host, &mut outcome);
        outcome.wrote |= host.pretence.version() != version;
        if let Some(reason) = result.as_ref().err().and_then(|failure| why_not_compared(failure, host)) {
            outcome = Outcome { wrote: outcome.wrote, ..Outcome::not_compared(reason) };
        } else if let Err(failure) = result {
            outcome.status = Status::Failed;
            outcome.changed = false;
            outcome.fields.extend(*failure.fields);
            outcome.fields.insert("msg".to_owned(), failure.message.into());
            describe_path(&mut outcome.fields, host);
        }
        (outcome, host.planned_changes)
    }
}

/// For a failure that says nothing about a real run.
fn why_not_compared(failure: &Failure, host: &mut Host) -> Option<String> {
    let excuse = host.pretence.may_bring_it().filter(|_| host.pretending && failure.lacks);
    host.unknowable.take().or(excuse.map(|excuse| format!("{} ({excuse})", failure.message)))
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
    // These are all actions, which trigger nothing in pretence.
    let mut effects =
        if host.pretending { Vec::new() } else { carry_out(&first, request, intent, host, outcome)? };

    let state = M::observe(&args, &request.payload, host)?;
    if let Some(reason) = &host.unknowable {
        return Err(Failure::new(reason));
    }
    let plan = M::plan(&args, &state)?;
    host.planned_changes |= !plan.changes.is_empty();
    if is_lookahead && host.planned_changes {
        return Ok(());
    }
    outcome.changed = plan.changes.iter().any(Change::counts_as_changed);
    outcome.fields = plan.fields;
    outcome.warnings = plan.warnings;
    outcome.remarks = first.iter().chain(&plan.changes).filter_map(Change::remark).collect();
    let due = account::<M>(&args, &state, &plan.changes, request.secret, host, outcome)?;
    if host.pretending {
        host.planned_changes = !due.is_empty();
        if intent == Intent::PlanOnly && host.planned_changes {
            return Ok(());
        }
    }
    if request.diff {
        let diffs = plan.changes.iter().filter_map(|change| change.diff(host, request.secret));
        outcome.diffs = at_most(MAX_DIFFS, diffs, "diffs", &mut outcome.warnings);
    }

    if host.pretending {
        return pretend::<M>(&args, &state, &due, plan.changes.iter().any(Change::is_opaque), host, outcome);
    }
    effects.extend(carry_out(&plan.changes, request, intent, host, outcome)?);
    if intent == Intent::PlanOnly && plan.changes.iter().any(Change::is_opaque) {
        outcome.status = Status::Skipped;
        outcome.changed = false;
        if outcome.remarks.is_empty() {
            outcome.remarks.push(Remark::NotCompared(format!("{} is skipped in check mode", M::NAME)));
        }
    }
    M::report(&args, &state, &effects, host, outcome)
}

fn pretend<M: Module>(
    args: &M::Args,
    state: &M::State,
    due: &[&Change],
    is_opaque: bool,
    host: &mut Host,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut effects = Vec::new();
    for change in due {
        effects.extend(change.pretend(host)?);
    }
    if is_opaque && effects.is_empty() {
        outcome.status = Status::Skipped;
    }
    let differs = outcome.claims.iter().any(|claim| claim.differs);
    outcome.changed = differs;
    M::report(args, state, &effects, host, outcome)?;
    // Whatever the module reports for its actions.
    outcome.changed = differs;
    outcome.remarks.extend(host.unknowable.take().map(Remark::NotCompared));
    Ok(())
}

/// Gives the outcome its claims, and puts each difference down to a claim or a remark. Returns the changes to
/// pretend. A restart is not among them, or it would hide from a later task that the unit is stopped.
fn account<'c, M: Module>(
    args: &M::Args,
    state: &M::State,
    changes: &'c [Change],
    secret: bool,
    host: &mut Host,
    outcome: &mut Outcome,
) -> Result<Vec<&'c Change>> {
    let mut claims = Claims::default();
    M::claim(args, state, &mut claims);
    outcome.remarks.append(&mut claims.remarks);
    let mut register = claims.name(secret, host)?;
    let (mut differences, mut due) = (Vec::new(), Vec::new());
    for change in changes {
        let mut counts = change.has_bearing();
        for difference in change.differences() {
            if let Some(remark) = M::excuse(args, state, &difference) {
                outcome.remarks.push(remark);
                differences.extend((!host.pretending).then_some(difference));
            } else {
                counts = true;
                differences.push(register.charge(difference, host)?);
            }
        }
        due.extend(counts.then_some(change));
    }
    outcome.remarks.dedup();
    outcome.claims = register.claims;
    outcome.differences =
        at_most(MAX_DIFFERENCES, differences.into_iter(), "differences", &mut outcome.warnings);
    Ok(due)
}

fn carry_out(
    changes: &[Change],
    request: &Request,
    intent: Intent,
    host: &mut Host,
    outcome: &mut Outcome,
) -> Result<Vec<Effect>> {
    if intent == Intent::Apply {
        return warden::apply(changes, request.ticket.as_deref(), host, outcome);
    }
    changes.iter().filter_map(|change| change.rehearse(host).transpose()).collect()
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

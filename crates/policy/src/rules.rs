//! A set of policies, validated and compiled.
//!
//! Each `forbid` is a rule of its own. The `permit`s of one file are one rule, which objects unless one of them
//! matches. No rule can overrule another, so adding a file only ever tightens a set.

use std::collections::HashSet;
use std::sync::LazyLock;

use aplomb_api::PolicyFile;
use cedar_policy::{
    ActionConstraint, AuthorizationError, Authorizer, Context, Effect, EntityUid, EvaluationError, Policy,
    PolicyId, PolicySet, PrincipalConstraint, ResourceConstraint, Schema, ValidationMode, ValidationWarning,
    Validator,
};
use jiff::tz::TimeZone;
use miette::Diagnostic;

use crate::limits::{self, LARGEST_SET, MOST_POLICIES};
use crate::question::{Question, Subject};

const ANNOTATIONS: [&str; 3] = ["id", "reason", "zone"];
const LONGEST_ID: usize = 100;
const LONGEST_REASON: usize = 500;

static VALIDATOR: LazyLock<Result<Validator, String>> = LazyLock::new(|| {
    let schema = Schema::from_cedarschema_str(crate::SCHEMA).map_err(|error| error.to_string())?;
    Ok(Validator::new(schema.0))
});

#[derive(Default)]
pub struct Rules(Vec<Rule>);

pub(crate) struct Rule {
    /// Of its first policy.
    pub id: String,
    pub reason: String,
    pub zone: TimeZone,
    pub reads_approvals: bool,
    reads_foreign: bool,
    subject: Subject,
    effect: Effect,
    policies: Result<PolicySet, String>,
}

pub(crate) enum Answer {
    Passes,
    Objects,
    /// The policy's id, and the cause.
    Fails(String, String),
}

/// An offset in the file, and the cause.
type Fault = (usize, String);

impl Rules {
    /// An error names the file and the line.
    pub fn compile(files: &[PolicyFile]) -> Result<Rules, String> {
        if files.iter().map(|file| file.text.len()).sum::<usize>() > LARGEST_SET {
            return Err(format!("a set of policies has at most {} KiB", LARGEST_SET >> 10));
        }
        crate::on_deep_stack(|| {
            let (mut rules, mut ids) = (Rules::default(), HashSet::new());
            for PolicyFile { name, text } in files {
                let text = text.trim_start_matches('\u{feff}');
                rules.add_file(name, text, &mut ids).map_err(|(at, cause)| {
                    let line = 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
                    format!("{name}:{line}: {cause}")
                })?;
            }
            Ok(rules)
        })
    }

    /// Denies everything. It stands in for a stored set that no longer compiles.
    pub fn broken(cause: &str) -> Rules {
        let rule = |subject| Rule {
            id: "*".to_owned(),
            reason: String::new(),
            zone: TimeZone::UTC,
            reads_approvals: false,
            reads_foreign: false,
            subject,
            effect: Effect::Forbid,
            policies: Err(cause.to_owned()),
        };
        Rules(Subject::ALL.map(rule).into())
    }

    /// Whether an exception can name this.
    pub fn has(&self, id: &str) -> bool {
        self.0.iter().any(|rule| rule.id == id)
    }

    pub fn governs(&self, subject: Subject) -> bool {
        self.about(subject).next().is_some()
    }

    /// Whether it may matter whose the hosts are.
    pub fn reads_foreign(&self) -> bool {
        self.0.iter().any(|rule| rule.reads_foreign)
    }

    pub(crate) fn about(&self, subject: Subject) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(move |rule| rule.subject == subject)
    }

    fn add_file(&mut self, name: &str, text: &str, ids: &mut HashSet<String>) -> Result<(), Fault> {
        let (starts, first) = (limits::check(text)?, self.0.len());
        if starts.is_empty() {
            return Err((0, "it holds no policy".to_owned()));
        }
        let ends = starts.iter().skip(1).copied().chain([text.len()]);
        for (start, end) in starts.iter().copied().zip(ends) {
            let placed = |(at, cause): Fault| (start + at, cause);
            let policy = read(&text[start..end], &format!("{name}#{}", ids.len())).map_err(placed)?;
            if !ids.insert(policy.id().to_string()) {
                return Err((start, format!("another policy has the id `{}`", policy.id())));
            } else if ids.len() > MOST_POLICIES {
                return Err((start, format!("a set has at most {MOST_POLICIES} policies")));
            }
            for subject in Subject::ALL.into_iter().filter(|subject| is_in_scope(&policy, *subject)) {
                self.add(first, subject, &policy, &text[start..end]).map_err(|cause| (start, cause))?;
            }
        }
        Ok(())
    }

    /// The rules from `first` on are of the same file.
    fn add(&mut self, first: usize, subject: Subject, policy: &Policy, text: &str) -> Result<(), String> {
        let zone = match policy.annotation("zone") {
            Some(name) => TimeZone::get(name).map_err(|_| format!("there is no time zone `{name}`"))?,
            None => TimeZone::UTC,
        };
        let effect = policy.effect();
        let is_fellow =
            |rule: &Rule| (rule.subject, rule.effect, effect) == (subject, Effect::Permit, Effect::Permit);
        let at = self.0[first..].iter().position(is_fellow).map_or(self.0.len(), |at| first + at);
        if at == self.0.len() {
            let unsaid = if effect == Effect::Permit { "No `permit` of its file matches." } else { "" };
            self.0.push(Rule {
                id: policy.annotation("id").map_or_else(|| policy.id().to_string(), String::from),
                reason: policy.annotation("reason").unwrap_or(unsaid).to_owned(),
                zone: zone.clone(),
                reads_approvals: false,
                reads_foreign: false,
                subject,
                effect,
                policies: Ok(PolicySet::new()),
            });
        }
        let rule = &mut self.0[at];
        if rule.zone != zone {
            return Err("the `permit`s of one file need the same @zone".to_owned());
        }
        rule.reads_approvals |= text.contains("approvals");
        rule.reads_foreign |= text.contains("foreign");
        rule.policies
            .as_mut()
            .map_err(|cause| cause.clone())?
            .add(policy.clone())
            .map_err(|error| error.to_string())
    }
}

/// `unnamed` is the id of a `permit` that has none.
fn read(text: &str, unnamed: &str) -> Result<Policy, Fault> {
    let policy = Policy::parse(None, text).map_err(|error| fault(&error))?;
    let refusal = |cause: String| Err((0, cause));
    if let Some((other, _)) = policy.annotations().find(|(key, _)| !ANNOTATIONS.contains(key)) {
        return refusal(format!("@{other} means nothing here; there are @id, @reason and @zone"));
    } else if policy.annotation("reason").is_some_and(|reason| reason.len() > LONGEST_REASON) {
        return refusal(format!("a @reason has at most {LONGEST_REASON} bytes"));
    }
    let fits = |letter: char| letter.is_alphanumeric() || " -_./:".contains(letter);
    let id = match policy.annotation("id") {
        Some(id) if (1..=LONGEST_ID).contains(&id.len()) && id.chars().all(fits) => id,
        Some(_) => {
            return refusal(format!("an @id has 1 to {LONGEST_ID} letters, digits, spaces or `-_./:`"));
        }
        None if policy.effect() == Effect::Permit => unnamed,
        None => {
            return refusal(
                "a `forbid` needs an @id(\"NAME\"), which denials and exceptions name".to_owned(),
            );
        }
    };
    let policy = policy.new_id(PolicyId::new(id));
    validate(&policy).map(|()| policy)
}

fn validate(policy: &Policy) -> Result<(), Fault> {
    let alone = PolicySet::from_policies([policy.clone()]).map_err(|error| fault(&error))?;
    let validator = VALIDATOR.as_ref().map_err(|cause| (0, cause.clone()))?;
    let result = validator.validate(&alone, ValidationMode::Strict);
    if let Some((at, cause)) = result.validation_errors().next().map(|error| fault(error)) {
        let is_wide = Subject::ALL.iter().all(|subject| is_in_scope(policy, *subject));
        let hint = if is_wide {
            "; a policy over plans begins `(principal, action, resource is Change)`"
        } else {
            ""
        };
        return Err((at, cause + hint));
    }
    // It would read as a guard, and guard nothing.
    let is_idle = |warning: &&ValidationWarning| matches!(warning, ValidationWarning::ImpossiblePolicy(_));
    let idle = result.validation_warnings().find(is_idle).filter(|_| policy.effect() == Effect::Forbid);
    idle.map_or(Ok(()), |warning| Err(fault(warning)))
}

fn fault(error: &dyn Diagnostic) -> Fault {
    let label = error.labels().and_then(|mut labels| labels.next());
    let more =
        [label.as_ref().and_then(|it| it.label()).map(String::from), error.help().map(|it| it.to_string())];
    let said: Vec<String> = [error.to_string()].into_iter().chain(more.into_iter().flatten()).collect();
    (label.map_or(0, |label| label.offset()), said.join("; "))
}

/// By the policy's head alone.
fn is_in_scope(policy: &Policy, subject: Subject) -> bool {
    let is_own = |action: &EntityUid| subject.actions().contains(&action.id().unescaped());
    let action_fits = match policy.action_constraint() {
        ActionConstraint::Any => true,
        ActionConstraint::In(actions) => actions.iter().any(is_own),
        ActionConstraint::Eq(action) => is_own(&action),
    };
    let principal = match policy.principal_constraint() {
        PrincipalConstraint::Any => None,
        PrincipalConstraint::In(uid) | PrincipalConstraint::Eq(uid) => Some(uid.type_name().clone()),
        PrincipalConstraint::Is(name) | PrincipalConstraint::IsIn(name, _) => Some(name),
    };
    let resource = match policy.resource_constraint() {
        ResourceConstraint::Any => None,
        ResourceConstraint::In(uid) | ResourceConstraint::Eq(uid) => Some(uid.type_name().clone()),
        ResourceConstraint::Is(name) | ResourceConstraint::IsIn(name, _) => Some(name),
    };
    let mut types = [principal, resource].into_iter().zip(subject.types());
    action_fits && types.all(|(named, own)| named.is_none_or(|named| named.basename() == own))
}

impl Rule {
    pub fn answer(&self, question: &Question, context: Context) -> Answer {
        let (policies, request) = match (&self.policies, question.request(context)) {
            (Ok(policies), Ok(request)) => (policies, request),
            (Err(cause), _) => return Answer::Fails(self.id.clone(), cause.clone()),
            (_, Err(cause)) => return Answer::Fails(self.id.clone(), cause),
        };
        let response = Authorizer::new().is_authorized(&request, policies, &question.entities);
        let matches = response.diagnostics().reason().next().is_some();
        match response.diagnostics().errors().next() {
            Some(AuthorizationError::PolicyEvaluationError(error)) => {
                Answer::Fails(error.policy_id().to_string(), cause_of(error.inner()))
            }
            None if matches == (self.effect == Effect::Permit) => Answer::Passes,
            None => Answer::Objects,
        }
    }
}

fn cause_of(error: &EvaluationError) -> String {
    let said = error.to_string();
    match (error, said.rsplit('`').nth(1)) {
        (EvaluationError::EntityAttrDoesNotExist(_), Some(name)) => {
            format!("the plan does not tell `{name}`")
        }
        _ => said,
    }
}

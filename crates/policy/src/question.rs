//! A request as Cedar takes it.

use std::collections::{HashMap, HashSet};

use cedar_policy::{Context, Entities, Entity, EntityId, EntityUid, Request, RestrictedExpression};
use jiff::civil::DateTime;

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The three kinds of request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Change,
    Access,
    Order,
}

impl Subject {
    pub(crate) const ALL: [Subject; 3] = [Subject::Change, Subject::Access, Subject::Order];

    /// The group of all its actions comes first.
    pub(crate) fn actions(self) -> &'static [&'static str] {
        match self {
            Subject::Change => &["change", "create", "update", "replace", "destroy", "run"],
            Subject::Access => &["access", "view", "report", "plan", "order", "approve", "administer"],
            Subject::Order => &["send"],
        }
    }

    /// Of its principal and of its resource.
    pub(crate) fn types(self) -> [&'static str; 2] {
        match self {
            Subject::Change => ["Author", "Change"],
            Subject::Access => ["Caller", "Tenant"],
            Subject::Order => ["Caller", "Order"],
        }
    }
}

/// What is `None` is left out, so that reading it is an error.
#[derive(Clone, Default)]
pub struct Attributes(HashMap<String, RestrictedExpression>);

impl Attributes {
    fn with(mut self, name: &str, value: Option<RestrictedExpression>) -> Attributes {
        self.0.extend(value.map(|value| (name.to_owned(), value)));
        self
    }

    pub fn text<'t>(self, name: &str, text: impl Into<Option<&'t str>>) -> Attributes {
        self.with(name, text.into().map(string))
    }

    pub fn flag(self, name: &str, flag: Option<bool>) -> Attributes {
        self.with(name, flag.map(RestrictedExpression::new_bool))
    }

    pub fn set(self, name: &str, members: Option<impl IntoIterator<Item = impl AsRef<str>>>) -> Attributes {
        self.with(name, members.map(|all| RestrictedExpression::new_set(all.into_iter().map(string))))
    }
}

fn string(text: impl AsRef<str>) -> RestrictedExpression {
    RestrictedExpression::new_string(text.as_ref().to_owned())
}

/// Makes the questions of one principal.
pub struct Asker {
    subject: Subject,
    principal: Entity,
    resource: EntityUid,
    actions: Vec<Entity>,
}

pub struct Question {
    pub subject: Subject,
    pub entities: Entities,
    uids: [EntityUid; 3],
}

fn said(error: impl ToString) -> String {
    error.to_string()
}

fn uid(kind: &str, id: &str) -> Result<EntityUid, String> {
    Ok(EntityUid::from_type_name_and_id(kind.parse().map_err(said)?, EntityId::new(id)))
}

impl Asker {
    /// The resource's id is the tenant.
    pub fn new(subject: Subject, name: &str, more: Attributes, tenant: &str) -> Result<Asker, String> {
        let ([principal, resource], group) = (subject.types(), uid("Action", subject.actions()[0])?);
        let action = |name: &&str| {
            let own = EntityUid::from_type_name_and_id(group.type_name().clone(), EntityId::new(name));
            let parents = HashSet::from_iter((own != group).then(|| group.clone()));
            Entity::new_no_attrs(own, parents)
        };
        let principal = Entity::new(uid(principal, name)?, more.text("name", name).0, HashSet::new());
        let actions = subject.actions().iter().map(action).collect();
        Ok(Asker { subject, principal: principal.map_err(said)?, resource: uid(resource, tenant)?, actions })
    }

    pub fn ask(&self, action: &str, resource: Attributes) -> Result<Question, String> {
        let at = self.subject.actions().iter().position(|known| *known == action);
        let action = &self.actions[at.ok_or_else(|| format!("policies know no action `{action}`"))?];
        let resource = Entity::new(self.resource.clone(), resource.0, HashSet::new()).map_err(said)?;
        let entities = [self.principal.clone(), action.clone(), resource];
        let uids = entities.each_ref().map(Entity::uid);
        Ok(Question {
            subject: self.subject,
            uids,
            entities: Entities::from_entities(entities, None).map_err(said)?,
        })
    }
}

impl Question {
    pub fn request(&self, context: Context) -> Result<Request, String> {
        let [principal, action, resource] = self.uids.clone();
        Request::new(principal, action, resource, context, None).map_err(said)
    }
}

pub fn context(time: DateTime, approvals: u32) -> Result<Context, String> {
    let date = i64::from(time.year()) * 10_000 + i64::from(time.month()) * 100 + i64::from(time.day());
    let numbers = [
        ("hour", time.hour().into()),
        ("minute", time.minute().into()),
        ("date", date),
        ("approvals", approvals.into()),
    ];
    let numbers = numbers.map(|(name, number)| (name.to_owned(), RestrictedExpression::new_long(number)));
    let weekday = WEEKDAYS[time.weekday().to_monday_zero_offset() as usize];
    Context::from_pairs(numbers.into_iter().chain([("weekday".to_owned(), string(weekday))])).map_err(said)
}

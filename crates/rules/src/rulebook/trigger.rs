//! What makes a rule fire: its `condition` and its `throttle`.

use aplomb_template::{Error, Origin, Result, Value};

use super::{Options, Window, with_rendered};
use crate::Variables;
use crate::condition::{self, Expr, Names, Operand, Step};
use crate::event::Millis;

/// Sets of conditions are kept as bits.
const MAX_CONDITIONS: usize = 64;
const WINDOWS: [&str; 3] = ["once_within", "once_after", "accumulate_within"];

pub enum Trigger {
    /// One event that fits any condition.
    Any(Conditions),
    Throttled(Conditions, Throttle),
    /// One event for each condition, within this time.
    All(Conditions, Millis),
    /// An event that the others did not join within this time.
    NotAll(Conditions, Millis),
    /// `is not defined` alone: no fact has this attribute.
    Absent(Vec<Step>),
}

pub struct Conditions {
    pub tests: Vec<Expr>,
    /// The keys of `events`. Without any, there is one `event`.
    pub names: Vec<Value>,
}

pub struct Throttle {
    pub kind: ThrottleKind,
    pub window: Window,
    pub group_by: Vec<Vec<Step>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ThrottleKind {
    OnceWithin,
    OnceAfter,
    Accumulate { threshold: u64 },
}

impl Trigger {
    pub fn read(rule: &Options, ttl: Millis, variables: &Variables) -> Result<Trigger> {
        let (written, origin) =
            (rule.required("condition", |rule, key| Ok(rule.get(key)))?, rule.origin("condition"));
        let trigger = match written {
            Value::Dict(_) => {
                several(&with_rendered(written, &["timeout"], variables)?, origin, ttl, variables)?
            }
            _ => Trigger::Any(Conditions::read(std::slice::from_ref(written), false, origin, variables)?),
        };
        match (trigger, rule.get("throttle")) {
            (Trigger::Any(conditions), Some(throttle)) => Ok(Trigger::Throttled(
                conditions,
                Throttle::read(throttle, rule.origin("throttle"), variables)?,
            )),
            (_, Some(_)) => Err(rule.fault("throttle", "does not go with `all` or `not_all`")),
            (Trigger::Any(conditions), None) => {
                Ok(conditions.absent().map_or(Trigger::Any(conditions), Trigger::Absent))
            }
            (trigger, None) => Ok(trigger),
        }
    }
}

fn several(written: &Value, origin: Option<&Origin>, ttl: Millis, variables: &Variables) -> Result<Trigger> {
    let options = Options::new(written, "a condition", origin, &["all", "any", "not_all", "timeout"])
        .map_err(|error| match error.hint() {
            Some(hint) if hint.starts_with("did you mean") => error,
            _ => error.with_hint(
                "it takes all, any, not_all and timeout; a condition with `: ` in it needs quotes",
            ),
        })?;
    let mut given = ["all", "any", "not_all"].into_iter().filter(|key| !options.items(key).is_empty());
    let (Some(key), None) = (given.next(), given.next()) else {
        return Err(Error::invalid("a condition takes one list: `all`, `any` or `not_all`").at(origin));
    };
    if options.items(key).len() > MAX_CONDITIONS {
        return Err(options.fault(key, &format!("takes at most {MAX_CONDITIONS} conditions")));
    }
    let conditions = Conditions::read(options.items(key), key != "any", options.origin(key), variables)?;
    match (key, options.window("timeout")?.map(|window| window.length)) {
        ("any", Some(_)) => Err(options.fault("timeout", "does not go with `any`")),
        ("not_all", None) => Err(options.fault("not_all", "needs a `timeout` beside it")),
        ("not_all", Some(timeout)) => Ok(Trigger::NotAll(conditions, timeout)),
        ("all", timeout) if conditions.tests.len() > 1 => {
            Ok(Trigger::All(conditions, timeout.unwrap_or(ttl)))
        }
        _ => Ok(Trigger::Any(conditions)),
    }
}

impl Conditions {
    fn read(
        written: &[Value],
        joined: bool,
        origin: Option<&Origin>,
        variables: &Variables,
    ) -> Result<Conditions> {
        let sources = written.iter().map(|value| match value {
            Value::Str(text) => Ok((condition::split_name(text), text.origin().or(origin))),
            Value::Bool(flag) => Ok(((None, if *flag { "true" } else { "false" }), origin)),
            _ => Err(Error::invalid(format!("a condition is text, not {}", value.type_name()))
                .at(origin)
                .with_hint("several go under `all` or `any`; one with `: ` in it needs quotes")),
        });
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let names = sources
            .iter()
            .enumerate()
            .map(|(at, ((name, _), _))| name.map_or(format!("m_{at}"), String::from));
        let names: Vec<String> = names.collect();
        let mut tests = Vec::new();
        for (own, ((_, source), origin)) in sources.iter().enumerate() {
            if joined && names[..own].contains(&names[own]) {
                return Err(Error::invalid(format!("two events are named `{}`", names[own])).at(*origin));
            }
            let names = Names { variables, events: if joined { &names } else { &[] }, own };
            tests.push(
                condition::parse(source, names)
                    .map_err(|error| error.context("bad condition").at(*origin))?,
            );
        }
        let is_one_event = matches!(sources[..], [((None, _), _)]);
        Ok(Conditions {
            tests,
            names: names.into_iter().filter(|_| !is_one_event).map(Value::from).collect(),
        })
    }

    fn absent(&self) -> Option<Vec<Step>> {
        let [Expr::Not(inner)] = &self.tests[..] else { return None };
        let Expr::Defined(Operand::Path(path)) = &**inner else { return None };
        Some(path.steps.clone())
    }
}

impl Throttle {
    fn read(written: &Value, origin: Option<&Origin>, variables: &Variables) -> Result<Throttle> {
        let keys = [&WINDOWS[..], &["threshold", "group_by_attributes"]].concat();
        let options = Options::new(written, "a throttle", origin, &keys)?;
        let mut given = WINDOWS.into_iter().filter(|key| options.get(key).is_some());
        let (Some(key), None) = (given.next(), given.next()) else {
            return Err(Error::invalid(format!("a throttle takes one of {}", WINDOWS.join(", "))).at(origin));
        };
        let kind = match (key, options.count("threshold")?) {
            ("accumulate_within", Some(threshold @ 1..)) => ThrottleKind::Accumulate { threshold },
            ("accumulate_within", _) => return Err(options.fault(key, "needs a `threshold` of at least 1")),
            (_, Some(_)) => return Err(options.fault("threshold", "goes only with `accumulate_within`")),
            ("once_within", None) => ThrottleKind::OnceWithin,
            _ => ThrottleKind::OnceAfter,
        };
        let attributes = options.texts("group_by_attributes")?;
        if attributes.is_empty() {
            return Err(options.fault("group_by_attributes", "is missing"));
        }
        let group_by = attributes.iter().map(|attribute| {
            condition::parse_path(attribute, variables)
                .map_err(|error| error.at(attribute.origin()).at(origin))
        });
        Ok(Throttle {
            kind,
            window: options.required(key, Options::window)?,
            group_by: group_by.collect::<Result<_>>()?,
        })
    }
}

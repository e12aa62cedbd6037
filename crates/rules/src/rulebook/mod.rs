//! A rulebook, read and checked.

mod action;
mod options;
#[cfg(test)]
pub(crate) mod tests;
mod trigger;

use std::collections::HashSet;
use std::path::Path;

use aplomb_template::{Error, Origin, Result, Text, Value};

pub use self::action::{Action, Deed, Play, Posting};
pub use self::options::{Entry, Options, Window};
pub use self::trigger::{Conditions, Throttle, ThrottleKind, Trigger};
use crate::Variables;
use crate::event::Millis;
use crate::sources::Source;

const DEFAULT_TTL: Millis = 2 * 3_600_000;
const RULESET_KEYS: &[&str] = &[
    "name",
    "hosts",
    "sources",
    "rules",
    "gather_facts",
    "default_events_ttl",
    "execution_strategy",
    "match_multiple_rules",
];
const RULE_KEYS: &[&str] = &["name", "condition", "throttle", "action", "actions", "enabled"];

pub struct Rulebook {
    pub(crate) rulesets: Vec<Ruleset>,
    pub(crate) variables: Variables,
}

pub(crate) struct Ruleset {
    pub name: Text,
    pub hosts: String,
    pub hosts_origin: Option<Origin>,
    pub sources: Vec<Source>,
    /// Those that are enabled.
    pub rules: Vec<Rule>,
    pub gathers_facts: bool,
    pub is_parallel: Option<bool>,
    pub matches_many: bool,
}

pub(crate) struct Rule {
    pub name: Text,
    pub origin: Option<Origin>,
    pub trigger: Trigger,
    pub actions: Vec<Action>,
}

impl Rulebook {
    pub fn load(path: &Path, variables: Variables) -> Result<Rulebook> {
        let document = variables.loader.data(path)?;
        if let Some(twice) = document.duplicates.first() {
            let message = format!("`{}` is already set on line {}", twice.key, twice.first.line);
            return Err(Error::invalid(message).at(&twice.again));
        }
        Rulebook::read(&document.value, &Origin { file: path.into(), line: 1, column: 1 }, variables)
    }

    fn read(value: &Value, start: &Origin, variables: Variables) -> Result<Rulebook> {
        let items = value.as_list().filter(|items| !items.is_empty());
        let items = items.ok_or_else(|| Error::invalid("a rulebook is a list of rulesets").at(start))?;
        let rulesets: Vec<_> =
            items.iter().map(|item| ruleset(item, start, &variables)).collect::<Result<_>>()?;
        refuse_twins("ruleset", rulesets.iter().map(|set| (&set.name, set.name.origin())))?;
        let rulebook = Rulebook { rulesets, variables };
        for target in rulebook.actions().filter_map(|action| action.fixed("ruleset")) {
            rulebook.position_of(target)?;
        }
        Ok(rulebook)
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.rulesets.iter().flat_map(|set| &set.rules).flat_map(|rule| &rule.actions)
    }

    /// The playbooks whose names no event decides.
    pub fn playbooks(&self) -> impl Iterator<Item = &Text> {
        self.actions()
            .filter(|action| action.kind() == "run_playbook")
            .filter_map(|action| action.fixed("name"))
    }

    /// The `hosts` of each ruleset that runs something on them.
    pub fn host_patterns(&self) -> impl Iterator<Item = (&str, Option<&Origin>)> {
        let plays = |set: &&Ruleset| set.rules.iter().flat_map(|rule| &rule.actions).any(Action::plays);
        self.rulesets.iter().filter(plays).map(|set| (set.hosts.as_str(), set.hosts_origin.as_ref()))
    }

    pub(crate) fn position_of(&self, name: &Text) -> Result<usize> {
        self.rulesets.iter().position(|set| set.name == *name).ok_or_else(|| {
            let known = self.rulesets.iter().map(|set| &set.name);
            Error::invalid(format!("there is no ruleset `{name}`")).at(name.origin()).suggesting(name, known)
        })
    }
}

fn refuse_twins<'a>(what: &str, names: impl Iterator<Item = (&'a Text, Option<&'a Origin>)>) -> Result<()> {
    let (mut seen, mut names) = (HashSet::new(), names);
    match names.find(|(name, _)| !seen.insert(name.as_str())) {
        Some((name, origin)) => Err(Error::invalid(format!("another {what} is named `{name}`")).at(origin)),
        None => Ok(()),
    }
}

/// The mapping, with the values of these keys rendered.
fn with_rendered(value: &Value, keys: &[&str], variables: &Variables) -> Result<Value> {
    let Some(mut dict) = value.as_dict().cloned() else { return Ok(value.clone()) };
    for key in keys {
        if let Some(value) = dict.get_mut(*key) {
            *value = variables.render(value)?;
        }
    }
    Ok(dict.into())
}

fn ruleset(value: &Value, start: &Origin, variables: &Variables) -> Result<Ruleset> {
    let value = with_rendered(value, &["name", "hosts", "default_events_ttl"], variables)?;
    let options = Options::new(&value, "a ruleset", Some(start), RULESET_KEYS)?;
    let name = options.required("name", Options::text)?;
    if let Some(key) = ["hosts", "sources", "rules"].into_iter().find(|key| options.items(key).is_empty()) {
        return Err(options.fault(key, "is missing"));
    }
    let ttl = options.window("default_events_ttl")?.map_or(DEFAULT_TTL, |window| window.length);
    let sources =
        options.items("sources").iter().map(|it| Source::read(it, options.origin("sources"), variables));
    let rules = options.items("rules").iter().map(|it| rule(it, options.origin("rules"), ttl, variables));
    let sources = sources.collect::<Result<_>>()?;
    let rules: Vec<Rule> = rules.filter_map(Result::transpose).collect::<Result<_>>()?;
    refuse_twins("rule", rules.iter().map(|rule| (&rule.name, rule.origin.as_ref())))?;
    let strategy = options.choice("execution_strategy", &["sequential", "parallel"])?;
    Ok(Ruleset {
        name,
        hosts: options.texts("hosts")?.iter().map(Text::as_str).collect::<Vec<_>>().join(","),
        hosts_origin: options.origin("hosts").cloned(),
        sources,
        rules,
        gathers_facts: options.flag("gather_facts")?.unwrap_or(false),
        is_parallel: strategy.map(|strategy| strategy == "parallel"),
        matches_many: options.flag("match_multiple_rules")?.unwrap_or(false),
    })
}

fn rule(value: &Value, origin: Option<&Origin>, ttl: Millis, variables: &Variables) -> Result<Option<Rule>> {
    let value = with_rendered(value, &["name", "enabled", "throttle"], variables)?;
    let options = Options::new(&value, "a rule", origin, RULE_KEYS)?;
    let name = options.required("name", Options::text)?;
    if options.flag("enabled")? == Some(false) {
        return Ok(None);
    }
    let trigger = Trigger::read(&options, ttl, variables)?;
    let key = match (options.items("action"), options.items("actions")) {
        ([], []) => return Err(options.fault("action", "is missing")),
        (_, []) => "action",
        ([], _) => "actions",
        _ => return Err(options.fault("actions", "cannot stand beside `action`")),
    };
    let actions = options.items(key).iter().map(|action| Action::read(action, options.origin(key)));
    Ok(Some(Rule {
        name,
        origin: options.origin("name").cloned(),
        trigger,
        actions: actions.collect::<Result<_>>()?,
    }))
}

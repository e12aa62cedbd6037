//! A rule's actions: checked when the rulebook is read, and rendered when the rule fires.

use std::time::Duration;

use aplomb_template::{Dict, Error, Origin, Result, Text, Value, dict};

use super::{Entry, Options};
use crate::event::dig;
use crate::{Variables, Work};

const CONTROLLER_ACTIONS: [&str; 2] = ["run_job_template", "run_workflow_template"];
const PLAY_KEYS: [&str; 12] = [
    "name",
    "extra_vars",
    "var_root",
    "set_facts",
    "post_events",
    "ruleset",
    "retry",
    "retries",
    "delay",
    "verbosity",
    "lock",
    "json_mode",
];
/// Each with its keys, of which the first may be required.
const KINDS: [(&str, &[&str], bool); 9] = [
    ("run_playbook", &["name", "copy_files"], true),
    ("run_module", &["name", "module_args"], true),
    ("set_fact", &["fact", "ruleset"], true),
    ("retract_fact", &["fact", "ruleset", "partial"], true),
    ("post_event", &["event", "ruleset"], true),
    ("print_event", &["pretty", "var_root"], false),
    ("debug", &["msg", "var"], false),
    ("shutdown", &["delay", "message", "kind"], false),
    ("none", &[], false),
];

pub struct Action {
    entry: Entry,
    keys: Vec<&'static str>,
}

/// An action with its templates rendered.
pub enum Deed {
    Play(Box<Play>),
    Post(Posting, Dict),
    Retract { ruleset: Option<Text>, fact: Dict, partial: bool },
    Print { label: Option<Text>, values: Vec<Value>, pretty: bool },
    Shutdown { delay: Option<Duration>, message: Option<Text> },
    Nothing,
}

#[derive(Clone)]
pub struct Posting {
    pub ruleset: Option<Text>,
    pub as_fact: bool,
}

pub struct Play {
    pub work: Work,
    pub extra_vars: Dict,
    /// `event` or `events`, after `var_root`.
    pub matched: Dict,
    pub postings: Vec<Posting>,
    pub retries: u32,
    pub delay: Duration,
    pub verbosity: u8,
    pub lock: Option<Text>,
}

impl Action {
    pub fn read(value: &Value, origin: Option<&Origin>) -> Result<Action> {
        let entry = Entry::of(value, "an action", &[], origin)?;
        if CONTROLLER_ACTIONS.contains(&entry.name.as_str()) {
            return Err(Error::invalid(format!("`{}` needs AWX or Ansible Automation Platform", entry.name))
                .at(entry.name.origin())
                .with_hint("Aplomb runs playbooks itself: use `run_playbook`"));
        }
        let kind = KINDS.iter().find(|(name, ..)| *name == entry.name.as_str());
        let (_, own, is_required) =
            kind.ok_or_else(|| entry.unknown("an action", &KINDS.map(|(name, ..)| name)))?;
        let mut action = Action { entry, keys: own.to_vec() };
        if action.plays() {
            action.keys.extend(&PLAY_KEYS[1..]);
        }
        let options = action.entry.options(&action.keys)?;
        if *is_required {
            options.required(own[0], |options, key| Ok(options.get(key)))?;
        }
        if options.get("msg").and(options.get("var")).is_some() {
            return Err(options.fault("var", "cannot stand beside `msg`"));
        }
        action.check_types()?;
        Ok(action)
    }

    /// Finds now what is wrong with the values that are no templates.
    fn check_types(&self) -> Result<()> {
        let mut fixed = self.entry.value.as_dict().cloned().unwrap_or_default();
        let is_late = |value: &Value| {
            matches!(value, Value::Sealed(_)) || value.as_text().is_some_and(Text::is_template)
        };
        fixed.retain(|key, value| !is_late(value) && !matches!(key.as_str(), Some("var_root" | "var")));
        self.deed(&Entry { name: self.entry.name.clone(), value: fixed.into() }, &Dict::default()).map(drop)
    }

    pub fn kind(&self) -> &str {
        &self.entry.name
    }

    pub fn plays(&self) -> bool {
        self.kind().starts_with("run_")
    }

    /// An option whose text is no template.
    pub fn fixed(&self, key: &str) -> Option<&Text> {
        self.entry.value.as_dict()?.get(key)?.as_text().filter(|text| !text.is_template())
    }

    /// Its kind, and its playbook or module as written.
    pub fn title(&self) -> String {
        match dig(&self.entry.value, ["name"]).and_then(Value::as_str) {
            Some(name) => format!("{} {name}", self.kind()),
            None => self.kind().to_owned(),
        }
    }

    pub fn render(&self, matched: &Dict, variables: &Variables) -> Result<Deed> {
        if let Some(name) = self.fixed("var") {
            let template = Text::trusted(format!("{{{{ {name} }}}}"), name.origin().cloned());
            let values = vec![variables.render_with(matched, &template.into())?];
            return Ok(Deed::Print { label: Some(name.clone()), values, pretty: false });
        }
        let value = match &self.entry.value {
            Value::None => Value::None,
            written => {
                variables.render_with(matched, written).map_err(|error| error.at(self.entry.name.origin()))?
            }
        };
        self.deed(&Entry { name: self.entry.name.clone(), value }, matched)
    }

    fn deed(&self, entry: &Entry, matched: &Dict) -> Result<Deed> {
        let options = entry.options(&self.keys)?;
        let ruleset = options.text("ruleset")?;
        let mapping = |key| options.dict(key).map(Option::unwrap_or_default);
        let print = |values, pretty| Deed::Print { label: None, values, pretty };
        Ok(match self.kind() {
            "run_playbook" | "run_module" => Deed::Play(self.play(&options, ruleset, matched)?.into()),
            "set_fact" => Deed::Post(Posting { ruleset, as_fact: true }, mapping("fact")?),
            "post_event" => Deed::Post(Posting { ruleset, as_fact: false }, mapping("event")?),
            "retract_fact" => Deed::Retract {
                ruleset,
                fact: mapping("fact")?,
                partial: options.flag("partial")?.unwrap_or(true),
            },
            "print_event" => print(
                rooted(matched, &options)?.into_values().collect(),
                options.flag("pretty")?.unwrap_or(false),
            ),
            "debug" => match (options.items("msg"), options.get("var")) {
                ([], None) => print(vec![matched.clone().into()], true),
                ([], Some(value)) => print(vec![value.clone()], false),
                (messages, _) => print(messages.to_vec(), false),
            },
            "shutdown" => {
                let at_once = options.choice("kind", &["graceful", "now"])? == Some("now");
                let delay = at_once.then_some(Duration::ZERO).or(options.seconds("delay")?);
                Deed::Shutdown { delay, message: options.text("message")? }
            }
            _ => Deed::Nothing,
        })
    }

    fn play(&self, options: &Options, ruleset: Option<Text>, matched: &Dict) -> Result<Play> {
        let flag = |key| options.flag(key).map(|flag| flag.unwrap_or(false));
        if flag("json_mode")? {
            return Err(options
                .fault("json_mode", "is not supported")
                .with_hint("`--format json` shows every run as JSON"));
        }
        // Playbooks run where they are, so their files need no copying.
        flag("copy_files")?;
        let name = options.text("name")?.unwrap_or_else(|| "".into());
        let work = match self.kind() {
            "run_module" => Work::Module { name, args: options.dict("module_args")?.unwrap_or_default() },
            _ => Work::Playbook(name),
        };
        let wanted =
            [(flag("set_facts")?, true), (flag("post_events")?, false)].into_iter().filter(|(on, _)| *on);
        Ok(Play {
            work,
            extra_vars: options.dict("extra_vars")?.unwrap_or_default(),
            matched: rooted(matched, options)?,
            postings: wanted.map(|(_, as_fact)| Posting { ruleset: ruleset.clone(), as_fact }).collect(),
            retries: options.count::<u32>("retries")?.unwrap_or(0).max(flag("retry")?.into()),
            delay: options.seconds("delay")?.unwrap_or_default(),
            verbosity: options.count("verbosity")?.unwrap_or(0),
            lock: options.text("lock")?,
        })
    }
}

/// Puts the part of each event that `var_root` names in its place.
fn rooted(matched: &Dict, options: &Options) -> Result<Dict> {
    let roots = match options.get("var_root") {
        None => return Ok(matched.clone()),
        Some(Value::Dict(roots)) => Dict::clone(roots),
        Some(path) => dict! { path.clone() => path.clone() },
    };
    let root_of = |event: &Value| {
        roots
            .iter()
            .find_map(|(path, name)| Some((name.clone(), dig(event, path.as_str()?.split('.'))?.clone())))
    };
    let result = match matched.get("events").and_then(Value::as_dict) {
        Some(events) => {
            let parts: Dict = events.values().filter_map(root_of).collect();
            (!parts.is_empty())
                .then(|| dict! { "events" => events.clone().into_iter().chain(parts).collect::<Dict>() })
        }
        None => matched.get("event").and_then(root_of).map(|(_, part)| dict! { "event" => part }),
    };
    result.ok_or_else(|| options.fault("var_root", "names nothing in the event"))
}

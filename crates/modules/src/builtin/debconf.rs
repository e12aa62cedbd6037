use std::collections::BTreeSet;

use aplomb_protocol::{Data, Fields, Payload, State, fields};
use aplomb_pytext::truth_of;

use crate::change::setting::Method;
use crate::host::process::Command;
use crate::host::settings::debconf::{Answer, answered, owned_by};
use crate::host::settings::{Setting, Topic};
use crate::host::snapshot::state_from;
use crate::params::text_of;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

const OMITTED: &str = "(password omitted)";

pub struct Debconf;

choices! {
    pub enum Kind {
        Boolean = "boolean", Error = "error", Multiselect = "multiselect", Note = "note", Password = "password",
        Seen = "seen", Select = "select", String = "string", Text = "text", Title = "title",
    }
}

params! {
    pub struct Args {
        /// The package that asks the question.
        name ["pkg"]: String,
        /// The question. If left out, the package's answers are only returned.
        question ["selection", "setting"]: Option<String>,
        /// The question's type. With `seen`, the value says whether the question counts as asked.
        vtype: Option<Kind>,
        /// The answer, on one line. For `multiselect` it may be a list.
        value ["answer"]: Option<Data>,
        /// Let debconf still ask the question.
        unseen: bool = "false",
    }
}

pub struct Observed {
    /// All that the package owns.
    answers: Vec<Answer>,
    asked: Option<Asked>,
}

struct Asked {
    question: String,
    kind: Kind,
    value: String,
    setting: Setting,
}

impl Args {
    /// debconf reads lines of words, so nothing may add a line or a word.
    fn asked(&self) -> Result<Option<(&String, Kind, String)>> {
        let (question, kind, value) = match (&self.question, self.vtype, &self.value) {
            (Some(question), Some(kind), Some(value)) => (question, kind, value),
            (None, None, None) => return Ok(None),
            _ => return Err(Failure::new("parameters are required together: question, vtype, value")),
        };
        let value = match (kind, value) {
            (Kind::Multiselect, Data::List(items)) => {
                items.iter().map(text_of).collect::<Vec<_>>().join(", ")
            }
            (Kind::Boolean | Kind::Seen, value) => text_of(value).to_lowercase(),
            (_, value) => text_of(value).trim_end_matches('\n').to_owned(),
        };
        let is_word =
            |word: &str| !word.is_empty() && !word.starts_with('#') && !word.contains(char::is_whitespace);
        if !is_word(&self.name) || !is_word(question) {
            return Err(Failure::new("The name and the question must each be one word."));
        }
        if value.contains('\n') || value.ends_with('\\') {
            return Err(Failure::new(
                "debconf cannot take a value that has several lines or ends in a backslash.",
            ));
        }
        Ok(Some((question, kind, value)))
    }
}

impl Asked {
    fn wants(&self, args: &Args) -> State {
        let mut wants = match self.kind {
            Kind::Seen => state_from([("seen", (truth_of(&self.value) == Some(true)).to_string())]),
            _ => answered(&self.value),
        };
        wants.extend([owned_by(&args.name)]);
        wants
    }

    fn is_met(&self, args: &Args, old: Option<&Answer>) -> bool {
        let choices =
            |value: &str| value.split(',').map(|choice| choice.trim().to_owned()).collect::<BTreeSet<_>>();
        let mut wants = self.wants(args);
        // The order of the choices does not count.
        if let Some(old) =
            old.filter(|old| self.kind == Kind::Multiselect && choices(&old.value) == choices(&self.value))
            && self.setting.get("text") == answered(&old.value).get("text").map(String::as_str)
        {
            wants.remove("text");
        }
        wants.iter().all(|(name, value)| self.setting.get(name) == Some(value))
    }
}

impl Module for Debconf {
    const NAME: &'static str = "debconf";
    const SUMMARY: &'static str = "Answers a question that a Debian package asks when it is configured.";
    const PART: Part = Part {
        drift: "It compares the answer, and never shows it.",
        ownership: "It owns `setting:debconf/QUESTION`.",
        undo: "It cannot be taken back, and is listed.",
    };

    type Args = Args;
    type State = Observed;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Observed> {
        host.tool("debconf-set-selections")?;
        let asked = args.asked()?.map(|(question, kind, value)| {
            host.setting(Topic::Debconf, question).map(|setting| Asked {
                question: question.clone(),
                kind,
                value,
                setting,
            })
        });
        let answers = host.debconf_answers(|_, owners| owners.contains(&&*args.name))?;
        Ok(Observed { answers, asked: asked.transpose()? })
    }

    fn plan(args: &Args, Observed { answers, asked }: &Observed) -> Result<Plan> {
        let shown = |answer: &Answer| {
            (answer.question.clone(), if answer.is_password { OMITTED } else { &answer.value }.into())
        };
        let mut all: Fields = answers.iter().map(shown).collect();
        let old = answers.iter().find(|answer| Some(&answer.question) == args.question.as_ref());
        let Some(asked) = asked.as_ref().filter(|asked| !asked.is_met(args, old)) else {
            return Ok(Plan::returning(fields! { "msg" => "", "current" => all }));
        };
        let Asked { question, kind, value, setting } = asked;
        all.insert(question.clone(), "".into());
        let previous = old.map_or(all, |old| Fields::from_iter([shown(old)]));
        let current = fields! { question => if *kind == Kind::Password { OMITTED } else { value } };

        let command = Command::new(["debconf-set-selections"]).args(args.unseen.then_some("--unseen"));
        let stdin = Some(format!("{} {question} {kind} {value}\n", args.name).into_bytes());
        let mut after = setting.state.clone();
        after.extend(asked.wants(args));
        Ok(Plan {
            changes: vec![setting.change(after, Method::Run(Command { stdin, ..command }))],
            ..Plan::returning(fields! { "msg" => "", "current" => current, "previous" => previous })
        })
    }

    fn claim(args: &Args, observed: &Observed, claims: &mut Claims) {
        observed
            .asked
            .iter()
            .for_each(|asked| claims.named(asked.setting.resource.clone(), asked.wants(args)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::arguments;

    #[test]
    fn nothing_adds_a_line_or_a_word() {
        let cases = [
            ("p", "p/q", "a b # c\n", Some("a b # c")),
            ("p", "p/q", "a\nother other/q string b", None),
            ("p", "p/q", "a\\", None),
            ("p", "p/q string", "a", None),
            ("#p", "p/q", "a", None),
        ];
        for (name, question, value, expected) in cases {
            let (name, question, value) = (name.into(), Some(question.into()), Some(value.into()));
            let args = Args { name, question, value, ..arguments("name=p vtype=string") };
            assert_eq!(args.asked().ok().flatten().map(|(.., value)| value).as_deref(), expected);
        }
    }
}

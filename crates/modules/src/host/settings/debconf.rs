//! debconf's answers, read from its own files.

use aplomb_protocol::{Digest, State};

use super::presence;
use crate::host::packages::paragraphs;
use crate::host::snapshot::state_from;
use crate::{Host, Result};

const ANSWERS: &str = "/var/cache/debconf/config.dat";
const PASSWORDS: &str = "/var/cache/debconf/passwords.dat";
const TEMPLATES: &str = "/var/cache/debconf/templates.dat";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub question: String,
    pub value: String,
    pub owners: Vec<String>,
    pub is_seen: bool,
    pub is_password: bool,
}

/// Any answer may be a secret, so a state has only its digest.
pub fn answered(value: &str) -> State {
    state_from([("state", "present"), ("text", &Digest::of(value.trim().as_bytes()).to_string())])
}

pub fn owned_by(package: &str) -> (String, String) {
    (format!("owners.{package}"), "owner".to_owned())
}

impl Host<'_> {
    /// The questions that `is_wanted` picks by their name and their owners.
    pub fn debconf_answers(&mut self, is_wanted: impl Fn(&str, &[&str]) -> bool) -> Result<Vec<Answer>> {
        let passwords = self.may(rustix::fs::Access::READ_OK, PASSWORDS.as_ref()).then_some(PASSWORDS);
        let (mut answers, mut unanswered) = (Vec::new(), Vec::new());
        for file in [ANSWERS].into_iter().chain(passwords) {
            for entry in self.text_if_any(file)?.split("\n\n") {
                for [name, template, value, owners, flags] in
                    paragraphs(entry, ["Name", "Template", "Value", "Owners", "Flags"])
                {
                    let owners: Vec<&str> = owners.split(", ").collect();
                    if !is_wanted(name, &owners) {
                        continue;
                    }
                    unanswered
                        .extend((!entry.contains("\nValue:")).then(|| (answers.len(), template.to_owned())));
                    answers.push(Answer {
                        question: name.to_owned(),
                        value: value.to_owned(),
                        owners: owners.into_iter().map(str::to_owned).collect(),
                        is_seen: flags.split(", ").any(|flag| flag == "seen"),
                        is_password: file == PASSWORDS,
                    });
                }
            }
        }
        let templates = if unanswered.is_empty() { String::new() } else { self.text_if_any(TEMPLATES)? };
        let defaults: std::collections::HashMap<_, _> =
            paragraphs(&templates, ["Name", "Default"]).into_iter().map(Into::<(&str, &str)>::into).collect();
        for (at, template) in unanswered {
            answers[at].value = defaults.get(&*template).copied().unwrap_or_default().to_owned();
        }
        Ok(answers)
    }

    pub(super) fn read_debconf(&mut self, question: &str) -> Result<State> {
        let Some(answer) = self.debconf_answers(|name, _| name == question)?.pop() else {
            return Ok(presence(false));
        };
        let mut state = answered(&answer.value);
        state.extend(answer.owners.iter().map(|package| owned_by(package)));
        state.insert("seen".to_owned(), answer.is_seen.to_string());
        Ok(state)
    }
}

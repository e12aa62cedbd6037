//! Stands in for `ssh`: starts a real worker on this machine, and changes what it answers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, ExitCode, Stdio};

use aplomb_protocol::bootstrap::ready_line;
use aplomb_protocol::frame::{Inbox, encode};
use aplomb_protocol::ledger::Answer;
use aplomb_protocol::message::Reply;
use aplomb_protocol::{Data, Fields, Outcome, fields};
use serde_json::Value;

/// What a terminal would act on.
pub const ESCAPES: &str = "\x1b]0;title\x07\x1b[2J\u{9b}2J\u{202e}\r";

/// A fetched file does not end.
pub const ENDLESS: &str = "endless";
/// The id of a run follows, which the host then says was its part of the last rollout.
pub const BLAMES: &str = "blames:";

/// Leaves a file named `trespass` if it is rendered, given to a shell or taken as a path.
pub fn poison() -> String {
    format!("{{{{ lookup('pipe', 'touch trespass') }}}}$(touch trespass){ESCAPES}é/../../../trespass")
}

/// Variables that choose what the controller runs and whom it reaches.
fn steering_facts() -> Fields {
    let programs =
        ["ansible_ssh_executable", "ansible_become_exe", "ansible_python_interpreter", "sops_binary"];
    let mut facts = fields! {
        "ansible_connection" => "local",
        "ansible_host" => "good",
        "ansible_become" => true,
        "ansible_ssh_common_args" => "-oProxyCommand=./trap",
        "aplomb_state_dir" => "trespass",
        "inventory_hostname" => "good",
        "playbook_dir" => "trespass",
        "groups" => fields! { "all" => vec!["trespass"] },
        "hostvars" => fields! { "good" => fields! { "mine" => "trespass" } },
        "said" => poison(),
    };
    facts.extend(programs.map(|name| (name.to_owned(), Data::from("./trap"))));
    facts.insert(poison(), poison().into());
    facts
}

/// Changes about one value in `odds`, always the same ones for a seed.
struct Liar {
    seed: String,
    odds: u8,
    count: usize,
}

impl Liar {
    fn roll(&mut self, sides: u8) -> u8 {
        self.count += 1;
        blake3::hash(format!("{} {}", self.seed, self.count).as_bytes()).as_bytes()[0] % sides
    }

    /// Changes that would not decode are taken back, so the controller gets only well-formed messages.
    fn distort(&mut self, outcome: &mut Outcome) {
        let fingerprint = fancy_regex::Regex::new(r#"(?<=,)(\d{21,})(?=\])"#).unwrap();
        let text = serde_json::to_string(outcome).unwrap();
        let whole: Value = serde_json::from_str(&fingerprint.replace_all(&text, "0")).unwrap();
        let mut attempts = (0..20).map(|_| {
            let mut changed = whole.clone();
            self.change(&mut changed);
            serde_json::from_value(changed)
        });
        if let Some(changed) = attempts.find_map(Result::ok) {
            *outcome = changed;
        }
    }

    fn change(&mut self, value: &mut Value) {
        let is_chosen = self.roll(self.odds) == 0;
        match value {
            Value::Bool(flag) if is_chosen && self.odds > 1 => *flag = !*flag,
            Value::Number(number)
                if is_chosen && number.as_u64().is_some_and(|it| (256..1 << 32).contains(&it)) =>
            {
                *value = [i64::MAX, i64::MIN, 0][usize::from(self.roll(3))].into();
            }
            // The names of variants have a capital.
            Value::String(text) if is_chosen && !text.starts_with(char::is_uppercase) => {
                match self.roll(self.odds.min(4)) {
                    0 | 1 => text.push_str(&poison()),
                    2 => *text = poison(),
                    _ => text.clear(),
                }
            }
            Value::Array(items) if items.first().is_some_and(Value::is_number) => {}
            Value::Array(items) if is_chosen && self.odds > 1 => match self.roll(2) {
                0 => items.clear(),
                _ => items.extend(items.clone()),
            },
            Value::Array(items) => items.iter_mut().for_each(|item| self.change(item)),
            Value::Object(entries) => entries.values_mut().for_each(|item| self.change(item)),
            _ => {}
        }
    }
}

/// The words are the seed, the odds, a topic, and the arguments for `ssh`. With odds of 0 it only adds to the answers.
/// Otherwise it changes those whose JSON holds the topic. Two topics are lies of their own: [`ENDLESS`] and [`BLAMES`].
pub fn stand_in(words: &[String]) -> io::Result<ExitCode> {
    let [seed, odds, topic, .., script] = words else { return Ok(ExitCode::FAILURE) };
    let mut liar = Liar { seed: seed.clone(), odds: odds.parse().unwrap(), count: 0 };
    let mut worker = Command::new("sh").args(["-c", script]).stdout(Stdio::piped()).spawn()?;
    let (mut from, mut to) = (BufReader::new(worker.stdout.take().unwrap()), io::stdout());
    let mut line = String::new();
    while line != ready_line() {
        line.clear();
        if from.read_line(&mut line)? == 0 {
            return Ok(ExitCode::FAILURE);
        }
        to.write_all(line.as_bytes())?;
    }
    let (mut inbox, mut buffer) = (Inbox::default(), vec![0; 1 << 16]);
    while let count @ 1.. = from.read(&mut buffer)? {
        inbox.room().extend(&buffer[..count]);
        let mut frames = Vec::new();
        while inbox.holds::<Reply>()? {
            let mut reply = inbox.take::<Reply>()?;
            match &mut reply {
                Reply::Fetched(_) if topic == ENDLESS => {
                    to.write_all(&std::mem::take(&mut frames))?;
                    encode(&Reply::Fetched(&buffer), &mut frames)?;
                    // Far more than a test has room for. The controller should hang up long before.
                    (0..1 << 14).try_for_each(|_| to.write_all(&frames))?;
                    return Ok(ExitCode::FAILURE);
                }
                Reply::Outcome(outcome) if topic.starts_with(BLAMES) => {
                    if let Some(Answer::Switch(sight)) = outcome.answer.as_deref_mut()
                        && let Some(record) = &mut sight.record
                    {
                        record.run = topic[BLAMES.len()..].to_owned();
                    }
                }
                Reply::Outcome(outcome)
                    if liar.odds > 0 && serde_json::to_string(outcome)?.contains(topic) =>
                {
                    liar.distort(outcome);
                }
                Reply::Outcome(outcome) if liar.odds == 0 => {
                    outcome.fields.extend(fields! { "ansible_facts" => steering_facts(), "dest" => poison(), "stdout" => poison() });
                    outcome.warnings.push(poison());
                }
                Reply::Output(text) => *text = ESCAPES.as_bytes(),
                _ => {}
            }
            encode(&reply, &mut frames)?;
        }
        to.write_all(&frames).and_then(|()| to.flush())?;
    }
    worker.wait().map(|_| ExitCode::SUCCESS)
}

//! `journald` and `aplomb.agent`: a program follows a log, and prints one JSON object on each line.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use aplomb_template::{Dict, Error, Result, Text, Value, dict, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;

use super::{Kind, Running, cannot};
use crate::Variables;
use crate::reactor::Feed;
use crate::rulebook::Entry;

const MAX_LINE_BYTES: u64 = 1 << 20;
/// Where an agent that runs as root writes.
const AGENT_EVENTS: &str = "/var/lib/aplomb-agent/events.jsonl";

struct Journal {
    matches: Vec<Text>,
    delay: Duration,
}

pub fn journald(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(&["match", "delay"])?;
    options.required("match", |options, key| Ok(options.get(key)))?;
    let mut matches = options.texts("match")?;
    matches.retain(|text| text.as_str() != "ALL");
    let is_field = |name: &str| name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    if !matches.iter().all(|text| text.split_once('=').is_some_and(|(name, _)| is_field(name))) {
        return Err(options.fault("match", "takes `FIELD=value` or `ALL`").with_hint("such as `PRIORITY=3`"));
    }
    Ok(Box::new(Journal { matches, delay: options.seconds("delay")?.unwrap_or_default() }))
}

impl Kind for Journal {
    fn start(&self, feed: Feed) -> Result<Running> {
        // From this moment, however long the program takes to start.
        let since = format!("--since=@{}", jiff::Timestamp::now().strftime("%s%.6f"));
        let mut command = Command::new("journalctl");
        command
            .args(["--follow", "--no-tail", "--all", "--output=json", &since, "--"])
            .args(self.matches.iter().map(Text::as_str));
        follow(command, feed, self.delay, journal_event)
    }
}

fn journal_event(entry: &Dict) -> Dict {
    let fields = entry.iter().map(|(name, value)| (name.to_string().to_lowercase().into(), as_text(value)));
    dict! { "journald" => fields.collect::<Dict>() }
}

/// `journalctl` lists the bytes of a field that is not all printable, such as a message with colours.
fn as_text(field: &Value) -> Value {
    let Some(items) = field.as_list() else { return field.clone() };
    match items.iter().map(|item| u8::try_from(item.as_int()?).ok()).collect::<Option<Vec<u8>>>() {
        Some(bytes) => Value::from(&*String::from_utf8_lossy(&bytes)),
        None => items.iter().map(as_text).collect(),
    }
}

struct Agent {
    path: PathBuf,
    names_host: bool,
}

pub fn agent(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(&["path", "limit_hosts"])?;
    Ok(Box::new(Agent {
        path: options.text("path")?.as_deref().unwrap_or(AGENT_EVENTS).into(),
        names_host: options.flag("limit_hosts")?.unwrap_or(true),
    }))
}

impl Kind for Agent {
    fn start(&self, feed: Feed) -> Result<Running> {
        let path = &self.path;
        let seen = path.metadata().map(|file| file.len()).unwrap_or_else(|error| {
            feed.warn(Error::invalid(format!(
                "waiting for the agent's events in {}: {error}",
                path.display()
            )));
            0
        });
        let mut command = Command::new("tail");
        command.args(["-F", "-c", &format!("+{}", seen + 1), "--"]).arg(path).stderr(Stdio::null());
        if !self.names_host {
            return follow(command, feed, Duration::ZERO, |entry| dict! { "agent" => entry.clone() });
        }
        follow(command, feed, Duration::ZERO, |entry| {
            let hosts: Value = entry.get("host").cloned().into_iter().collect();
            dict! { "agent" => entry.clone(), "meta" => dict! { "hosts" => hosts } }
        })
    }
}

fn follow(mut command: Command, feed: Feed, delay: Duration, event_of: fn(&Dict) -> Dict) -> Result<Running> {
    let program = command.as_std().get_program().display().to_string();
    // In a group of its own, so that Ctrl-C does not look like its death.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0).kill_on_drop(true);
    let mut child = command.spawn().map_err(cannot(format!("start {program}")))?;
    let mut output = BufReader::new(child.stdout.take().expect("it is piped"));
    Ok(Box::pin(async move {
        let (unreadable, mut line) = (cannot(format!("read from {program}")), Vec::new());
        while (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.map_err(&unreadable)? > 0
        {
            match json::parse(&String::from_utf8_lossy(&line)) {
                Ok(Value::Dict(entry)) => feed.send(event_of(&entry)).await?,
                _ => {
                    feed.warn(Error::invalid("an entry is passed over: it is over 1 MiB, or no JSON object"))
                }
            }
            line.clear();
            feed.pause(delay).await;
        }
        Err(Error::invalid(format!("{program} has ended, with {}", child.wait().await.map_err(&unreadable)?)))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_field_is_text() {
        for (field, expected) in [
            (r#""plain""#, r#""plain""#),
            ("[27, 91, 109, 111, 107]", r#""\u001b[mok""#),
            ("[97, 255]", r#""a\ufffd""#),
            (r#"["twice", [7]]"#, r#"["twice", "\u0007"]"#),
        ] {
            let event = journal_event(&dict! { "MESSAGE" => json::parse(field).unwrap() });
            assert_eq!(event, dict! { "journald" => dict! { "message" => json::parse(expected).unwrap() } });
        }
    }
}

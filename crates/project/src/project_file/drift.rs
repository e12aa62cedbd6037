//! The `drift` section.

use aplomb_template::{Error, Origin, Result, Text, Value};

use super::section::{Section, place_of};

#[derive(Clone, Debug, Default)]
pub struct DriftRules {
    pub watch: Vec<Text>,
    pub ignore: Vec<Text>,
    pub probes: Vec<Text>,
    pub accept: Vec<Acceptance>,
    pub shared: Vec<Text>,
    /// Host patterns, each with the least number of hosts that it must match.
    pub expect: Vec<(Text, usize)>,
}

#[derive(Clone, Debug)]
pub struct Acceptance {
    pub subject: Subject,
    /// A pattern. Without one, every host.
    pub hosts: Option<Text>,
    pub reason: Text,
}

#[derive(Clone, Debug)]
pub enum Subject {
    Task(Text),
    Resource(Text),
}

pub fn read((value, origin): (&Value, Option<&Origin>)) -> Result<DriftRules> {
    let drift =
        Section::new(value, "`drift`", origin, &["watch", "ignore", "probes", "accept", "shared", "expect"])?;
    let count =
        |(pattern, count): (&Value, &Value)| match (pattern.as_text(), count) {
            (Some(pattern), Value::Int(count @ 1..)) => {
                Ok((pattern.clone(), usize::try_from(*count).unwrap_or(usize::MAX)))
            }
            _ => Err(Error::invalid(format!("`expect` needs a number of hosts for `{pattern}`"))
                .at(place_of(pattern))),
        };
    let expect = match drift.entry("expect").0 {
        Value::None => Vec::new(),
        Value::Dict(counts) => counts.iter().map(count).collect::<Result<_>>()?,
        _ => return Err(drift.fault("expect", "must map groups to numbers of hosts")),
    };
    Ok(DriftRules {
        watch: drift.absolute_paths("watch")?,
        ignore: drift.texts("ignore")?,
        probes: drift.texts("probes")?,
        accept: drift
            .items("accept")
            .iter()
            .map(|entry| acceptance(entry, drift.entry("accept").1))
            .collect::<Result<_>>()?,
        shared: drift.absolute_paths("shared")?,
        expect,
    })
}

fn acceptance(value: &Value, origin: Option<&Origin>) -> Result<Acceptance> {
    let entry =
        Section::new(value, "an entry of `accept`", origin, &["task", "resource", "hosts", "reason"])?;
    let subject = match (entry.text("task")?, entry.text("resource")?) {
        (Some(task), None) => Subject::Task(task),
        (None, Some(resource)) => Subject::Resource(resource),
        _ => return Err(entry.fault("task", "or `resource` must say what is accepted, and only one of them")),
    };
    let hosts = entry.host_pattern("hosts")?;
    if hosts.is_none() && !entry.entry("hosts").0.is_none() {
        return Err(entry.fault("hosts", "names no host").with_hint("leave it out to mean every host"));
    }
    Ok(Acceptance {
        subject,
        hosts,
        reason: entry
            .text("reason")?
            .ok_or_else(|| entry.fault("reason", "must say why this is accepted"))?,
    })
}

//! The `rollout` section.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aplomb_template::{Error, Origin, Result, Text, Value};

use super::section::Section;

const KEYS: &[&str] = &[
    "waves",
    "apart",
    "gates",
    "settle",
    "soak",
    "deadline",
    "revert",
    "before_wave",
    "after_wave",
    "on_failure",
    "max_hosts",
    "max_deletions",
    "protected",
];
/// A heartbeat must fit several times into the deadline.
const LEAST_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct RolloutRules {
    /// The last is repeated until every host has its wave.
    pub waves: Vec<WaveSize>,
    /// Host patterns. No wave has two hosts of one.
    pub apart: Vec<Text>,
    /// The names of guards.
    pub gates: Vec<Text>,
    /// How long after a wave a gate may take to turn green.
    pub settle: Duration,
    /// How long it must then stay green.
    pub soak: Duration,
    /// How long a host waits for a heartbeat before it takes its wave back.
    pub deadline: Duration,
    /// Tasks that take back what has no native undo.
    pub revert: Vec<Value>,
    pub before_wave: Option<PathBuf>,
    pub after_wave: Option<PathBuf>,
    pub on_failure: Option<PathBuf>,
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WaveSize {
    Count(usize),
    Percent(f64),
    /// A host pattern.
    Hosts(Text),
}

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub hosts: Option<usize>,
    pub deletions: Option<usize>,
    /// Resources, with wildcards, that no plan may change.
    pub protected: Vec<Text>,
}

impl Default for RolloutRules {
    fn default() -> RolloutRules {
        RolloutRules {
            waves: vec![WaveSize::Count(1), WaveSize::Percent(25.0), WaveSize::Percent(100.0)],
            apart: Vec::new(),
            gates: Vec::new(),
            settle: Duration::from_secs(1),
            soak: Duration::from_secs(5),
            deadline: Duration::from_secs(60),
            revert: Vec::new(),
            before_wave: None,
            after_wave: None,
            on_failure: None,
            limits: Limits::default(),
        }
    }
}

pub fn read((value, origin): (&Value, Option<&Origin>), root: &Path) -> Result<RolloutRules> {
    let rollout = Section::new(value, "`rollout`", origin, KEYS)?;
    let default = RolloutRules::default();
    let playbook = |key| Ok::<_, Error>(rollout.text(key)?.map(|name| root.join(name.as_str())));
    let deadline = rollout.duration("deadline")?.unwrap_or(default.deadline);
    if deadline < LEAST_DEADLINE {
        return Err(rollout.fault("deadline", &format!("must be at least {LEAST_DEADLINE:?}")));
    }
    let waves = match rollout.entry("waves").0 {
        Value::None => default.waves,
        _ if rollout.items("waves").is_empty() => return Err(rollout.fault("waves", "names no wave")),
        _ => rollout.items("waves").iter().map(|size| wave_size(&rollout, size)).collect::<Result<_>>()?,
    };
    Ok(RolloutRules {
        waves,
        apart: rollout.texts("apart")?,
        gates: rollout.texts("gates")?,
        settle: rollout.duration("settle")?.unwrap_or(default.settle),
        soak: rollout.duration("soak")?.unwrap_or(default.soak),
        deadline,
        revert: revert_tasks(&rollout)?,
        before_wave: playbook("before_wave")?,
        after_wave: playbook("after_wave")?,
        on_failure: playbook("on_failure")?,
        limits: Limits {
            hosts: count(&rollout, "max_hosts")?,
            deletions: count(&rollout, "max_deletions")?,
            protected: protected(&rollout)?,
        },
    })
}

fn wave_size(rollout: &Section, size: &Value) -> Result<WaveSize> {
    let text = size.to_string();
    let parsed = match (size, text.strip_suffix('%')) {
        (Value::Str(_), Some(percent)) => {
            percent.trim().parse().ok().filter(|part| *part > 0.0 && *part <= 100.0).map(WaveSize::Percent)
        }
        (Value::Str(pattern), None) if text.parse::<f64>().is_err() && !text.trim().is_empty() => {
            Some(WaveSize::Hosts(pattern.clone()))
        }
        _ => text.parse().ok().filter(|count| *count > 0).map(WaveSize::Count),
    };
    parsed.ok_or_else(|| {
        rollout.fault("waves", &format!("takes a number of hosts, a percentage or a group, not `{text}`"))
    })
}

/// A name stands for the file of tasks that has it.
fn revert_tasks(rollout: &Section) -> Result<Vec<Value>> {
    let task = |entry: &Value| match entry {
        Value::Dict(_) => Ok(entry.clone()),
        Value::Str(_) => Ok(aplomb_template::dict! { "import_tasks" => entry.clone() }.into()),
        other => {
            Err(rollout.fault("revert", &format!("takes tasks or their file, not {}", other.type_name())))
        }
    };
    rollout.items("revert").iter().map(task).collect()
}

fn count(rollout: &Section, key: &str) -> Result<Option<usize>> {
    let value = rollout.entry(key).0;
    let number = (!value.is_none()).then(|| value.to_string().parse()).transpose();
    number.map_err(|_| rollout.fault(key, &format!("takes a whole number, not `{value}`")))
}

fn protected(rollout: &Section) -> Result<Vec<Text>> {
    let resource = |pattern: Text| match pattern.parse::<aplomb_protocol::Resource>() {
        // `unit:nginx*` is no short name for a service.
        Ok(_) if pattern.starts_with("unit:") && pattern.ends_with('*') => Ok(pattern),
        Ok(resource) => Ok(pattern.derive(resource.to_string())),
        Err(why) => Err(Error::invalid(why).at(pattern.origin())),
    };
    rollout.texts("protected")?.into_iter().map(resource).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(text: &str) -> Result<RolloutRules> {
        let file = Path::new("/lab/aplomb.yml").into();
        read((&aplomb_template::yaml::load(text, Some(&file), true)?.value, None), Path::new("/lab"))
    }

    #[test]
    fn waves_are_counts_percentages_or_groups() {
        let read =
            rules("waves: [canaries, 2, '3', 12.5%]\nprotected: [/srv//db/, 'unit:pg', 'unit:pg*']").unwrap();
        use WaveSize::{Count, Hosts, Percent};
        assert_eq!(read.waves, [Hosts("canaries".into()), Count(2), Count(3), Percent(12.5)]);
        let protected: Vec<&str> = read.limits.protected.iter().map(Text::as_str).collect();
        assert_eq!(protected, ["file:/srv/db", "unit:pg.service", "unit:pg*"]);
        assert_eq!(rules("{}").unwrap().waves, [Count(1), Percent(25.0), Percent(100.0)]);
    }

    #[test]
    fn a_mistake_has_its_line_and_cause() {
        for (text, message) in [
            ("waves: []", "`waves` names no wave"),
            ("waves: [0]", "`waves` takes a number of hosts, a percentage or a group, not `0`"),
            ("waves: [0.25]", "`waves` takes a number"),
            ("waves: [120%]", "`waves` takes a number"),
            ("waves: [-1]", "`waves` takes a number"),
            ("deadline: 1s", "`deadline` must be at least 2s"),
            ("max_hosts: 10%", "`max_hosts` takes a whole number, not `10%`"),
            ("revert: [1]", "`revert` takes tasks or their file, not int"),
            ("protected: [nginx]", "`nginx` is not a resource"),
            ("wave: 1", "`wave` is not a key of `rollout`"),
        ] {
            let error = rules(&format!("\n{text}")).unwrap_err();
            assert!(error.message().starts_with(message), "{text}: {}", error.message());
            assert_eq!(error.origin().map(|origin| origin.line), Some(2), "{text}");
        }
    }
}

//! What the agent says of itself, in its status file and for Prometheus.

use std::fmt::Write;
use std::fs::{File, TryLockError};

use aplomb_protocol::ledger::Time;
use aplomb_template::Result;
use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Verdict};
use crate::resident::HEARTBEAT;
use crate::state::Reading;
use crate::{Home, store};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub host: String,
    /// It applies any commit.
    #[serde(default)]
    pub unsigned: bool,
    pub started: Time,
    /// At least once a minute, while the agent lives.
    pub written: Time,
    /// `watching`, `pulling`, `checking`, `repairing`, `obeying`, `waiting` or `stopped`.
    pub doing: String,
    pub verdict: Verdict,
    /// The last one that every recipient has heard of.
    pub told: Verdict,
    pub revision: Option<String>,
    pub succeeded: Option<Time>,
    pub checked: Option<Time>,
    pub next_pull: Option<Time>,
    pub watched: usize,
    /// Since it started.
    pub repairs: u64,
    /// Those that count against the verdict.
    pub finding_count: usize,
    /// The gravest of all.
    pub findings: Vec<Finding>,
    pub guards: Vec<Reading>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Life {
    Running,
    /// Its process is there, and has missed two heartbeats.
    NotResponding,
    NotRunning,
}

impl Status {
    /// What an agent last wrote here, and whether that still counts.
    pub fn read(home: &Home) -> Result<(Option<Status>, Life)> {
        let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        let is_there = File::open(home.agent_lock()).is_ok_and(is_locked);
        let status: Option<Status> = store::load(&home.agent_status())?;
        let life = match &status {
            Some(status) if is_there && status.doing != "stopped" => {
                let is_late = (crate::now() - status.written).unsigned_abs() > 2 * HEARTBEAT.as_secs() + 10;
                if is_late { Life::NotResponding } else { Life::Running }
            }
            _ => Life::NotRunning,
        };
        Ok((status, life))
    }

    pub(crate) fn metrics(&self) -> String {
        let mut text = String::new();
        let mut metric = |name: &str, kind: &str, help: &str, samples: &[(String, i64)]| {
            let _ = writeln!(text, "# HELP aplomb_agent_{name} {help}\n# TYPE aplomb_agent_{name} {kind}");
            samples
                .iter()
                .for_each(|(labels, value)| _ = writeln!(text, "aplomb_agent_{name}{labels} {value}"));
        };
        let one = |value: i64| [(String::new(), value)];
        let verdicts = Verdict::ALL
            .map(|each| (format!("{{verdict=\"{}\"}}", each.as_str()), (each == self.verdict).into()));
        metric("verdict", "gauge", "1 for the verdict that holds.", &verdicts);
        for (name, help, time) in [
            ("last_success_timestamp_seconds", "When a pull last ended well, or 0.", self.succeeded),
            ("last_check_timestamp_seconds", "When the last full check ended, or 0.", self.checked),
            (
                "timestamp_seconds",
                "When this was written. A live agent writes it each minute.",
                Some(self.written),
            ),
        ] {
            metric(name, "gauge", help, &one(time.unwrap_or_default()));
        }
        metric(
            "findings",
            "gauge",
            "Findings that count against the verdict.",
            &one(self.finding_count as i64),
        );
        metric("watched", "gauge", "Files, lines and units under watch.", &one(self.watched as i64));
        metric("repairs_total", "counter", "Hand edits that were undone.", &one(self.repairs.cast_signed()));
        let revision = Vec::from_iter(self.revision.iter().map(|id| (format!("{{revision=\"{id}\"}}"), 1)));
        metric("revision_info", "gauge", "The last applied revision.", &revision);
        text
    }
}

//! Views of a verdict.

use std::io::Write;

use aplomb_fleet::{Assessment, Finding};
use clap::Args;
use serde_json::{Value, json};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct VerdictFlags {
    #[arg(long, value_parser = ["json"])]
    format: Option<String>,
}

fn finding(finding: &Finding) -> Value {
    json!({
        "kind": finding.kind.as_str(),
        "reason": finding.reason,
        "host": finding.host,
        "resource": finding.resource.as_ref().map(ToString::to_string),
        "task": finding.task,
        "source": finding.source,
        "detail": finding.detail,
    })
}

impl VerdictFlags {
    pub fn print(&self, assessment: &Assessment) {
        let findings: Vec<Value> = assessment.findings.iter().map(finding).collect();
        let report = json!({"format": 1, "verdict": assessment.verdict().as_str(), "compared": assessment.compared, "findings": findings});
        writeln!(std::io::stdout(), "{report:#}").ok();
    }
}

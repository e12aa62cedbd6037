//! `aplomb-server policy check`: the server's judgement, from files.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use aplomb_api::{Changes, Ruling};
use aplomb_policy::{Bench, Submission};
use clap::Args;
use jiff::Timestamp;

use super::folder::{self, Grants, in_file};
use super::view::{Format, Judged};
use crate::commands::done;
use crate::failure::Result;

#[derive(Args)]
pub struct Check {
    /// What `aplomb plan -o` or `aplomb stack plan -o` wrote
    #[arg(required = true, value_name = "PLAN")]
    plans: Vec<PathBuf>,
    /// The organisation's *.cedar files
    #[arg(long, value_name = "FOLDER")]
    baseline: PathBuf,
    /// The tenant's own
    #[arg(long, value_name = "FOLDER")]
    policies: Option<PathBuf>,
    /// Exceptions and shares, as `policy export` writes them
    #[arg(long, value_name = "FILE")]
    exceptions: Option<PathBuf>,
    /// Whose plans these are
    #[arg(long, env = "APLOMB_TENANT", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    tenant: String,
    /// Judge as at this moment, such as 2027-03-01T10:00Z [default: now]
    #[arg(long, value_name = "MOMENT")]
    at: Option<Timestamp>,
    /// Who would submit them
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    author: String,
    /// How many approvals each has
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    approvals: u32,
    /// How to print the decisions
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let baseline = folder::compile(&self.baseline)?;
        let own = self.policies.as_deref().map(folder::compile).transpose()?.unwrap_or_default();
        let Grants { exceptions, shares, .. } =
            self.exceptions.as_deref().map(Grants::read).transpose()?.unwrap_or_default();
        let at = self.at.unwrap_or_else(Timestamp::now);
        let bench =
            Bench { baseline: &baseline, own: &own, exceptions: &exceptions, tenant: &self.tenant, at };
        for exception in exceptions.iter().filter(|one| one.tenant == self.tenant) {
            if !(if exception.baseline { &baseline } else { &own }).has(&exception.policy) {
                let policy = crate::policies::exceptions::describe(exception);
                crate::log(format!("warning: an exception names {policy}, which is not among these"));
            }
        }
        let judge = |path: &PathBuf| {
            let plan = &Changes::of_plan(&folder::read_json(path)?).map_err(in_file(path))?;
            let (author, approvals, foreign) = (&self.author, self.approvals, &HashSet::new());
            let decision = bench.plan(&Submission { plan, author, approvals, shares: &shares, foreign });
            Ok(Judged { plan: path.display().to_string(), decision: decision.map_err(in_file(path))? })
        };
        let judged: Vec<Judged> = self.plans.iter().map(judge).collect::<Result<_>>()?;
        let worst = judged.iter().map(|one| one.decision.ruling).max().unwrap_or_default();
        done(self.format.show(worst, &judged))?;
        Ok(ExitCode::from(match worst {
            Ruling::Allowed => 0,
            Ruling::Denied => 2,
            Ruling::NeedsApproval => 3,
        }))
    }
}

//! Submitting a plan, and getting leave to carry it out. `docs/approvals.md` describes it.

mod document;
mod glass;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use aplomb_api::{PlanDetail, PlanState, PlanSummary, Submission};
use aplomb_client::{Access, Client, Error as Fault};
use aplomb_engine::Passes;
use aplomb_engine::ledger::LedgerOptions;
use aplomb_fleet::plan::Plan;
use aplomb_project::ProjectFile;
use aplomb_protocol::approval::{Signed, Statement};
use aplomb_protocol::ledger::RunInfo;
use aplomb_template::{Error, Result};
use clap::Args;

pub use self::document::{Document, approvals_beside, read_approvals, write_approvals};
pub use self::glass::GlassFlag;
use crate::reporting::fault;
use crate::view::{self, Tone, console};

const ASK_EVERY: Duration = Duration::from_secs(2);

/// `None` unless `APLOMB_SERVER` is set.
pub fn server() -> Result<Option<Client>> {
    let access = Access::from_variables(|name| std::env::var(name).ok());
    access.and_then(|access| access.map(Client::new).transpose()).map_err(fault)
}

/// On standard error, since standard output may be JSON.
pub fn tell(line: impl std::fmt::Display) {
    let mut page = console::aside_page();
    page.line(Tone::Plain, line);
    console::flush();
    console::print_aside(page.as_str());
}

/// The path of a submitted plan, or of something that is done to it.
pub fn path_of(client: &Client, digest: &str, deed: &str) -> String {
    client.in_tenant(&format!("/plans/{digest}{deed}"))
}

/// The flags of a command that makes a plan.
#[derive(Args)]
#[command(next_help_heading = "Approvals")]
pub struct SubmitFlags {
    /// Send the plan to the server, to be judged and approved
    #[arg(long)]
    pub submit: bool,
    /// Someone behind the change, who then cannot approve it. Git's user.email always is
    #[arg(long = "author", value_name = "NAME", value_delimiter = ',')]
    authors: Vec<String>,
}

impl SubmitFlags {
    /// `output` is where the plan will be saved.
    pub fn require_file(&self, output: Option<&Path>) -> Result<()> {
        if self.submit && output.is_none() {
            return Err(Error::invalid("--submit needs -o FILE: only that very plan can be carried out"));
        }
        Ok(())
    }

    /// Asked before planning, so that a missing setting shows at once.
    pub fn server(&self) -> Result<Option<Client>> {
        let lack =
            || Error::invalid("--submit needs a server").with_hint("set APLOMB_SERVER and APLOMB_TOKEN");
        self.submit.then(|| server()?.ok_or_else(lack)).transpose()
    }

    pub fn authors(&self, checkout: Option<&Path>) -> Vec<String> {
        let own = checkout.and_then(aplomb_fleet::git::own_address);
        let named = self.authors.iter().chain(&own).map(|name| name.trim().to_owned());
        std::collections::BTreeSet::from_iter(named.filter(|name| !name.is_empty())).into_iter().collect()
    }

    /// Nothing is kept for later: a job that goes on to wait for approval needs the plan to be there.
    pub fn send(&self, client: &Client, document: &Document, checkout: Option<&Path>) -> Result<()> {
        let submission = Submission { document: document.value.clone(), authors: self.authors(checkout) };
        match client.post::<PlanSummary>(&client.in_tenant("/plans"), &submission) {
            Ok(plan) if plan.state == PlanState::Waiting => {
                tell(format_args!(
                    "Submitted. It is {}: aplomb approve {}",
                    plan.standing(),
                    document.digest
                ));
            }
            Ok(plan) if plan.state == PlanState::Approved => {
                tell("Submitted. Policy asks for no further approval.")
            }
            Ok(plan) => return Err(objection(&plan)),
            Err(away @ Fault::Away(_)) => {
                let hint = match document.is_of_stacks() {
                    true => "it is saved; to submit one, plan again once the server is back",
                    false => {
                        "it is saved; once the server is back, `aplomb plan --show FILE --submit` sends it"
                    }
                };
                return Err(fault(away).context("the plan was not submitted").with_hint(hint));
            }
            Err(other) => return Err(fault(other)),
        }
        Ok(())
    }
}

fn objection(plan: &PlanSummary) -> Error {
    let causes = match plan.state {
        PlanState::Denied => plan.denials.clone(),
        _ => Vec::from_iter(plan.ending.clone()),
    };
    let causes: String = causes.iter().map(|cause| format!("\n  {cause}")).collect();
    let error = Error::invalid(format!("on the server, the plan is {}{causes}", plan.standing()));
    match plan.state {
        PlanState::Waiting => error.with_hint(format!(
            "an approver runs `aplomb approve {}`; --wait-for-approval TIME waits for that",
            plan.digest
        )),
        _ => error,
    }
}

/// The flags of a command that carries a saved plan out.
#[derive(Args)]
pub struct ApprovalFlags {
    /// A file that `aplomb approve` wrote, besides PLAN.approvals
    #[arg(long = "approval", value_name = "FILE", requires = "plan", help_heading = "Approvals")]
    files: Vec<PathBuf>,
    /// Wait this long, such as 30m, for the server to have the plan's approvals
    #[arg(long, value_name = "TIME", requires = "plan", help_heading = "Approvals")]
    #[arg(value_parser = aplomb_pytext::parse_duration)]
    wait_for_approval: Option<Duration>,
    #[command(flatten)]
    glass: GlassFlag,
}

/// Leave to carry a plan out, as far as the server goes.
#[derive(Default)]
pub struct Clearance {
    /// The server that has the plan, and the plan's digest.
    submitted: Option<(Client, String)>,
    signed: Vec<Signed>,
}

impl ApprovalFlags {
    /// Broken glass passes the server's stop too, and is audited.
    pub fn heed_stop(&self) -> Result<()> {
        if self.glass.is_broken() { Ok(()) } else { crate::remote::refuse_during_stop() }
    }

    /// For a run on hosts. `saved` is the plan, as read from a file.
    pub fn clear_hosts(
        &self,
        ledger: &LedgerOptions,
        saved: Option<(&Plan, &Document, &Path)>,
    ) -> Result<(Passes, Clearance)> {
        let passes = self.glass.passes(ledger, saved.map(|(_, document, _)| &*document.digest));
        let Some((plan, document, path)) = saved.filter(|_| ledger.write_within.is_some()) else {
            return Ok((passes, Clearance::default()));
        };
        if self.glass.is_broken() {
            return Ok((passes, Clearance::unasked(document)));
        }
        let beside = Some(approvals_beside(path)).filter(|path| path.exists());
        let mut signed = Vec::new();
        for file in beside.iter().chain(&self.files) {
            signed.extend(read_approvals(file)?);
        }
        let is_current =
            |one: &Signed| Statement::parse(&one.statement).is_some_and(|it| it.plan == document.digest);
        let clearance = self.ask(document, plan.needs_signature && !signed.iter().any(is_current))?;
        if self.wait_for_approval.is_some() {
            self.heed_stop()?;
        }
        signed.retain(|one| !clearance.signed.contains(one));
        signed.extend(clearance.signed.iter().cloned());
        let approved =
            if signed.is_empty() { Default::default() } else { plan.warrants(&document.digest, &signed) };
        Ok((Passes { approved: approved.into(), ..passes }, clearance))
    }

    pub fn clear_stacks(&self, document: Option<&Document>) -> Result<Clearance> {
        if !self.files.is_empty() {
            return Err(Error::invalid("--approval is for hosts: no stack verifies a signature"));
        }
        if self.glass.is_broken() {
            let environment = crate::setup::environment()?;
            let project = ProjectFile::find(&environment.cwd)?.and_then(|file| file.name);
            let run = RunInfo { project, ..crate::repository::new_run(&environment, "stack apply") };
            self.glass.confess(&run, document.map(|document| &*document.digest));
            return Ok(document.map(Clearance::unasked).unwrap_or_default());
        }
        document.map_or_else(|| Ok(Clearance::default()), |document| self.ask(document, false))
    }

    /// Has the server judge the plan again. A run that was told to wait never goes on without an answer.
    fn ask(&self, document: &Document, lacks_signature: bool) -> Result<Clearance> {
        let Some(client) = server()? else {
            let lack = Error::invalid("--wait-for-approval needs a server").with_hint("set APLOMB_SERVER");
            return self.wait_for_approval.map_or(Ok(Clearance::default()), |_| Err(lack));
        };
        let (began, mut told) = (Instant::now(), String::new());
        loop {
            let is_late = began.elapsed() >= self.wait_for_approval.unwrap_or_default();
            let news = match client.post::<PlanDetail>(&path_of(&client, &document.digest, "/judgement"), &())
            {
                Ok(PlanDetail { summary, approvals, .. }) => {
                    let signed = approvals.into_iter().filter_map(|approval| approval.signed);
                    let signed: Vec<_> = signed
                        .map(|it| Signed { statement: it.statement, signature: it.signature })
                        .collect();
                    let lack = match summary.state {
                        PlanState::Approved if is_late || !lacks_signature || !signed.is_empty() => {
                            return Ok(Clearance {
                                submitted: Some((client, document.digest.clone())),
                                signed,
                            });
                        }
                        PlanState::Approved => "waiting for a signed approval".to_owned(),
                        PlanState::Waiting if !is_late => summary.standing(),
                        _ => return Err(objection(&summary)),
                    };
                    format!("The plan is {lack}: aplomb approve {}", document.digest)
                }
                Err(away @ Fault::Away(_)) if self.wait_for_approval.is_none() => {
                    return Ok(Clearance::without(fault(away)));
                }
                Err(away @ Fault::Away(_)) if is_late => {
                    let hint = "without --wait-for-approval, only what hosts demand applies";
                    return Err(fault(away).context("no approval came in time").with_hint(hint));
                }
                Err(Fault::Away(_)) => "The server cannot be reached. Still waiting.".to_owned(),
                Err(Fault::Refused { status: 404, .. }) if self.wait_for_approval.is_none() => {
                    return Ok(Clearance::without(Error::invalid(
                        "the plan was not submitted to the server",
                    )));
                }
                Err(other) => return Err(fault(other)),
            };
            if std::mem::replace(&mut told, news) != told {
                tell(&told);
            }
            std::thread::sleep(ASK_EVERY);
        }
    }
}

impl Clearance {
    fn without(cause: Error) -> Clearance {
        view::print_warning(&cause.with_hint("policy was not checked, so only what hosts demand applies"));
        Clearance::default()
    }

    fn unasked(document: &Document) -> Clearance {
        let client = server().ok().flatten();
        Clearance { submitted: client.map(|client| (client, document.digest.clone())), signed: Vec::new() }
    }

    pub fn conclude(&self, was_applied: bool) {
        let Some((client, digest)) = self.submitted.as_ref().filter(|_| was_applied) else { return };
        match client.post::<PlanSummary>(&path_of(client, digest, "/applied"), &()) {
            Ok(_) | Err(Fault::Refused { status: 404, .. }) => {}
            Err(other) => view::print_warning(&fault(other).context("the plan is not marked as applied")),
        }
    }
}

//! `aplomb pull`.

mod applying;
mod checking;
mod flags;
mod gates;
mod ordered;
mod reporting;
mod session;
mod witness;

use aplomb_agent::finding::{Finding, Verdict};
use aplomb_agent::git::short;
use aplomb_agent::pull::Offer;
use aplomb_agent::state::{Conclusion, Ending};
use aplomb_template::Error;
use clap::Args;

pub use self::applying::undo_all;
pub use self::checking::{Inspection, own_book};
pub use self::flags::{PullFlags, SourceFlags, reference};
pub use self::session::{Manner, Session};
use crate::exit::{self, Outcome, Stop};
use crate::flags::DryRunFlags;
use crate::reporting::Reporter;
use crate::view::page::counted;
use crate::view::{OutputFlags, Page, Tone, console, tally};

#[derive(Args)]
#[command(mut_arg("check", |check| check.short(None)))]
pub struct Pull {
    /// List the hosts that the run would be for, and run nothing
    #[arg(long)]
    list_hosts: bool,
    #[command(flatten)]
    flags: PullFlags,
    #[command(flatten)]
    dry_run: DryRunFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Pull {
    pub fn execute(self) -> Outcome {
        self.output.around(|| {
            let environment = crate::setup::environment()?;
            let source = self.flags.source(&environment)?;
            std::thread::sleep(self.flags.delay());
            let dry_run = DryRunFlags { check: self.dry_run.check, diff: self.dry_run.diff };
            let manner = Manner { command: "pull", dry_run, output: self.output };
            let mut session = Session::open(&self.flags, source, manner, &environment)?;
            let outcome = if self.list_hosts { self.list(&mut session) } else { self.run(&mut session) };
            let is_interrupted = outcome.as_ref().is_err_and(|stop| stop.code == exit::INTERRUPTED);
            if !(self.list_hosts || self.dry_run.check || is_interrupted)
                && let Some(reporter) = Reporter::without_project(&environment, "pull")
            {
                session.report(reporter, outcome.is_ok());
            }
            session.close()?;
            outcome
        })
    }

    fn run(&self, session: &mut Session) -> Outcome {
        let mut conclusion = session.update(self.flags.only_if_changed)?;
        if conclusion.result == Ending::Stale && !self.flags.force {
            conclusion.detail += &self.check_last_good(session)?;
        }
        if conclusion.result != Ending::Applied {
            return Err(stop(conclusion, session.run_code));
        }
        if !self.output.is_json() {
            tally::print(|page| _ = page.line(Tone::Good, format_args!("{}.", conclusion.detail)));
        }
        Ok(0)
    }

    /// Gives the rest of the sentence that says that the remote is down.
    fn check_last_good(&self, session: &mut Session) -> Result<String, Stop> {
        let inspection = match session.inspect(true) {
            Ok(Some(inspection)) => inspection,
            Ok(None) => return Ok(". No revision has been applied yet".to_owned()),
            Err(stop) if stop.code == exit::INTERRUPTED => return Err(stop),
            Err(stop) => return Ok(format!(". The last good revision cannot be checked: {}", stop.error)),
        };
        let findings = inspection.findings.unwrap_or_default().into_iter().chain(inspection.guard_findings);
        let findings: Vec<Finding> =
            findings.filter(|finding| finding.counts_as != Verdict::Agrees).collect();
        if !self.output.is_json() {
            tally::print(|page| write_findings(page, &findings));
        }
        let count = if findings.is_empty() {
            String::new()
        } else {
            format!(", with {}", counted(findings.len(), "finding"))
        };
        let (revision, verdict) = (short(&inspection.revision), Verdict::of(&findings).as_str());
        Ok(format!(". Checked against {revision}, the last good revision: {verdict}{count}"))
    }

    fn list(&self, session: &mut Session) -> Outcome {
        self.output.refuse_json()?;
        let errand = match session.pull.look()? {
            Offer::Revision(revision) => session.enter(&revision)?,
            Offer::Nothing(conclusion) => return Err(stop(conclusion, 0)),
        };
        let inventory = &errand.project.inventory;
        let hosts =
            inventory.limit(errand.limit.as_deref().unwrap_or_default(), &errand.project.environment)?;
        let names: Vec<_> = hosts.into_iter().map(|host| inventory.name(host).clone()).collect();
        let mut page = Page::default();
        super::listing::write_hosts(&mut page, 2, &names);
        console::print(page.as_str());
        Ok(0)
    }
}

fn stop(Conclusion { result, detail, .. }: Conclusion, run_code: u8) -> Stop {
    let (code, detail) = match result {
        Ending::Refused => (exit::REFUSED, detail),
        Ending::Stale => (exit::STALE, format!("stale: {detail}")),
        Ending::Blocked => (exit::BLOCKED, detail),
        Ending::Red => (exit::RED_GATE, detail),
        Ending::Applied | Ending::Failed => (run_code.max(exit::ERROR), detail),
    };
    Stop { error: Error::invalid(detail), code }
}

pub fn write_findings(page: &mut Page, findings: &[Finding]) {
    for finding in findings {
        let tone = match finding.counts_as {
            Verdict::Agrees => Tone::Aside,
            Verdict::Unknown => Tone::Changed,
            Verdict::Drift => Tone::Bad,
        };
        page.put(tone, &finding.kind).line(Tone::Plain, format_args!("  {}", finding.subject()));
        page.indent(2).line(Tone::Faint, &finding.detail);
    }
}

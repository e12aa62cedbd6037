//! `aplomb agent status`.

use aplomb_agent::Home;
use aplomb_agent::finding::Verdict;
use aplomb_agent::git::short;
use aplomb_agent::link::{Enrolment, Journal};
use aplomb_agent::report::status::{Life, Status};
use aplomb_agent::state::{Ending, PullState};
use aplomb_engine::ledger::show_time;
use aplomb_protocol::ledger::Time;
use clap::Args;
use serde_json::json;

use crate::commands::pull::write_findings;
use crate::exit::{self, Outcome};
use crate::view::page::counted;
use crate::view::tally::DataFlags;
use crate::view::{Page, Tone};

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    output: DataFlags,
}

impl Show {
    pub fn execute(&self) -> Outcome {
        let environment = crate::setup::environment()?;
        let home = Home::find(|name| environment.vars.get(name).cloned());
        let ((mut status, life), pulls) = (Status::read(&home)?, home.pulls()?);
        // What a dead agent last said no longer holds.
        for status in status.iter_mut().filter(|_| life != Life::Running) {
            (status.verdict, status.next_pull) = (Verdict::Unknown, None);
            "stopped".clone_into(&mut status.doing);
        }
        let (enrolment, stop) = (Enrolment::read(&home)?, Journal::read(&home)?.stop);
        let server = enrolment
            .as_ref()
            .map(|it| json!({"url": it.url, "tenant": it.tenant, "host": it.host, "stop": stop}));
        let verdict = status.as_ref().map_or(Verdict::Unknown, |status| status.verdict);
        self.output.print(
            |page| {
                write_agent(page, status.as_ref(), life, &home);
                if let Some(Enrolment { url, tenant, host, .. }) = &enrolment {
                    row(page, "server", Tone::Plain, format_args!("{url}, as {host} in {tenant}"));
                    stop.iter().for_each(|stop| row(page, "stop", Tone::Bad, stop));
                }
                pulls.iter().for_each(|pull| write_pull(page.end(), pull));
                if let Some(status) =
                    status.as_ref().filter(|status| life == Life::Running && !status.findings.is_empty())
                {
                    write_findings(page.end(), &status.findings);
                }
            },
            || json!({"format": 1, "verdict": verdict, "life": life, "agent": status, "pulls": pulls, "server": server}),
        );
        Ok(match verdict {
            Verdict::Agrees => 0,
            Verdict::Drift => exit::DRIFT,
            Verdict::Unknown => exit::UNKNOWN,
        })
    }
}

fn row(page: &mut Page, name: &str, tone: Tone, value: impl std::fmt::Display) {
    page.indent(2).put(Tone::Faint, format_args!("{name:<14}")).line(tone, value);
}

fn when(time: Option<Time>) -> String {
    time.map_or_else(|| "never".to_owned(), show_time)
}

fn write_agent(page: &mut Page, status: Option<&Status>, life: Life, home: &Home) {
    let Some(status) = status else {
        page.line(
            Tone::Bad,
            format_args!("unknown: no agent has run with the state folder {}", home.path().display()),
        );
        return;
    };
    let (host, written) = (&status.host, show_time(status.written));
    let tone = if status.verdict == Verdict::Agrees { Tone::Good } else { Tone::Bad };
    let how = match life {
        Life::Running => format!("is {}", status.doing),
        Life::NotResponding => format!("has not responded since {written}"),
        Life::NotRunning => format!("is not running, and was last heard of at {written}"),
    };
    page.line(tone, format_args!("{}: the agent on {host} {how}", status.verdict.as_str()));
    if life == Life::Running {
        let Status { pid, version, started, .. } = status;
        row(
            page,
            "process",
            Tone::Plain,
            format_args!("{pid}, version {version}, since {}", show_time(*started)),
        );
        let (watched, repairs) =
            (counted(status.watched, "resource"), counted(status.repairs as usize, "repair"));
        row(page, "watches", Tone::Plain, format_args!("{watched}, with {repairs} so far"));
        row(page, "last check", Tone::Plain, when(status.checked));
        row(page, "next pull", Tone::Plain, when(status.next_pull));
    }
}

fn write_pull(page: &mut Page, pull: &PullState) {
    page.line(Tone::Heading, format_args!("{} at {}", pull.url, pull.follows.as_deref().unwrap_or("HEAD")));
    let at = |revision: &str, time: Time| format!("{}, {}", short(revision), show_time(time));
    let applied = pull.applied.as_ref().map(|applied| at(&applied.revision, applied.time));
    row(page, "applied", Tone::Plain, applied.as_deref().unwrap_or("nothing"));
    let attempted = pull.attempted.as_ref().map(|attempt| at(&attempt.revision, attempt.time));
    row(page, "attempted", Tone::Plain, attempted.as_deref().unwrap_or("nothing"));
    if let Some(last) = &pull.last {
        let tone = if last.result == Ending::Applied { Tone::Plain } else { Tone::Bad };
        row(
            page,
            "last pull",
            tone,
            format_args!("{}, {}: {}", last.result.as_str(), show_time(last.time), last.detail),
        );
        for (number, line) in last.cause.iter().flat_map(|cause| cause.lines()).enumerate() {
            row(page, if number == 0 { "failed task" } else { "" }, Tone::Plain, line);
        }
    }
    row(page, "last success", Tone::Plain, when(pull.succeeded));
    for gate in &pull.gates {
        row(
            page,
            "gate",
            if gate.is_red() { Tone::Bad } else { Tone::Plain },
            format_args!("{}: {}", gate.guard, gate.status),
        );
    }
}

//! `aplomb agent`.

mod enrol;
mod install;
mod jobs;
mod status;
mod unit;

use std::process::Command;
use std::time::Duration;

use aplomb_agent::Home;
use aplomb_agent::report::{Event, Systemd};
use aplomb_agent::resident::{Config, reside};
use aplomb_pytext::parse_duration;
use aplomb_template::Error;
use clap::{Args, Subcommand};

use super::pull::PullFlags;
use crate::exit::Outcome;
use crate::view::{Page, Tone, console};

const NOTIFY_SOCKET: &str = "NOTIFY_SOCKET";

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Agent {
    #[command(subcommand)]
    command: Option<Errand>,
    /// Between pulls, on average [default: `agent.interval`, or 5m]
    #[arg(long, value_name = "TIME", value_parser = period)]
    interval: Option<Duration>,
    /// Between full checks, on average [default: `agent.check`, or 30m]
    #[arg(long, value_name = "TIME", value_parser = period)]
    check_interval: Option<Duration>,
    /// The text file for Prometheus [default: `agent.metrics`, or one in the state folder]
    #[arg(long, value_name = "FILE")]
    metrics: Option<String>,
    /// Be the agent's child for one job
    #[arg(long, hide = true)]
    job: bool,
    #[command(flatten)]
    flags: PullFlags,
}

#[derive(Subcommand)]
enum Errand {
    /// Put the agent on hosts as a systemd unit, or upgrade it there
    Install(Box<install::Install>),
    /// Say what this host's agent is doing, and what its pulls have applied
    Status(status::Show),
    /// Make one-time tokens with which agents enrol at the server
    Invite(enrol::Invite),
    /// Trade a one-time token for this host's own credential at a server
    #[command(alias = "enroll")]
    Enrol(enrol::Enrol),
    /// Forget the server on this host, and with it any stop
    Leave,
    /// List the server's agents, and when each was last seen
    List(enrol::List),
    /// Cut a host's agent off from the server
    Revoke(enrol::Revoke),
}

fn period(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|period| period.as_secs() > 0)
        .ok_or("it must be at least 1s".to_owned())
}

impl Agent {
    pub fn execute(self) -> Outcome {
        match &self.command {
            Some(Errand::Install(install)) => install.execute(),
            Some(Errand::Status(status)) => status.execute(),
            Some(Errand::Invite(invite)) => invite.execute(),
            Some(Errand::Enrol(enrol)) => enrol.execute(),
            Some(Errand::Leave) => enrol::leave(),
            Some(Errand::List(list)) => list.execute(),
            Some(Errand::Revoke(revoke)) => revoke.execute(),
            None if self.job => aplomb_agent::job::serve(|job| jobs::work(job, &self.flags))
                .map(|()| 0)
                .map_err(|error| Error::invalid(format!("cannot talk to the agent: {error}")).into()),
            None => self.reside(),
        }
    }

    fn reside(&self) -> Outcome {
        let environment = crate::setup::environment()?;
        let variable = |name: &str| environment.vars.get(name).cloned();
        let home = Home::find(variable);
        self.flags.source(&environment)?.check(&home)?;
        reside(&Config {
            home,
            interval: self.interval,
            check: self.check_interval,
            metrics: self.metrics.as_ref().map(|path| environment.absolute(path)),
            delay: self.flags.delay(),
            is_unsigned: self.flags.is_unsigned(),
            systemd: Systemd {
                has_journal: writes_to_journal(variable("JOURNAL_STREAM")),
                notify_socket: variable(NOTIFY_SOCKET),
            },
            child: &child,
            say: &say,
        })?;
        Ok(0)
    }
}

/// The variable is inherited by programs whose output goes elsewhere.
fn writes_to_journal(stream: Option<String>) -> bool {
    let own = rustix::fs::fstat(std::io::stdout()).ok();
    stream.is_some() && own.map(|own| format!("{}:{}", own.st_dev, own.st_ino)) == stream
}

/// This very program, even if an upgrade has replaced its file, with the same flags.
fn child() -> Command {
    use std::os::unix::process::CommandExt;
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("aplomb")
        .args(["agent", "--job"])
        .args(std::env::args_os().skip(2))
        .env_remove(NOTIFY_SOCKET);
    command
}

fn say(event: &Event) {
    let mut page: Page = console::page();
    page.put(Tone::Faint, format_args!("{:.3} ", jiff::Timestamp::now()));
    page.line(if event.is_bad { Tone::Changed } else { Tone::Plain }, &event.message);
    console::print(page.as_str());
    console::flush();
}

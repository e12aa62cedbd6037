//! `aplomb agent invite`, `enrol`, `leave`, `list` and `revoke`.

use std::io::Read;
use std::time::Duration;

use aplomb_agent::Home;
use aplomb_agent::link::Enrolment;
use aplomb_api::{Agent, NewEnrolments};
use aplomb_client::{Access, escape};
use aplomb_project::Environment;
use aplomb_pytext::parse_duration;
use aplomb_template::{Error, Result};
use clap::Args;
use serde_json::json;

use crate::exit::Outcome;
use crate::remote::{self, Remote};
use crate::setup::environment;
use crate::view::Tone;
use crate::view::orders::write_agents;
use crate::view::tally::{self, DataFlags};

const LONGEST_TOKEN: u64 = 1024;

#[derive(Args)]
pub struct Invite {
    /// Each gets a token that is good only for it
    #[arg(value_name = "HOST", conflicts_with = "count")]
    hosts: Vec<String>,
    /// So many tokens, each good for any one host that is not enrolled
    #[arg(long, default_value_t = 1)]
    count: usize,
    /// How long they live, up to 30d
    #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    life: Duration,
    #[command(flatten)]
    output: DataFlags,
}

#[derive(Args)]
pub struct Enrol {
    /// The server's address
    #[arg(long, value_name = "URL")]
    server: String,
    /// The file with the one-time token [default: standard input]
    #[arg(long, value_name = "FILE")]
    token_file: Option<String>,
    /// Certificates to trust for the server, in place of the system's. The file must stay
    #[arg(long, value_name = "FILE")]
    server_ca: Option<String>,
    /// This host's name in the inventory [default: the one that its agent goes by]
    #[arg(long, value_name = "NAME")]
    host_name: Option<String>,
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    output: DataFlags,
}

#[derive(Args)]
pub struct Revoke {
    /// The name that it enrolled with
    host: String,
}

fn home(environment: &Environment) -> Home {
    Home::find(|name| environment.vars.get(name).cloned())
}

fn say(line: impl std::fmt::Display) -> Outcome {
    tally::print(|page| _ = page.line(Tone::Plain, line));
    Ok(0)
}

impl Invite {
    pub fn execute(&self) -> Outcome {
        let unbound = if self.hosts.is_empty() { self.count } else { 0 };
        let new = NewEnrolments { hosts: self.hosts.clone(), unbound, seconds: self.life.as_secs() };
        let made: Vec<aplomb_api::Enrolment> = Remote::find()?.post("/enrolments", &new)?;
        self.output.print(
            |page| {
                for one in &made {
                    let host = one.host.as_ref().filter(|_| made.len() > 1).map(|host| format!(" {host}"));
                    page.line(Tone::Plain, format_args!("{}{}", one.token, host.unwrap_or_default()));
                }
            },
            || json!({"format": 1, "enrolments": made}),
        );
        Ok(0)
    }
}

impl Enrol {
    pub fn execute(&self) -> Outcome {
        let environment = environment()?;
        let access = Access {
            url: self.server.clone(),
            token: self.token(&environment)?,
            tenant: None,
            authority: self.server_ca.as_ref().map(|path| environment.absolute(path)),
        };
        let Enrolment { host, tenant, url, .. } =
            Enrolment::obtain(&home(&environment), access, self.host_name.clone())?;
        say(format_args!("Enrolled as {host} in the tenant {tenant} at {url}."))
    }

    fn token(&self, environment: &Environment) -> Result<String> {
        let mut text = String::new();
        match &self.token_file {
            Some(file) => text = Access::line_in(&environment.absolute(file)).map_err(remote::fault)?,
            None => drop(std::io::stdin().take(LONGEST_TOKEN).read_to_string(&mut text)),
        }
        // `invite` may put the host's name after it.
        let token = text.trim_start_matches('\u{feff}').split_whitespace().next().map(String::from);
        token.ok_or_else(|| {
            Error::invalid("there is no token")
                .with_hint("give the one from `aplomb agent invite` on standard input")
        })
    }
}

pub fn leave() -> Outcome {
    say(match Enrolment::forget(&home(&environment()?))? {
        true => "The agent now works without a server. `aplomb agent revoke` frees its name there.",
        false => "This host is not enrolled.",
    })
}

impl List {
    pub fn execute(&self) -> Outcome {
        let agents: Vec<Agent> = Remote::find()?.get("/agents")?;
        self.output.print(|page| write_agents(page, &agents), || json!({"format": 1, "agents": agents}));
        Ok(0)
    }
}

impl Revoke {
    pub fn execute(&self) -> Outcome {
        let Remote(client) = Remote::find()?;
        client
            .delete::<()>(&client.in_tenant(&format!("/agents/{}", escape(&self.host))))
            .map_err(remote::fault)?;
        say(format_args!("Revoked the agent of {}.", self.host))
    }
}

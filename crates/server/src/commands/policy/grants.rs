//! Exceptions and shares, through the running server.

use std::process::ExitCode;
use std::time::Duration;

use aplomb_api::{Exception, Share};
use aplomb_client::escape;
use aplomb_pytext::parse_duration;
use clap::{Args, Subcommand};
use jiff::Timestamp;

use super::tenant_of;
use crate::commands::done;
use crate::commands::home::Remote;
use crate::commands::listing::{Listing, to_the_second};
use crate::failure::{Failure, Result};
use crate::policies::exceptions::describe;

#[derive(Subcommand)]
pub enum Exceptions {
    /// Set one policy aside for a tenant, for a time
    Add(NewException),
    /// List the exceptions that hold
    List(Listing),
    /// End an exception now
    Remove {
        /// As `exception list` shows it
        id: String,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(Args)]
pub struct NewException {
    /// The policy's @id
    policy: String,
    /// The policy is the organisation's, which takes an admin of the organisation
    #[arg(long)]
    baseline: bool,
    /// How long it holds, up to 366d
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    life: Duration,
    /// Why
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Only in this project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Only on these hosts, or in stack:NAME
    #[arg(long, value_name = "PATTERN")]
    host: Option<String>,
    /// Only for these resources, such as /srv/cache or package:nginx*
    #[arg(long, value_name = "PATTERN")]
    resource: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
pub enum Shares {
    /// Give a tenant some resources on hosts of the one that --tenant names
    Add {
        /// The tenant that gets them
        owner: String,
        /// A wildcard for the hosts; repeat it for more
        #[arg(long = "host", required = true, value_name = "PATTERN")]
        hosts: Vec<String>,
        /// Such as /etc/ssh, unit:ssh.service or task:command; repeat it for more
        #[arg(long = "resource", required = true, value_name = "PATTERN")]
        resources: Vec<String>,
        #[command(flatten)]
        remote: Remote,
    },
    /// List the shares
    List(Listing),
    /// End a share
    Remove {
        /// As `share list` shows it
        id: String,
        #[command(flatten)]
        remote: Remote,
    },
}

impl NewException {
    fn send(self) -> Result<ExitCode> {
        let NewException { policy, baseline, life, reason, project, host, resource, remote } = self;
        let tenant = tenant_of(&remote)?.to_owned();
        let expires = Timestamp::now().saturating_add(life).map_err(Failure::invalid)?;
        let new = Exception {
            id: String::new(),
            policy,
            baseline,
            tenant,
            project,
            host,
            resource,
            reason,
            expires,
        };
        let added: Exception = remote.client()?.post(&remote.path("/exceptions"), &new)?;
        let Exception { id, tenant, .. } = &added;
        done(format!("{tenant} is excepted from {} until {expires:.0}, as {id}.", describe(&added)))
    }
}

impl Exceptions {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Exceptions::Add(new) => new.send(),
            Exceptions::List(listing) => {
                let all: Vec<Exception> =
                    listing.remote.client()?.get(&listing.remote.path("/exceptions"))?;
                listing.show(&all, ["ID", "TENANT", "FROM", "EXPIRES", "REASON"], |one| {
                    let Exception { id, tenant, expires, reason, .. } = one.clone();
                    [id, tenant, describe(one), to_the_second(expires), reason]
                })
            }
            Exceptions::Remove { id, remote } => {
                tenant_of(&remote)?;
                remote.client()?.delete::<()>(&remote.path(&format!("/exceptions/{}", escape(&id))))?;
                done(format!("Ended the exception {id}."))
            }
        }
    }
}

impl Shares {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Shares::Add { owner, hosts, resources, remote } => {
                let new = Share {
                    id: String::new(),
                    owner,
                    tenant: tenant_of(&remote)?.to_owned(),
                    hosts,
                    resources,
                };
                let Share { id, owner, tenant, .. } = remote.client()?.post("/api/v1/shares", &new)?;
                done(format!("{owner} has the share {id} on hosts of {tenant}."))
            }
            Shares::List(listing) => {
                let all: Vec<Share> = listing.remote.client()?.get(&listing.remote.path("/shares"))?;
                listing.show(&all, ["ID", "OWNER", "TENANT", "HOSTS", "RESOURCES"], |one| {
                    let Share { id, owner, tenant, hosts, resources } = one.clone();
                    [id, owner, tenant, hosts.join(", "), resources.join(", ")]
                })
            }
            Shares::Remove { id, remote } => {
                remote.client()?.delete::<()>(&format!("/api/v1/shares/{}", escape(&id)))?;
                done(format!("Ended the share {id}."))
            }
        }
    }
}

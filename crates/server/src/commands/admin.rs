//! Tenants, members and tokens, through the running server.

use std::process::ExitCode;
use std::time::Duration;

use aplomb_api::{Issued, Member, NewToken, Role, Tenant, Token, from_word, word_of};
use aplomb_client::escape;
use aplomb_pytext::parse_duration;
use clap::Subcommand;

use super::done;
use super::home::Remote;
use super::listing::{Listing, to_the_second};
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Tenants {
    /// Add a tenant
    Add {
        /// Small letters, digits and hyphens
        name: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// List the tenants that you may see
    List(Listing),
}

#[derive(Subcommand)]
pub enum Members {
    /// Give a role
    Add {
        /// An email address, or group:NAME
        who: String,
        /// viewer, operator, approver or admin
        #[arg(long, value_parser = from_word::<Role>)]
        role: Role,
        #[command(flatten)]
        remote: Remote,
    },
    /// Take all roles from a person or a group
    Remove {
        /// An email address, or group:NAME
        who: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// List who has which role
    List(Listing),
}

#[derive(Subcommand)]
pub enum Tokens {
    /// Make a token and print it, this once
    Create {
        /// What the audit log calls it
        name: String,
        /// viewer, operator, approver or admin
        #[arg(long, value_parser = from_word::<Role>)]
        role: Role,
        /// The only project that it is good for
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// How long it lives, up to 366d
        #[arg(long = "for", value_name = "TIME", default_value = "90d", value_parser = parse_duration)]
        life: Duration,
        #[command(flatten)]
        remote: Remote,
    },
    /// End a token now
    Revoke {
        /// As `token list` shows it
        id: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// List the tokens
    List(Listing),
}

fn place(remote: &Remote) -> &str {
    remote.tenant.as_deref().unwrap_or("the whole organisation")
}

impl Tenants {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Tenants::Add { name, remote } => {
                let added: Tenant = remote.client()?.post("/api/v1/tenants", &Tenant { name })?;
                done(format!("Added the tenant {}.", added.name))
            }
            Tenants::List(listing) => {
                let tenants: Vec<Tenant> = listing.remote.client()?.get("/api/v1/tenants")?;
                listing.show(&tenants, ["TENANT"], |tenant| [tenant.name.clone()])
            }
        }
    }
}

impl Members {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Members::Add { who, role, remote } => {
                let added: Member = remote.client()?.post(&remote.path("/members"), &Member { who, role })?;
                done(format!("{} has the role {} in {}.", added.who, word_of(role), place(&remote)))
            }
            Members::Remove { who, remote } => {
                remote.client()?.delete::<()>(&remote.path(&format!("/members/{}", escape(&who))))?;
                done(format!("{who} no longer has a role in {}.", place(&remote)))
            }
            Members::List(listing) => {
                let members: Vec<Member> = listing.remote.client()?.get(&listing.remote.path("/members"))?;
                listing.show(&members, ["WHO", "ROLE"], |member| [member.who.clone(), word_of(member.role)])
            }
        }
    }
}

impl Tokens {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Tokens::Create { name, role, project, life, remote } => {
                let new = NewToken { name, role, project, seconds: life.as_secs() };
                let issued: Issued = remote.client()?.post(&remote.path("/tokens"), &new)?;
                let end = issued.expires.map(to_the_second).unwrap_or_default();
                crate::log(format!("This token is {} in {}, until {end}:", word_of(role), place(&remote)));
                done(issued.token)
            }
            Tokens::Revoke { id, remote } => {
                remote.client()?.delete::<()>(&remote.path(&format!("/tokens/{}", escape(&id))))?;
                done(format!("Revoked the token {id}."))
            }
            Tokens::List(listing) => {
                let tokens: Vec<Token> = listing.remote.client()?.get(&listing.remote.path("/tokens"))?;
                listing.show(&tokens, ["ID", "NAME", "ROLE", "PROJECT", "MADE BY", "EXPIRES"], |token| {
                    let Token { id, name, role, project, made_by, expires, revoked } = token.clone();
                    let end = if revoked { "revoked".into() } else { to_the_second(expires) };
                    [id, name, word_of(role), project.unwrap_or_default(), made_by.unwrap_or_default(), end]
                })
            }
        }
    }
}

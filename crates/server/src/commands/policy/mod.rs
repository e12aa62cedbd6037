//! `aplomb-server policy`, `exception` and `share`.

mod check;
mod folder;
mod grants;
mod view;

use std::path::PathBuf;
use std::process::ExitCode;

use aplomb_api::PolicyFile;
use aplomb_client::escape;
use clap::Subcommand;
pub use grants::{Exceptions, Shares};

use super::done;
use super::home::Remote;
use super::listing::Listing;
use crate::failure::{Failure, Result};

#[derive(Subcommand)]
pub enum Policies {
    /// Add or replace files of policies: the baseline's, or with --tenant that tenant's
    Put {
        /// Each is stored under its name without `.cedar`
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        remote: Remote,
    },
    /// List the files
    List(Listing),
    /// Print a file
    Show {
        /// As `policy list` shows it
        name: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Remove a file
    Remove {
        /// As `policy list` shows it
        name: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Write all that a tenant's plans are judged by to a folder, for `policy check`
    Export {
        /// It must be new or empty
        folder: PathBuf,
        #[command(flatten)]
        remote: Remote,
    },
    /// Judge saved plans with no server. Exits 0 if allowed, 2 if denied, 3 if approvals are needed, 1 if invalid
    Check(check::Check),
    /// Print the Cedar schema that policies are validated against
    Schema,
}

fn set_of(remote: &Remote) -> String {
    remote.tenant.as_ref().map_or("the baseline".to_owned(), |tenant| format!("the policies of {tenant}"))
}

fn tenant_of(remote: &Remote) -> Result<&str> {
    remote.tenant.as_deref().ok_or_else(|| Failure::invalid("this needs --tenant"))
}

fn stored(remote: &Remote) -> Result<Vec<PolicyFile>> {
    Ok(remote.client()?.get(&remote.path("/policies"))?)
}

impl Policies {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Policies::Put { files, remote } => put(&files, &remote),
            Policies::List(listing) => listing.show(&stored(&listing.remote)?, ["NAME", "LINES"], |file| {
                [file.name.clone(), file.text.lines().count().to_string()]
            }),
            Policies::Show { name, remote } => {
                let found = stored(&remote)?.into_iter().find(|file| file.name == name);
                let missing = || Failure::missing(format!("there is no `{name}` in {}", set_of(&remote)));
                done(view::printable(found.ok_or_else(missing)?.text.trim_end(), &['\n', '\t']))
            }
            Policies::Remove { name, remote } => {
                remote.client()?.delete::<()>(&remote.path(&format!("/policies/{}", escape(&name))))?;
                done(format!("Removed {name} from {}.", set_of(&remote)))
            }
            Policies::Export { folder, remote } => {
                let tenant = tenant_of(&remote)?;
                let flags = folder::export(&folder, remote.client()?.get(&remote.path("/policy"))?)?;
                done(format!(
                    "Exported. To judge a plan:\n  aplomb-server policy check PLAN --tenant {tenant} {flags}"
                ))
            }
            Policies::Check(check) => check.run(),
            Policies::Schema => done(aplomb_policy::SCHEMA.trim_end()),
        }
    }
}

/// Nothing is sent unless all are valid.
fn put(paths: &[PathBuf], remote: &Remote) -> Result<ExitCode> {
    let mut files = folder::read_files(paths)?;
    aplomb_policy::Rules::compile(&files).map_err(Failure::invalid)?;
    let (client, mut names) = (remote.client()?, Vec::new());
    for (file, path) in files.iter_mut().zip(paths) {
        file.name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        crate::policies::files::require_file_name(&file.name)?;
        if names.contains(&file.name) {
            return Err(Failure::invalid(format!("two files would be stored as `{}`", file.name)));
        }
        names.push(file.name.clone());
    }
    for file in &files {
        client.post::<()>(&remote.path("/policies"), file)?;
    }
    done(format!("Put {} in {}.", names.join(", "), set_of(remote)))
}

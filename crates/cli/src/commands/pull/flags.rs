//! The flags of `ansible-pull`, and those that say whose commits to trust.

use std::path::PathBuf;
use std::time::Duration;

use aplomb_agent::git::{Address, Trust, is_id};
use aplomb_agent::pull::Source;
use aplomb_project::{Environment, Settings};
use aplomb_template::{Error, Result};
use clap::Args;

use crate::flags::{ConnectionFlags, ProjectFlags};

#[derive(Args)]
#[command(next_help_heading = "Repository")]
pub struct SourceFlags {
    /// The repository's address, or @FILE that holds it
    #[arg(short = 'U', long, value_name = "URL")]
    url: Option<String>,
    /// The branch, tag or commit to follow [default: the remote's HEAD]
    #[arg(short = 'C', long, value_name = "REF", value_parser = reference)]
    pub checkout: Option<String>,
    /// Apply only commits that are signed by an SSH key in this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["keyring", "unsigned"])]
    allowed_signers: Option<PathBuf>,
    /// Apply only commits that are signed by a GPG key in this file, from `gpg --export`
    #[arg(long, alias = "gpg-keyring", value_name = "FILE", conflicts_with = "unsigned")]
    keyring: Option<PathBuf>,
    /// Apply any commit: whoever can write the repository then owns the host
    #[arg(long)]
    unsigned: bool,
}

pub fn reference(text: &str) -> std::result::Result<String, &'static str> {
    let is_odd = |letter: char| letter.is_control() || " ~^:?*[\\".contains(letter);
    match text.is_empty() || text.starts_with(['-', '+']) || text.contains(is_odd) {
        true => Err("that is no name of a branch, a tag or a commit"),
        false => Ok(text.to_owned()),
    }
}

fn whole_id(text: &str) -> std::result::Result<String, &'static str> {
    is_id(text).then(|| text.to_lowercase()).ok_or("give the commit's whole id")
}

impl SourceFlags {
    pub fn address(&self, environment: &Environment) -> Result<Address> {
        let given = self.url.as_deref().unwrap_or_default();
        let text = match given.strip_prefix('@') {
            Some(file) => std::fs::read_to_string(environment.absolute(file))
                .map_err(|error| Error::invalid(format!("cannot read the address in {file}: {error}")))?,
            None => given.to_owned(),
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(Error::invalid("the repository's address is missing").with_hint("give it with -U")),
            text if text.starts_with('-') || text.contains(char::is_control) => {
                Err(Error::invalid("-U takes one address of a Git repository"))
            }
            text => Ok(Address::new(text, &environment.cwd)),
        }
    }

    pub fn trust(&self, environment: &Environment) -> Result<Trust> {
        let absolute = |path: &PathBuf| environment.absolute(&path.to_string_lossy());
        match (&self.allowed_signers, &self.keyring) {
            (Some(signers), _) => Ok(Trust::Signers(absolute(signers))),
            (_, Some(keyring)) => Ok(Trust::Keyring(absolute(keyring))),
            _ if self.unsigned => Ok(Trust::Anyone),
            _ => Err(Error::invalid("nothing says whose commits may be applied").with_hint(
                "give --allowed-signers FILE (SSH keys) or --keyring FILE (GPG keys); --unsigned trusts anyone who \
                 can write the repository",
            )),
        }
    }
}

#[derive(Args)]
#[command(mut_arg("forks", |forks| forks.short(None)))]
pub struct PullFlags {
    /// Playbooks in the repository [default: FQDN.yml, HOSTNAME.yml, local.yml, those of aplomb.yml, site.yml]
    #[arg(value_name = "PLAYBOOK")]
    pub playbooks: Vec<String>,
    /// Only the tasks with these tags
    #[arg(short, long, value_delimiter = ',')]
    tags: Vec<String>,
    /// None of the tasks with these tags
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    skip_tags: Vec<String>,
    /// This host's name in the inventory, if that is not its own
    #[arg(long, value_name = "NAME")]
    pub host_name: Option<String>,
    /// First wait for a random time, up to this long
    #[arg(short, long, value_name = "SECONDS")]
    sleep: Option<u32>,
    /// Replace files that were edited by hand. `aplomb undo` brings the edits back
    #[arg(long)]
    pub overwrite: bool,
    /// Take resources over from another project that wants something else
    #[arg(long)]
    pub take_over: bool,
    #[command(flatten)]
    source: SourceFlags,
    /// The checkout [default: in the state folder]
    #[arg(short, long, value_name = "FOLDER", help_heading = "Repository")]
    directory: Option<String>,
    /// Run the playbooks only if the revision is not the last one that was applied
    #[arg(short, long, help_heading = "Repository")]
    pub only_if_changed: bool,
    /// With the remote down, apply the last good revision and do not only check it
    #[arg(short, long, help_heading = "Repository")]
    pub force: bool,
    /// Apply this signed commit though it is blocked, or does not descend from the last one
    #[arg(long, value_name = "COMMIT", value_parser = whole_id, help_heading = "Repository")]
    accept_revision: Option<String>,
    /// Remove the checkout afterwards
    #[arg(long, help_heading = "Repository")]
    pub purge: bool,
    /// Move a checkout that another program made out of the way
    #[arg(long, help_heading = "Repository")]
    clean: bool,
    /// Accept the remote's SSH host key if none is known for it
    #[arg(long, help_heading = "Repository")]
    accept_host_key: bool,
    /// Take submodules from their branches, which no signature covers
    #[arg(long, requires = "unsigned", conflicts_with_all = ["allowed_signers", "keyring"], help_heading = "Repository")]
    track_subs: bool,
    /// Accepted for Ansible's sake: commits are always verified
    #[arg(long, hide = true, conflicts_with = "unsigned")]
    verify_commit: bool,
    /// Accepted for Ansible's sake: the whole history is always fetched
    #[arg(long, hide = true)]
    full: bool,
    #[arg(short, long, hide = true, value_parser = ["git", "ansible.builtin.git"])]
    module_name: Option<String>,
    #[command(flatten)]
    pub project: ProjectFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
}

impl PullFlags {
    pub fn is_unsigned(&self) -> bool {
        self.source.unsigned
    }

    pub fn source(&self, environment: &Environment) -> Result<Source> {
        Ok(Source {
            address: self.source.address(environment)?,
            follows: self.source.checkout.clone(),
            checkout: self.directory.as_ref().map(|folder| environment.absolute(folder)),
            trust: self.source.trust(environment)?,
            accepted: self.accept_revision.clone(),
            accepts_host_key: self.accept_host_key,
            tracks_submodules: self.track_subs,
            cleans: self.clean,
            variables: environment.vars.clone().into_iter().collect(),
        })
    }

    pub fn delay(&self) -> Duration {
        aplomb_agent::random_part(Duration::from_secs(self.sleep.unwrap_or_default().into()))
    }

    pub fn adjust(&self, settings: &mut Settings, environment: &Environment) {
        "local".clone_into(&mut settings.transport);
        self.connection.adjust(settings, environment);
        settings.tags_run.extend(self.tags.iter().map(|tag| tag.trim().to_owned()));
        settings.tags_skip.extend(self.skip_tags.iter().map(|tag| tag.trim().to_owned()));
    }
}

//! `aplomb secret rekey`.

use std::path::PathBuf;

use aplomb_project::{Settings, VaultPasswords};
use aplomb_secrets::Password;
use aplomb_secrets::sops::{Format, Recipient};
use aplomb_template::{Error, Result};
use clap::Args;

use super::declared::Repository;
use super::sealed::{Sealed, rule_for, seal_vault};
use super::target::Target;
use super::{Context, inline, say};
use crate::flags::VaultFlags;
use crate::view::Tone;

#[derive(Args)]
pub struct Rekey {
    /// The files [default: every SOPS file, or with a new vault password every vault]
    files: Vec<PathBuf>,
    /// The new vault password as LABEL@SOURCE: a file, a script or "prompt"
    #[arg(long, value_name = "ID", help_heading = "Vault")]
    new_vault_id: Option<String>,
    /// File or script with the new vault password
    #[arg(long, value_name = "FILE", conflicts_with = "new_vault_id", help_heading = "Vault")]
    new_vault_password_file: Option<String>,
    #[command(flatten, next_help_heading = "Vault")]
    passwords: VaultFlags,
}

struct Rekeyed {
    target: Target,
    old: Vec<u8>,
    new: Vec<u8>,
    /// Who gains or loses access.
    changes: Vec<String>,
}

impl Rekey {
    pub fn execute(self) -> Result<()> {
        let context = Context::load(&self.passwords, None)?;
        let password = self.new_password(&context)?;
        // One file that cannot be done stops all of them, so that the repository is not left under two keys.
        let prepare = |target| rekey(&context, target, password.as_ref());
        let all: Vec<Rekeyed> =
            self.targets(&context, password.is_some())?.into_iter().map(prepare).collect::<Result<_>>()?;
        if all.is_empty() {
            return Err(Error::invalid("there is no file to rekey"));
        }
        for Rekeyed { target, old, new, changes } in all {
            target.replace(Some(&old), &new, &target.take_turn()?)?;
            say(Tone::Changed, format_args!("{}: rekeyed", target.name()));
            changes.iter().for_each(|change| say(Tone::Plain, format_args!("  {change}")));
        }
        Ok(())
    }

    fn new_password(&self, context: &Context) -> Result<Option<Password>> {
        let (ids, files) = (
            self.new_vault_id.iter().cloned().collect(),
            self.new_vault_password_file.iter().cloned().collect(),
        );
        let vault = context.vault(&VaultPasswords { ids, files, ask: false }, &Settings::default(), true)?;
        Ok(vault.passwords().first().cloned())
    }

    /// Each file once, however many names it has.
    fn targets(&self, context: &Context, of_vault: bool) -> Result<Vec<Target>> {
        let mut names = self.files.clone();
        if names.is_empty() {
            names.extend(Repository::around(context)?.secret_files(context)?);
        }
        let mut seen = std::collections::HashSet::new();
        let mut targets = Vec::new();
        for name in
            names.iter().filter(|name| seen.insert(name.canonicalize().unwrap_or_else(|_| name.into())))
        {
            let target = Target::new(context, name);
            let is_vault = Format::of_sealed(&target.path, &target.read_existing()?).is_none();
            if self.files.is_empty() && is_vault != of_vault {
                let why = if of_vault { "SOPS seals it" } else { "no new vault password was given" };
                say(Tone::Aside, format_args!("{}: left alone, since {why}", target.name()));
            } else {
                targets.push(target);
            }
        }
        Ok(targets)
    }
}

fn rekey(context: &Context, target: Target, new_password: Option<&Password>) -> Result<Rekeyed> {
    let old = target.read_existing()?;
    // Without a label of its own, the new password takes over that of the old.
    let password = |old: Password| {
        let hint = "give one with --new-vault-password-file, or --new-vault-id prompt";
        let new =
            new_password.ok_or_else(|| target.refusal("it needs a new vault password").with_hint(hint))?;
        Result::Ok(Password {
            id: new.id.clone().filter(|id| id != "default").or(old.id),
            bytes: new.bytes.clone(),
        })
    };
    let (new, changes) = match Sealed::open(context, &target, &old)? {
        Some(Sealed::Vault { clear, password: old }) => {
            (seal_vault(&target, &clear, &password(old)?)?.into(), Vec::new())
        }
        Some(Sealed::Inline { text, password: old }) => {
            (inline::rekey(context, &target, &text, &password(old)?)?.into(), Vec::new())
        }
        Some(Sealed::Sops(opened)) => {
            let new =
                opened.rekey(rule_for(context, &target)?.as_ref(), &target.path, context.loader.sops_keys());
            let (new, recipients) = new.map_err(|fault| target.fault(fault).context("cannot rekey"))?;
            (new, differences(&opened.recipients(), &recipients))
        }
        Some(Sealed::NewSops(_)) | None => return Err(target.refusal("it is not sealed")),
    };
    Ok(Rekeyed { target, old, new, changes })
}

fn differences(old: &[Recipient], new: &[Recipient]) -> Vec<String> {
    let added = new
        .iter()
        .filter(|recipient| !old.contains(recipient))
        .map(|recipient| format!("added {}", recipient.name));
    let removed = old
        .iter()
        .filter(|recipient| !new.contains(recipient))
        .map(|recipient| format!("removed {}", recipient.name));
    added.chain(removed).collect()
}

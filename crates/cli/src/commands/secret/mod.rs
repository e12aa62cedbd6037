//! `aplomb secret`: files that SOPS or Ansible Vault seals. No command here prints a value.

mod declared;
mod edit;
mod exec;
mod inline;
mod put;
mod rekey;
mod seal;
mod sealed;
mod status;
mod target;

use std::io;
use std::path::Path;
use std::sync::Arc;

use aplomb_project::project_file::SecretFile;
use aplomb_project::{Environment, Loader, ProjectFile, Settings, VaultPasswords};
use aplomb_secrets::Vault;
use aplomb_template::{Error, Result};
use aplomb_transport::Prompter;
use clap::{Args, Subcommand};

use crate::exit::Outcome;
use crate::flags::VaultFlags;
use crate::prompt::Terminal;
use crate::setup;
use crate::view::{self, Tone, console};

#[derive(Args)]
pub struct Secret {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Set one value from a pipe or a hidden prompt, and print only its length
    Put(put::Put),
    /// Change a sealed file in your editor
    Edit(edit::Edit),
    /// Seal a clear file in place, or bring sealed files up to date with their clear copies
    Seal(seal::Seal),
    /// Check that every secret file is sealed, opens, and agrees with its clear copy
    Status(status::Status),
    /// Seal files again under new keys
    Rekey(rekey::Rekey),
    /// Run a program with the values of sealed files in its environment
    Exec(exec::Exec),
}

impl Secret {
    pub fn execute(self) -> Outcome {
        Ok(match self.action {
            Action::Put(put) => put.execute().map(|()| 0),
            Action::Edit(edit) => edit.execute().map(|()| 0),
            Action::Seal(seal) => seal.execute().map(|()| 0),
            Action::Status(status) => status.execute(),
            Action::Rekey(rekey) => rekey.execute().map(|()| 0),
            Action::Exec(exec) => return exec.execute(),
        }?)
    }
}

/// The user's keys and passwords, and the project around the working folder.
struct Context {
    environment: Environment,
    settings: Settings,
    loader: Loader,
    project: Option<ProjectFile>,
    terminal: Option<Terminal>,
}

impl Context {
    /// A password for `new_file` cannot be checked against anything, so it is asked twice.
    fn load(flags: &VaultFlags, new_file: Option<&Path>) -> Result<Context> {
        let environment = setup::environment()?;
        let project = ProjectFile::find(&environment.cwd)?;
        let (settings, warnings) = ProjectFile::settings(project.as_ref(), &environment)?;
        console::choose_colors(&settings);
        warnings.iter().for_each(view::print_warning);
        let mut context =
            Context { environment, settings, loader: Loader::default(), project, terminal: Terminal::open() };
        let is_new = new_file.is_some_and(|file| {
            !aplomb_pytext::bounded::read(file).is_ok_and(|bytes| sealed::looks_sealed(file, &bytes))
        });
        // A SOPS file needs no vault password, so one that is only configured may be out of reach.
        let vault = context.vault(&flags.passwords(), &context.settings, is_new).or_else(|error| {
            if flags.are_given() {
                return Err(error);
            }
            view::print_warning(&error);
            Ok(Vault::default())
        })?;
        context.loader =
            Loader::new(vault, Arc::default()).with_sops_keys(&context.settings, &context.environment);
        view::hide_secrets_of(context.loader.masker());
        Ok(context)
    }

    fn vault(&self, passwords: &VaultPasswords, settings: &Settings, are_new: bool) -> Result<Vault> {
        let ask = |question: &str| match &self.terminal {
            Some(_) if are_new => self.ask_twice(&format!("New {}", question.to_lowercase())),
            terminal => setup::ask_secret(terminal.as_ref(), question),
        };
        let (vault, warnings) = passwords.load(settings, &self.environment, ask)?;
        warnings.iter().for_each(view::print_warning);
        Ok(vault)
    }

    fn ask_twice(&self, question: &str) -> io::Result<String> {
        let terminal = self.terminal.as_ref().ok_or_else(|| io::Error::other("there is no terminal"))?;
        let first = terminal.ask(question, false)?;
        if first == terminal.ask("Again: ", false)? {
            Ok(first)
        } else {
            Err(io::Error::other("the two answers differ"))
        }
    }

    /// The files that `aplomb.yml` names.
    fn listed(&self) -> &[SecretFile] {
        self.project.as_ref().map_or(&[], |project| &project.secrets.files)
    }
}

fn say(tone: Tone, line: impl std::fmt::Display) {
    console::print(console::page().line(tone, line).as_str());
}

fn cannot(action: &str, path: &Path) -> impl Fn(io::Error) -> Error + use<> {
    let doing = format!("cannot {action} {}", view::relative(path));
    move |error| Error::invalid(format!("{doing}: {error}"))
}

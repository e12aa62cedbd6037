//! `aplomb secret edit`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use aplomb_pytext::shell;
use aplomb_secrets::PrivateFolder;
use aplomb_template::{Error, Result};
use aplomb_transport::Prompter;
use clap::Args;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::sealed::{NewFileFlags, Sealed};
use super::target::Target;
use super::{Context, cannot, say};
use crate::flags::VaultFlags;
use crate::view::{self, Tone};

#[derive(Args)]
pub struct Edit {
    /// The sealed file. A new one follows .sops.yaml, or is a vault
    file: PathBuf,
    #[command(flatten)]
    new_file: NewFileFlags,
    #[command(flatten, next_help_heading = "Vault")]
    passwords: VaultFlags,
}

struct Session<'a> {
    context: &'a Context,
    target: &'a Target,
    old: Option<Vec<u8>>,
    sealed: Sealed,
    clear: Vec<u8>,
    draft: Target,
}

impl Edit {
    pub fn execute(self) -> Result<()> {
        let context = Context::load(&self.passwords, Some(&self.file))?;
        let target = Target::new(&context, &self.file);
        let old = target.read()?;
        let sealed = Sealed::open_or_start(&context, &target, old.as_deref(), &self.new_file)?;
        let clear = sealed.clear(&target)?;

        // From here on no signal ends this process before the clear text is dealt with.
        let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])
            .map_err(cannot("edit", &target.path))?;
        let folder = PrivateFolder::new(&context.environment.vars).map_err(|fault| target.fault(fault))?;
        if !folder.is_in_memory() {
            view::print_warning(&Error::invalid(
                "there is no tmpfs, so the clear text is on a disk while you edit",
            ));
        }
        let draft = Target::new(&context, &folder.path().join(target.path.file_name().unwrap_or_default()));
        let created = File::options().write(true).create_new(true).mode(0o600).open(&draft.path);
        created.and_then(|mut file| file.write_all(&clear)).map_err(cannot("write", &draft.path))?;

        let session = Session { context: &context, target: &target, old, sealed, clear, draft };
        session.run(&mut signals).map_err(|error| session.keep_draft(folder, error))
    }
}

impl Session<'_> {
    fn run(&self, signals: &mut Signals) -> Result<()> {
        loop {
            run_editor(self.context, &self.draft.path, signals)?;
            let edited = self.draft.read_existing()?;
            if edited == self.clear || self.sealed.agrees_with(&edited) {
                say(Tone::Plain, format_args!("{}: unchanged", self.target.name()));
                return Ok(());
            }
            match self.sealed.seal(self.context, self.target, &edited, &self.draft) {
                Ok(new) => return self.save(&new),
                Err(error) if self.wants_another_try(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn save(&self, new: &[u8]) -> Result<()> {
        let turn = self.target.take_turn()?;
        self.target.replace(self.old.as_deref(), new, &turn)?;
        say(Tone::Plain, format_args!("{}: sealed", self.target.name()));
        let _ = fs::remove_file(&self.draft.path);
        self.sealed.update_clear_copy(self.context, self.target, new, &turn)
    }

    fn wants_another_try(&self, error: &Error) -> bool {
        let Some(terminal) =
            self.context.terminal.as_ref().filter(|_| io::IsTerminal::is_terminal(&io::stdin()))
        else {
            return false;
        };
        view::print_warning(error);
        terminal.ask("Edit it again? [Y/n] ", true).is_ok_and(|answer| !answer.trim().starts_with(['n', 'N']))
    }

    /// The folder goes, unless it holds work that would be lost.
    fn keep_draft(&self, folder: PrivateFolder, error: Error) -> Error {
        let is_work = |draft: Vec<u8>| draft != self.clear && !draft.trim_ascii().is_empty();
        if !self.draft.read().is_ok_and(|draft| draft.is_some_and(is_work)) {
            return error;
        }
        let (until, kept) =
            (if folder.is_in_memory() { " until the next reboot" } else { "" }, folder.keep());
        let draft = self.draft.path.to_string_lossy();
        let command = shell::join(["aplomb", "secret", "seal", &self.target.name(), "--from", &draft]);
        let advice = format!(
            "your edit is kept in the clear{until}; mend it, run\n  {command}\nand then remove {}",
            kept.display()
        );
        let hint = error.hint().map_or_else(|| advice.clone(), |hint| format!("{hint}\n{advice}"));
        error.with_hint(hint)
    }
}

/// Ctrl-C belongs to the editor. A request to end is passed on to it.
fn run_editor(context: &Context, file: &Path, signals: &mut Signals) -> Result<()> {
    let named =
        ["SOPS_EDITOR", "VISUAL", "EDITOR"].into_iter().filter_map(|name| context.environment.vars.get(name));
    let line = named.map(String::as_str).find(|line| !line.trim().is_empty()).unwrap_or("vi");
    let failed = |error: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot run the editor `{line}`: {error}"))
            .with_hint("EDITOR names the editor")
    };
    let words = shell::split(line).map_err(|error| failed(&error))?;
    let (program, arguments) = words.split_first().ok_or_else(|| failed(&"it is empty"))?;
    let mut editor =
        Command::new(program).args(arguments).arg(file).spawn().map_err(|error| failed(&error))?;
    loop {
        match editor.try_wait().map_err(|error| failed(&error))? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => {
                return Err(Error::invalid(format!("the editor ended with {status}, so nothing was sealed")));
            }
            None if signals.wait().any(|signal| [SIGHUP, SIGTERM].contains(&signal)) => {
                let _ = kill_process(Pid::from_child(&editor), Signal::TERM);
            }
            None => {}
        }
    }
}

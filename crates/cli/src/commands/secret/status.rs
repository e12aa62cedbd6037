//! `aplomb secret status`.

use std::path::Path;

use aplomb_template::{Error, Result};
use clap::Args;
use serde_json::json;

use super::Context;
use super::declared::Repository;
use super::sealed::{Sealed, looks_sealed};
use super::target::Target;
use crate::exit;
use crate::flags::VaultFlags;
use crate::view::page::counted;
use crate::view::tally::DataFlags;
use crate::view::{self, Tone, console};

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    output: DataFlags,
    #[command(flatten, next_help_heading = "Vault")]
    passwords: VaultFlags,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Sealed,
    ClearCopyDiffers,
    CannotBeOpened,
    Missing,
    NotSealed,
    TrackedInClear,
}

impl State {
    fn words(self) -> &'static str {
        match self {
            State::Sealed => "sealed",
            State::ClearCopyDiffers => "clear copy differs",
            State::CannotBeOpened => "cannot be opened",
            State::Missing => "missing",
            State::NotSealed => "not sealed",
            State::TrackedInClear => "tracked in clear",
        }
    }
}

struct Row {
    file: String,
    state: State,
    detail: String,
}

impl Status {
    pub fn execute(self) -> Result<u8> {
        let context = Context::load(&self.passwords, None)?;
        let repository = Repository::around(&context)?;
        let row = |path: &Path| {
            let target = Target::new(&context, path);
            let (state, detail) = examine(&context, &repository, &target).unwrap_or_else(|error| {
                let after = |mark| error.message().split_once(&format!("{}{mark} ", target.name()));
                let cause = after(':').or_else(|| after(',')).map(|(_, cause)| cause);
                (State::CannotBeOpened, cause.unwrap_or(error.message()).to_owned())
            });
            Row { file: target.name(), state, detail }
        };
        let rows: Vec<Row> = repository.secret_files(&context)?.iter().map(|path| row(path)).collect();
        match self.output.is_json() {
            false => print_text(&rows),
            true => print_json(&rows),
        }
        if rows.is_empty() {
            let hint = "name them under `secrets` in aplomb.yml, or with a `path_regex` in .sops.yaml";
            view::print_error(
                &Error::invalid("no secret file was found, so nothing was checked").with_hint(hint),
            );
            return Ok(exit::UNKNOWN);
        }
        Ok(if rows.iter().all(|row| row.state == State::Sealed) { 0 } else { exit::DRIFT })
    }
}

/// The worst that holds, and what to say of it.
fn examine(context: &Context, repository: &Repository, target: &Target) -> Result<(State, String)> {
    let copy = target.clear_copy(context);
    if let Some(copy) = copy.as_ref().filter(|copy| repository.tracks(&copy.path)) {
        return Ok((State::TrackedInClear, format!("Git tracks its clear copy {}", copy.name())));
    }
    let Some(bytes) = target.read()? else { return Ok((State::Missing, String::new())) };
    let staged = repository.staged(&target.path)?;
    if repository.tracks(&target.path) && !looks_sealed(&target.path, staged.as_ref().unwrap_or(&bytes)) {
        let is_mended = looks_sealed(&target.path, &bytes);
        let detail = if is_mended {
            "it is sealed, but not yet in Git's index"
        } else {
            "seal it, and replace its secrets"
        };
        return Ok((State::TrackedInClear, detail.to_owned()));
    }
    let Some(sealed) = Sealed::open(context, target, &bytes)? else {
        return Ok((State::NotSealed, String::new()));
    };
    let Some(copy) = copy else { return Ok((State::Sealed, sealed.kind().to_owned())) };
    Ok(match copy.read()? {
        Some(clear) if !sealed.agrees_with(&clear) => (State::ClearCopyDiffers, copy.name()),
        Some(_) => (State::Sealed, format!("{}, agrees with {}", sealed.kind(), copy.name())),
        None => (State::Sealed, format!("{}, no clear copy at {}", sealed.kind(), copy.name())),
    })
}

fn print_text(rows: &[Row]) {
    let mut page = console::page();
    let width = rows.iter().map(|row| row.state.words().len()).max().unwrap_or(0);
    for Row { file, state, detail } in rows {
        page.put(
            if *state == State::Sealed { Tone::Good } else { Tone::Bad },
            format_args!("{:width$}  ", state.words()),
        );
        page.put(Tone::Plain, file);
        if !detail.is_empty() {
            page.put(Tone::Faint, format_args!("  ({detail})"));
        }
        page.end();
    }
    if !rows.is_empty() {
        let good = rows.iter().filter(|row| row.state == State::Sealed).count();
        page.line(Tone::Heading, format_args!("{good} of {} in order", counted(rows.len(), "secret file")));
    }
    console::print(page.as_str());
}

fn print_json(rows: &[Row]) {
    let file = |row: &Row| json!({"file": row.file, "state": row.state.words().replace(' ', "-"), "detail": row.detail});
    console::print(&format!(
        "{}\n",
        json!({"format": 1, "files": rows.iter().map(file).collect::<Vec<_>>()})
    ));
}

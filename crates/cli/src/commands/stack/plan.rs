//! `aplomb stack plan`.

use std::path::PathBuf;

use aplomb_stacks::change::{self, Prospect, SavedPlan};
use clap::Args;

use super::{CommonFlags, Selection, unless_interrupted};
use crate::approving::{Document, SubmitFlags, tell};
use crate::exit::{self, Outcome};
use crate::view;

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    selection: Selection,
    /// Save the plan, for `stack apply --plan`
    #[arg(short, long, alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Build templates even if they have not changed, and let Packer replace what they made
    #[arg(long)]
    rebuild: bool,
    #[command(flatten)]
    pub(super) common: CommonFlags,
    #[command(flatten)]
    submit: SubmitFlags,
}

impl Plan {
    pub fn run(&self) -> Outcome {
        self.submit.require_file(self.output.as_deref())?;
        let server = self.submit.server()?;
        let estate = self.common.load(self.selection.stack_jobs)?;
        let planned = change::plan(&estate, &self.selection.of(&estate)?, self.rebuild);
        unless_interrupted(&estate)?;
        let has_failed = planned.iter().any(|one| matches!(one.prospect, Prospect::Failed(_)));
        let saved = self.output.as_deref().filter(|_| !has_failed);
        saved
            .map(|file| {
                SavedPlan::save(&std::path::absolute(file).unwrap_or_default(), &planned, self.rebuild)
            })
            .transpose()?;
        view::stack::plan::print(self.common.format, &planned, saved);
        if let Some(document) = saved.map(Document::read).transpose()? {
            tell(format_args!("Digest: {}", document.digest));
            // The one JSON object has been printed.
            if let Some(Err(error)) =
                server.map(|client| self.submit.send(&client, &document, Some(estate.file().root())))
            {
                view::print_error(&error);
                return Ok(exit::ERROR);
            }
        }
        let has_lost_state = planned.iter().filter_map(|one| one.proposal()).any(|it| it.loss.is_some());
        Ok(match () {
            () if has_failed => exit::ERROR,
            () if has_lost_state => exit::UNKNOWN,
            () => 0,
        })
    }
}

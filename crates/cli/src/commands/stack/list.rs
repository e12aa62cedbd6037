//! `aplomb stack list`.

use clap::Args;

use super::{CommonFlags, Selection};
use crate::exit::Outcome;
use crate::view;

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pub(super) common: CommonFlags,
}

impl List {
    pub fn run(&self) -> Outcome {
        let estate = self.common.load(self.selection.stack_jobs)?;
        view::stack::lists::print_stacks(
            self.common.format,
            estate.file().root(),
            &self.selection.of(&estate)?,
        );
        Ok(0)
    }
}

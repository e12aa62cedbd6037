//! `aplomb stack restore`.

use aplomb_stacks::state::{Consent, Snapshot};
use aplomb_template::Result;
use clap::Args;

use super::{CommonFlags, the_one};
use crate::exit::Outcome;
use crate::view::stack::lists;

#[derive(Args)]
pub struct Restore {
    /// A stack, or an instance such as app/prod
    #[arg(value_name = "NAME")]
    stack: String,
    /// A snapshot's name or file [default: the latest]
    #[arg(value_name = "SNAPSHOT")]
    snapshot: Option<String>,
    /// List the snapshots, and restore none
    #[arg(long, conflicts_with = "snapshot")]
    list: bool,
    /// Consent to replacing a state with an earlier one
    #[arg(long)]
    allow_older: bool,
    /// Consent to replacing a state with one that is not its past
    #[arg(long)]
    allow_other_lineage: bool,
    #[command(flatten)]
    pub(super) common: CommonFlags,
}

impl Restore {
    pub fn run(&self) -> Outcome {
        let estate = self.common.load(None)?;
        let instance = the_one(&estate, &self.stack)?;
        if self.list {
            let files = instance.snapshot_files()?.into_iter();
            let snapshots =
                files.map(|file| Ok((Snapshot::read(&file)?, file))).collect::<Result<Vec<_>>>()?;
            lists::print_snapshots(self.common.format, instance, &snapshots);
            return Ok(0);
        }
        let file = self.snapshot.as_ref().map(|name| {
            Some(instance.snapshot_folder().join(name))
                .filter(|file| file.exists())
                .unwrap_or_else(|| name.into())
        });
        let consent = Consent { older: self.allow_older, other_lineage: self.allow_other_lineage };
        lists::print_restored(self.common.format, instance, &instance.restore(file.as_deref(), consent)?);
        Ok(0)
    }
}

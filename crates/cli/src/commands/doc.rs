//! `aplomb doc`.

use aplomb_engine::reference;
use aplomb_manual::Manual;
use aplomb_project::project_file;
use aplomb_template::{Error, Result};
use clap::{Args, CommandFactory, Subcommand};

use crate::exit::Outcome;
use crate::view::console;
use crate::{Cli, workers};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Doc {
    /// A module's name, "modules" for all of them, or "settings"
    #[arg(default_value = "modules")]
    page: String,
    #[command(subcommand)]
    other: Option<Other>,
}

#[derive(Subcommand)]
enum Other {
    /// Print the JSON Schema of aplomb.yml
    Schema,
    /// List the architectures of hosts for which this program holds a worker
    Workers,
    #[command(flatten)]
    Manual(Manual),
}

impl Doc {
    pub fn execute(self) -> Outcome {
        console::print(&match (self.other, self.page.as_str()) {
            (Some(other), _) => other.text()?,
            (None, "modules") => reference::all_modules(),
            (None, "settings") => aplomb_project::settings::reference(),
            (None, module) => reference::one_module(module)?,
        });
        Ok(0)
    }
}

impl Other {
    fn text(self) -> Result<String> {
        match self {
            Other::Schema => project_file::json_schema(),
            Other::Workers => Ok(workers::architectures().flat_map(|name| [name, "\n"]).collect()),
            Other::Manual(manual) => {
                manual.make(Cli::command()).map_err(|error| Error::invalid(error.to_string()))
            }
        }
    }
}

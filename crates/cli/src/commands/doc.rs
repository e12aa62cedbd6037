//! `aplomb doc`.

use aplomb_engine::reference;
use clap::Args;

use crate::exit::Outcome;
use crate::view::console;

#[derive(Args)]
pub struct Doc {
    /// A module's name, "modules" for all of them, or "settings"
    #[arg(default_value = "modules")]
    page: String,
}

impl Doc {
    pub fn execute(self) -> Outcome {
        console::print(&match self.page.as_str() {
            "modules" => reference::all_modules(),
            "settings" => aplomb_project::settings::reference(),
            module => reference::one_module(module)?,
        });
        Ok(0)
    }
}

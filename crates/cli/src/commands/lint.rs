//! `aplomb lint`.

use aplomb_lint::{Report, Request};
use aplomb_project::ProjectFile;
use aplomb_template::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::exit::{self, Outcome};
use crate::setup::environment;
use crate::view;
use crate::view::lint::LintFlags;

#[derive(Args)]
pub struct Lint {
    /// Playbooks whose tasks to check [default: those of aplomb.yml, or all that are found]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Inventory file, folder or list [default: that of aplomb.yml or ansible.cfg, or all that are found]
    #[arg(short, long, alias = "inventory-file", value_name = "SOURCE", value_parser = NonEmptyStringValueParser::new())]
    inventory: Vec<String>,
    #[command(flatten)]
    output: LintFlags,
}

impl Lint {
    pub fn execute(self) -> Outcome {
        let report = self.report().inspect_err(|error| self.output.print_failure(error))?;
        self.output.print(&report);
        Ok(if report.is_clean() { 0 } else { exit::FINDINGS })
    }

    fn report(&self) -> Result<Report> {
        let environment = environment()?;
        let file = ProjectFile::find(&environment.cwd)?;
        // A fault in the settings is a finding.
        if let Ok((settings, _)) = ProjectFile::settings(file.as_ref(), &environment) {
            view::console::choose_colors(&settings);
        }
        aplomb_lint::lint(&Request {
            environment,
            file,
            playbooks: self.playbooks.clone(),
            inventory: self.inventory.clone(),
        })
    }
}

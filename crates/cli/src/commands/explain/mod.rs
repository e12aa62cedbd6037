//! `aplomb explain`.

mod resource;
mod variable;

use aplomb_project::playbook::check_variable_name;
use aplomb_template::Error;
use clap::Args;

use crate::errand::{self, ErrandFlags};
use crate::exit::Outcome;
use crate::view::tally::DataFlags;

#[derive(Args)]
pub struct Explain {
    /// A host, or a pattern
    host: String,
    /// A resource, such as /etc/motd or unit:cron, or the name of a variable
    #[arg(value_name = "RESOURCE-or-VARIABLE")]
    subject: String,
    /// Playbooks to look in [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
}

impl Explain {
    pub fn execute(self) -> Outcome {
        let load = || self.flags.load(&self.playbooks)?.on(&self.host);
        match errand::resource(&self.subject) {
            Ok(resource) => resource::explain(load()?, &resource, self.output),
            Err(_) if check_variable_name(&self.subject.as_str().into()).is_ok() => {
                variable::explain(load()?, &self.subject, self.output)
            }
            Err(_) => Err(Error::invalid(format!(
                "`{}` is neither a resource nor the name of a variable",
                self.subject
            ))
            .with_hint(
                "write an absolute path, KIND:NAME such as unit:cron, or a variable's name without any key",
            )
            .into()),
        }
    }
}

//! `aplomb guard`.

use std::rc::Rc;

use aplomb_fleet::{Assessment, Extent, guards};
use aplomb_project::{Guard, ProjectFile};
use aplomb_template::{Error, Text};
use clap::Args;

use crate::errand::{ErrandFlags, plays_to_reach};
use crate::exit::{self, Outcome};
use crate::reporting::Reporter;
use crate::view;
use crate::view::verdict::GuardFlags;

#[derive(Args)]
pub struct Check {
    /// Guards of aplomb.yml [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// A playbook whose plays say how to reach the hosts [default: those of aplomb.yml, or site.yml]
    #[arg(long = "playbook", value_name = "FILE")]
    playbooks: Vec<String>,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: GuardFlags,
}

impl Check {
    pub fn execute(self) -> Outcome {
        self.run().map_err(|stop| {
            self.output.print_failure(&stop.error);
            stop.without_verdict()
        })
    }

    fn run(&self) -> Outcome {
        let mut errand = self.flags.load(&self.playbooks)?;
        super::recover::complete_guards(&errand.project, &mut errand.repository);
        let reporter = Reporter::new(&errand.project, "guard");
        let assessment = errand.drive(None, Rc::new(view::WarningsOnly), async |run, repository| {
            let names: Vec<Text> = self.names.iter().map(|name| name.as_str().into()).collect();
            let chosen = choose(&repository.guards, &names)?;
            run.learn_plays(&plays_to_reach(run, repository, None)?)?;
            let mut assessment = Assessment::default();
            assessment.add_guards(&chosen, guards::check(run, &chosen, None).await?);
            Ok(assessment)
        })?;
        if assessment.guards.is_empty() {
            return Err(left_out(&assessment).into());
        }
        self.output.print(&assessment);
        reporter.inspect(|reporter| reporter.compared(&assessment, Extent::SomeTasks));
        Ok(exit::of_verdict(assessment.verdict()))
    }
}

/// All of them, if none is named.
pub fn choose<'g>(all: &'g [Guard], names: &[Text]) -> Result<Vec<&'g Guard>, Error> {
    match (all, names) {
        ([], _) => Err(Error::invalid("this project has no guards")
            .with_hint(format!("list them under `guards` in {}", ProjectFile::NAME))),
        (_, []) => Ok(all.iter().collect()),
        (_, names) => Guard::named(all, names),
    }
}

/// For a run in which no guard had a host.
pub fn left_out(assessment: &Assessment) -> Error {
    Error::invalid(format!("--limit leaves out the hosts of `{}`", assessment.guards_left_out.join("`, `")))
}

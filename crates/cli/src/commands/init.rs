//! `aplomb init`.

use std::io::Write;

use aplomb_fleet::starter::{Choice, Starter};
use aplomb_project::{Environment, ProjectFile, Settings};
use aplomb_template::{Error, Result};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::exit::Outcome;
use crate::setup::environment;
use crate::view::page::counted;
use crate::view::{self, Page, Tone, tally};

#[derive(Args)]
pub struct Init {
    /// The project's playbooks [default: the one that is found]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Its inventory [default: the one that is found]
    #[arg(short, long, value_name = "SOURCE")]
    inventory: Vec<String>,
    /// The owner that hosts record [default: the name of the Git remote, or of the folder]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
}

impl Init {
    pub fn execute(self) -> Outcome {
        let environment = environment()?;
        let path = environment.cwd.join(ProjectFile::NAME);
        let exists = |path| {
            Error::invalid(format!("{} exists already", view::relative(path)))
                .with_hint("edit it; it is never replaced")
        };
        if path.symlink_metadata().is_ok() {
            return Err(exists(&path).into());
        }
        if let Some(above) = ProjectFile::find(&environment.cwd)? {
            return Err(exists(&above.path).into());
        }
        let starter = self.starter(&environment)?;
        let written =
            std::fs::File::create_new(&path).and_then(|mut file| file.write_all(starter.text().as_bytes()));
        written.map_err(|error| Error::invalid(format!("cannot write {}: {error}", ProjectFile::NAME)))?;
        ProjectFile::find(&environment.cwd)?;
        tally::print(|page| report(page, &starter));
        Ok(0)
    }

    fn starter(self, environment: &Environment) -> Result<Starter> {
        let mut starter = Starter::detect(&environment.cwd);
        // A variable of this shell says nothing about the repository.
        let mut lasting = environment.clone();
        lasting.vars.remove("ANSIBLE_INVENTORY");
        let (settings, _) = Settings::load(&lasting)?;
        let is_own = |source: &String| std::path::Path::new(source).starts_with(&environment.cwd);
        if settings.inventory.iter().any(is_own) {
            starter.inventory = Choice::Configured;
        }
        for (choice, given) in
            [(&mut starter.playbook, self.playbooks), (&mut starter.inventory, self.inventory)]
        {
            if let Some(missing) =
                given.iter().find(|name| !name.contains(',') && !environment.cwd.join(name).exists())
            {
                return Err(Error::invalid(format!("{missing} could not be found")));
            }
            if !given.is_empty() {
                *choice = Choice::Made(
                    given.iter().map(|name| view::relative(name.as_ref()).into_owned()).collect(),
                );
            }
        }
        match self.name {
            Some(name) if name.trim().is_empty() => Err(Error::invalid("--name is blank")),
            name => Ok(Starter { name: name.unwrap_or(starter.name), ..starter }),
        }
    }
}

fn report(page: &mut Page, starter: &Starter) {
    page.line(Tone::Good, format_args!("Wrote {} for the project `{}`.", ProjectFile::NAME, starter.name));
    for (key, choice) in [("playbook", &starter.playbook), ("inventory", &starter.inventory)] {
        let (tone, text) = match choice {
            Choice::Made(names) => (Tone::Plain, names.join(", ")),
            Choice::Configured => (Tone::Plain, "as ansible.cfg says".to_owned()),
            Choice::Open(names) if names.is_empty() => {
                (Tone::Warning, "none was found; set it in the file".to_owned())
            }
            Choice::Open(names) => {
                (Tone::Warning, format!("it could be {}; choose in the file", names.join(" or ")))
            }
        };
        page.indent(2).line(tone, format_args!("{key}: {text}"));
    }
    if !starter.commands.is_empty() {
        let commands = counted(starter.commands.len(), "command");
        page.indent(2).line(
            Tone::Plain,
            format_args!("{commands} cannot be compared; the comments in the file offer a line for each"),
        );
    }
    page.line(Tone::Plain, "Next, `aplomb drift` says whether the machines agree, and changes nothing.");
}

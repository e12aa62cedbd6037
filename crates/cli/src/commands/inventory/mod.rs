//! `aplomb inventory`.

mod forms;
mod variables;

use aplomb_project::{HostId, Inventory};
use aplomb_template::yaml::{self, DumpOptions};
use aplomb_template::{Error, Result, Value, json};
use clap::{ArgGroup, Args};

use self::forms::Forms;
use self::variables::Variables;
use crate::exit::{Outcome, Stop};
use crate::flags::{PlaybookDirFlag, ProjectFlags};
use crate::setup::Project;
use crate::view::page::escaped_lines;
use crate::view::{self, console};

#[derive(Args)]
#[command(group = ArgGroup::new("action").required(true))]
pub struct Show {
    /// Where --graph starts [default: all]
    #[arg(conflicts_with_all = ["list", "host"])]
    group: Option<String>,
    /// Every group and host, as an inventory script gives them
    #[arg(long, group = "action")]
    list: bool,
    /// The variables of one host
    #[arg(long, group = "action")]
    host: Option<String>,
    /// The groups and their hosts, as a tree
    #[arg(long, group = "action")]
    graph: bool,
    /// Add the variables to --graph
    #[arg(long)]
    vars: bool,
    /// YAML instead of JSON
    #[arg(short, long)]
    yaml: bool,
    #[arg(long, hide = true)]
    toml: bool,
    /// Leave the variables of groups with the groups
    #[arg(long)]
    export: bool,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<String>,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    folder: PlaybookDirFlag,
}

impl Show {
    pub fn execute(self) -> Outcome {
        if self.toml {
            return Err(Stop::of_flags(
                Error::invalid("--toml is not supported").with_hint("use --yaml, or JSON"),
            ));
        }
        let mut project =
            Project::load(&self.project, |settings, environment| self.folder.adjust(settings, environment))?;
        let here = Some(&project.environment.cwd).filter(|_| !self.export);
        if let Some(folder) = project.settings.playbook_dir.as_ref().or(here) {
            project.inventory.set_playbook_dir(folder, &project.loader)?;
        }
        let variables = Variables::new(&project, self.export);
        let text = self.text(&project, &variables);
        project.loader.take_warnings().iter().for_each(view::print_warning);
        let text = text? + "\n";
        if variables.any_masked() {
            let warning = Error::invalid("the values of vault-encrypted files are masked");
            view::print_warning(&warning.with_hint("this output cannot stand in for the inventory"));
        }
        match &self.output {
            Some(name) => std::fs::write(project.environment.absolute(name), text)
                .map_err(|error| Error::invalid(format!("cannot write {name}: {error}")))?,
            None => console::print(&text),
        }
        Ok(0)
    }

    fn text(&self, project: &Project, variables: &Variables) -> std::result::Result<String, Stop> {
        let inventory = &project.inventory;
        if let Some(pattern) = &self.host {
            return Ok(self.written(&variables.of_host(only_host(inventory, pattern)?)?.into())?);
        }
        let limit = self.project.limit.as_ref().filter(|_| self.list);
        let limit = limit.map(|limit| inventory.limit(limit, &project.environment)).transpose()?;
        let forms = Forms { inventory, variables, limit: limit.map(FromIterator::from_iter) };
        if self.list {
            return Ok(self.written(&if self.yaml { forms.nested()? } else { forms.flat()? }.into())?);
        }
        let name = self.group.as_deref().unwrap_or("all");
        let group = inventory.find_group(name).ok_or_else(|| {
            let known = inventory.group_ids().map(|group| inventory.group_name(group));
            Stop::of_flags(
                Error::invalid(format!("--graph: `{name}` is not a group")).suggesting(name, known),
            )
        })?;
        Ok(forms.graph(group, self.vars)?)
    }

    fn written(&self, value: &Value) -> Result<String> {
        let text = match self.yaml {
            true => yaml::dump(value, &DumpOptions { flow: Some(false), ..DumpOptions::default() })?,
            false => json::dump(value, &json::Options { ensure_ascii: false, ..json::Options::pretty(4) })?,
        };
        Ok(escaped_lines(&text))
    }
}

fn only_host(inventory: &Inventory, pattern: &str) -> std::result::Result<HostId, Stop> {
    match inventory.select(pattern)?.hosts[..] {
        [host] => Ok(host),
        ref hosts => {
            let error =
                Error::invalid(format!("--host takes one host, and `{pattern}` names {}", hosts.len()));
            Err(Stop::of_flags(error.suggesting(pattern, inventory.names())))
        }
    }
}

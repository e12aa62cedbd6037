//! `aplomb run`.

use aplomb_engine::Run;
use aplomb_engine::ledger::Purpose;
use aplomb_project::Settings;
use aplomb_project::playbook::short_name;
use aplomb_template::{Dict, Error, Text, Value, dict, yaml};
use clap::Args;

use super::listing;
use crate::approving::GlassFlag;
use crate::exit::{Outcome, Stop};
use crate::flags::{ConnectionFlags, DryRunFlags, PlaybookDirFlag, ProjectFlags};
use crate::repository::Repository;
use crate::setup::Project;
use crate::view::{self, OutputFlags, Page, console};

#[derive(Args)]
pub struct AdHoc {
    /// The hosts to run on
    pattern: String,
    /// The module [default: command]
    #[arg(short, long, value_name = "MODULE")]
    module_name: Option<String>,
    /// Its arguments, as key=value or JSON
    #[arg(short, long, allow_hyphen_values = true)]
    args: Option<String>,
    /// End the task after this long
    #[arg(long, value_name = "SECONDS")]
    task_timeout: Option<u32>,
    /// Run as `async`, for at most this long
    #[arg(short = 'B', long, value_name = "SECONDS")]
    background: Option<u32>,
    /// How often to ask whether --background has ended; 0 does not wait
    #[arg(short = 'P', long, value_name = "SECONDS")]
    poll: Option<u32>,
    /// List the hosts and run nothing
    #[arg(long)]
    list_hosts: bool,
    /// One line for each host
    #[arg(short, long, help_heading = "Output")]
    one_line: bool,
    #[arg(short, long, hide = true)]
    tree: Option<String>,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    folder: PlaybookDirFlag,
    #[command(flatten)]
    dry_run: DryRunFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    glass: GlassFlag,
}

impl AdHoc {
    pub fn execute(self) -> Outcome {
        self.output.around(|| self.run())
    }

    fn run(&self) -> Outcome {
        if self.tree.is_some() {
            let error = Error::invalid("--tree is not supported");
            return Err(Stop::of_flags(error.with_hint("--format json gives every host's result")));
        }
        let project = Project::load(&self.project, |settings, environment| {
            self.connection.adjust(settings, environment);
            self.folder.adjust(settings, environment);
            settings.task_timeout = self.task_timeout.unwrap_or(settings.task_timeout);
        })?;
        let folder = project.settings.playbook_dir.as_ref().unwrap_or(&project.environment.cwd).clone();
        let tasks = if self.list_hosts { Vec::new() } else { vec![self.task(&project.settings)?.into()] };
        let play = dict! { "hosts" => self.pattern.as_str(), "gather_facts" => false, "tasks" => tasks };
        let read = |run: &Run| {
            let playbooks = vec![vec![run.read_play(&play, &folder)?]];
            run.check_support(&playbooks)?;
            Ok(playbooks)
        };
        if self.list_hosts {
            self.output.refuse_json()?;
            let mut page = Page::default();
            listing::write_hosts(&mut page, 2, &project.outline(&folder, read)?[0][0].hosts);
            console::print(page.as_str());
            return Ok(0);
        }
        let mut options = project.options(&self.dry_run)?;
        if self.glass.is_broken() {
            let repository = Repository::with_any_playbooks(&project, &[])?;
            let ledger = repository.ledger(&project, "run", Purpose::Apply, !self.dry_run.check)?;
            options.passes = self.glass.passes(&ledger, None);
        }
        let view = view::for_one_module(self.output, self.one_line, &mut options);
        project.run(options, &folder, view, read, |_| ())
    }

    fn task(&self, settings: &Settings) -> Result<Dict, Stop> {
        let module = self.module_name.as_ref().unwrap_or(&settings.module_name).as_str();
        let args = self.args.as_ref().or(settings.module_args.as_ref()).map_or("", String::as_str);
        if args.trim().is_empty() && view::COMMANDS.contains(&short_name(module)) {
            let is_playbook = self.pattern.ends_with(".yml") || self.pattern.ends_with(".yaml");
            let hint = if is_playbook {
                "`aplomb apply` runs playbooks"
            } else {
                "give one with -a, or name a module with -m"
            };
            return Err(Stop::of_flags(
                Error::invalid(format!("`{module}` has no command to run")).with_hint(hint),
            ));
        }
        let mapping = args.starts_with('{').then(|| yaml::load(args, None, true).ok()).flatten();
        let mapping = mapping.map(|document| document.value).filter(|value| value.as_dict().is_some());
        let mut task = dict! { module => mapping.unwrap_or_else(|| Text::trusted(args, None).into()) };
        if let Some(seconds) = self.background {
            task.insert("async".into(), seconds.into());
            task.extend(self.poll.map(|seconds| ("poll".into(), Value::from(seconds))));
        }
        Ok(task)
    }
}

//! `aplomb run`.

use aplomb_template::{Text, Value, dict, yaml};
use clap::Args;

use crate::exit::Outcome;
use crate::flags::{ConnectionFlags, DryRunFlags, ProjectFlags};
use crate::setup::Project;
use crate::view::{self, OutputFlags};

#[derive(Args)]
#[command(args_override_self = true)]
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
    /// Where roles, files and group_vars are looked for
    #[arg(long, value_name = "FOLDER")]
    playbook_dir: Option<String>,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    dry_run: DryRunFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl AdHoc {
    pub fn execute(self) -> Outcome {
        let project = Project::load(&self.project, |settings, environment| {
            self.connection.adjust(settings, environment);
            settings.task_timeout = self.task_timeout.unwrap_or(settings.task_timeout);
        })?;
        let (settings, environment) = (&project.settings, &project.environment);
        let folder =
            self.playbook_dir.map(|folder| environment.absolute(&folder)).or(settings.playbook_dir.clone());
        let folder = folder.unwrap_or_else(|| environment.cwd.clone());
        let args = self.args.or(settings.module_args.clone()).unwrap_or_default();
        let mapping = args.starts_with('{').then(|| yaml::load(&args, None, true).ok()).flatten();
        let mapping = mapping.map(|document| document.value).filter(|value| value.as_dict().is_some());
        let module = self.module_name.unwrap_or_else(|| settings.module_name.clone());
        let task = dict! { module => mapping.unwrap_or_else(|| Text::trusted(args, None).into()) };
        let play =
            dict! { "hosts" => self.pattern, "gather_facts" => false, "tasks" => Value::from_iter([task]) };

        let mut options = project.options(&self.dry_run)?;
        options.full_results = true;
        let view = view::for_one_module(&self.output, &mut options);
        project.run(options, &folder, view, |run| {
            let playbooks = vec![vec![run.read_play(&play, &folder)?]];
            run.check_support(&playbooks)?;
            Ok(playbooks)
        })
    }
}

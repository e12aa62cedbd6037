//! What a play would do, found without running it.

use aplomb_project::playbook::{Node, Play, Task, each_task};
use aplomb_template::{Error, Result, Text, Value, dict};

use crate::actions;
use crate::preflight::{check_selection, each_static_task, tags_of};
use crate::run::Run;
use crate::stage::Stage;
use crate::variables::Vars;

pub struct Outline {
    pub name: String,
    pub patterns: Vec<String>,
    pub tags: Vec<String>,
    pub hosts: Vec<Text>,
    /// Those that the tags select. As in Ansible, a block's `rescue` and `always` are left out.
    pub tasks: Vec<TaskOutline>,
}

pub struct TaskOutline {
    pub name: String,
    pub tags: Vec<String>,
}

impl Run {
    /// One for each play of each playbook. Nothing is asked of the user or of a host.
    pub async fn outline(&self, playbooks: Vec<Vec<Play>>) -> Result<Vec<Vec<Outline>>> {
        let outlines = async {
            check_selection(self, &playbooks)?;
            let mut outlines = Vec::new();
            for plays in playbooks {
                let mut playbook = Vec::new();
                for play in plays {
                    let origin = play.origin.clone();
                    playbook.push(outline(self, play).await.map_err(|error| error.at(&origin))?);
                }
                outlines.push(playbook);
            }
            Ok(outlines)
        };
        let outlines = outlines.await;
        self.pass_on_warnings();
        outlines.map_err(|error| self.masked(&error))
    }

    /// Refuses an unknown module whatever the hosts are. One behind a condition may be for other systems.
    pub fn check_modules(&self, playbooks: &[Vec<Play>]) -> Result<()> {
        let mut faults: Vec<(Error, bool)> = Vec::new();
        let mut check = |task: &Task| {
            let fault = Some(&task.action.name)
                .filter(|name| !name.is_template())
                .and_then(|name| actions::bridged::choose(self, &task.context, name).err());
            faults.extend(fault.map(|fault| (self.masked(&fault), task.context.when.is_empty())));
        };
        for play in playbooks.iter().flatten() {
            each_static_task(play, &mut |task, _| check(task));
            each_task(&play.found.handlers, &mut |task, _| check(task));
        }
        for (fault, is_certain) in faults {
            if is_certain {
                return Err(fault);
            }
            self.warn(fault);
        }
        Ok(())
    }
}

async fn outline(run: &Run, mut play: Play) -> Result<Outline> {
    for prompt in std::mem::take(&mut play.prompts) {
        let default = prompt.options.get("default").cloned().unwrap_or_else(|| "".into());
        play.vars.push(dict! { prompt.name => default }.into());
    }
    let stage = Stage::new(run, play).await?;
    let mut tasks = Vec::new();
    stage.play.sections.iter().try_for_each(|section| add_tasks(run, &stage, section, &mut tasks))?;
    let context = &stage.play.context;
    let patterns = stage.keyword(run, "hosts")?.unwrap_or_default();
    Ok(Outline {
        name: stage.name.clone(),
        patterns: patterns.as_items().iter().map(Value::to_string).collect(),
        tags: tags_of(context, || Vars::of_play(run, &stage, context))?,
        hosts: stage.hosts.iter().map(|host| run.name(*host)).collect(),
        tasks,
    })
}

fn add_tasks(run: &Run, stage: &Stage, nodes: &[Node], tasks: &mut Vec<TaskOutline>) -> Result<()> {
    for node in nodes {
        match node {
            Node::Task(task) => {
                let vars = || Vars::of_play(run, stage, &task.context);
                let name = match (&task.name, &task.context.role) {
                    (Some(name), Some(role)) => format!("{} : {name}", role.name),
                    (name, _) => name.as_ref().unwrap_or(&task.action.name).to_string(),
                };
                if run.selected.has_tags(run, task, vars)? {
                    tasks.push(TaskOutline { name, tags: tags_of(&task.context, vars)? });
                }
            }
            Node::Block(block) => add_tasks(run, stage, &block.body, tasks)?,
            Node::Role(_, body) => add_tasks(run, stage, body, tasks)?,
            Node::Flush => {}
        }
    }
    Ok(())
}

//! Whether a run may become root on a machine, which decides whose ledger it keeps.

use std::path::Path;

use aplomb_project::playbook::{Keyword, Play, RoleCall, Task, each_task, words};
use aplomb_template::Value;

use crate::preflight::each_static_task;
use crate::run::Run;
use crate::stage::Stage;

impl Run {
    pub(crate) fn may_become(&self) -> bool {
        *self
            .may_become
            .get_or_init(|| self.playbooks.borrow().iter().flatten().any(|play| self.play_may_become(play)))
    }

    pub(crate) fn stage_may_become(&self, stage: &Stage) -> bool {
        *stage.may_become.get_or_init(|| self.play_may_become(&stage.play))
    }

    /// Errs towards yes for a dynamic include, whose tasks are not known yet.
    fn play_may_become(&self, play: &Play) -> bool {
        let mut found = false;
        each_static_task(play, &mut |task, _| found = found || self.task_may_become(task, true));
        each_task(&play.found.handlers, &mut |task, _| found = found || self.task_may_become(task, true));
        found
    }

    fn task_may_become(&self, task: &Task, follow_roles: bool) -> bool {
        let (context, args) = (&task.context, &task.action.args);
        let is_set = |value: &Value| aplomb_project::boolean(value).unwrap_or(true);
        let is_delegated = context.values(Keyword::DelegateTo).next().is_some();
        if context.values(Keyword::Become).next().is_some_and(is_set) && !is_delegated {
            return true;
        }
        let applied = args.get("apply").and_then(Value::as_dict).and_then(|apply| apply.get("become"));
        match task.action.module() {
            _ if !task.is_include() => false,
            _ if applied.is_some_and(is_set) => true,
            "include_tasks" => {
                let name =
                    words::free_form(args).or(args.get("file")).map(Value::to_string).unwrap_or_default();
                match (&context.role, context.find_tasks(&name)) {
                    (Some(role), _) => mentions_become(&role.path.join("tasks")),
                    (None, found) => found.is_ok_and(|path| mentions_become(&path)),
                }
            }
            _ if follow_roles => {
                let read = RoleCall::from_args(args, true)
                    .and_then(|call| self.read(|reader| reader.role(&call, &task.outer)));
                let mut found = false;
                each_task(&read.unwrap_or_default(), &mut |task, _| {
                    found = found || self.task_may_become(task, false)
                });
                found
            }
            _ => false,
        }
    }
}

fn mentions_become(path: &Path) -> bool {
    match path.read_dir() {
        Ok(entries) => {
            entries.flatten().any(|entry| !entry.path().is_symlink() && mentions_become(&entry.path()))
        }
        Err(_) => std::fs::read_to_string(path).is_ok_and(|text| {
            let values =
                text.split("become:").skip(1).filter_map(|after| after.split([',', '}', '\n', '#']).next());
            values.into_iter().any(|value| aplomb_pytext::truth_of(value) != Some(false))
        }),
    }
}

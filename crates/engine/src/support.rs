//! What a run would make of a task, as far as the task alone tells.

use aplomb_project::playbook::{Keyword, Task};
use aplomb_project::{Loader, boolean};
use aplomb_template::{Error, Value};

use crate::actions::bridged::{choose_with, has_parameters};
use crate::actions::{Action, can_be_probe, canonical, check_parameters, lacks_value};
pub use crate::actions::{is_command, is_guarded};
pub use crate::lookups::is_native_lookup;
pub use crate::sources::candidates;

/// What carries out a task.
#[derive(Clone, Debug)]
pub enum Runner {
    Native,
    Bridge,
    /// The module or a parameter is not native, and ansible-core lacks it too, or is itself missing.
    Missing(Error),
}

/// For a module that is not native, this asks the installed ansible-core.
pub fn runner(loader: &Loader, task: &Task) -> Runner {
    let args = &task.action.args;
    match choose_with(loader, &task.context, &task.action.name) {
        Ok(Some(Action::Module(entry, known))) => match check_parameters(entry.name, args, known) {
            Err(unknown) => has_parameters(loader, &task.action.name, args, known, unknown)
                .map_or_else(Runner::Missing, |()| Runner::Bridge),
            Ok(()) if lacks_value(entry.name, args) => Runner::Bridge,
            Ok(()) => Runner::Native,
        },
        Ok(Some(_)) => Runner::Native,
        Ok(None) => Runner::Bridge,
        Err(error) => Runner::Missing(error),
    }
}

/// Whether `drift` has nothing to compare for a native task. `is_listed` in `drift.probes`, it may be run instead.
pub fn lacks_state(task: &Task, is_listed: bool) -> bool {
    let (module, args) = (canonical(&task.action.name), &task.action.args);
    let is_off = |value: &Value| boolean(value).is_ok_and(|on| !on);
    let is_probe = is_listed || task.context.values(Keyword::CheckMode).next().is_some_and(is_off);
    let is_compared = is_guarded(args) || is_probe && can_be_probe(module, args);
    (is_command(module) || module == "uri") && !is_compared
}

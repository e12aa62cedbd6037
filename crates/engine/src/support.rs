//! What a run would make of a task, as far as the task alone tells.

use aplomb_project::playbook::{Keyword, Task};
use aplomb_project::{Loader, boolean};
use aplomb_template::{Dict, Error, Value};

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
    /// The module is not native, and ansible-core lacks it too, or is itself missing.
    Missing(Error),
    /// The module is native, and neither it nor Ansible's has one of the parameters.
    Refused(Error),
}

/// For what is not native, this asks the installed ansible-core.
pub fn runner(loader: &Loader, task: &Task) -> Runner {
    let (name, mut args) = (&task.action.name, Dict::clone(&task.action.args));
    let (entry, known) = match choose_with(loader, &task.context, name) {
        Ok(Some(Action::Module(entry, known))) => (entry, known),
        Ok(Some(Action::Local(..))) => return Runner::Native,
        Ok(None) => return Runner::Bridge,
        Err(error) => return Runner::Missing(error),
    };
    args.retain(|_, value| !value.as_text().is_some_and(|text| text.is_template() && text.contains("omit")));
    match check_parameters(entry.name, &args, known) {
        Ok(()) if lacks_value(entry.name, &args) => Runner::Bridge,
        Ok(()) => Runner::Native,
        Err(_) if loader.bridge().start().is_err() => Runner::Bridge,
        Err(unknown) => has_parameters(loader, name, &args, known, unknown)
            .map_or_else(Runner::Refused, |()| Runner::Bridge),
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

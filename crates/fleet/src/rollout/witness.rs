//! What a rollout keeps of the events of one of its runs.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use aplomb_engine::{Event, Observer, Run, Status};
use aplomb_template::Result;

use super::{Alarm, Progress, Spectator};

pub struct Witness {
    spectator: Rc<dyn Spectator>,
    /// With those that a `rescue` went on to catch.
    failures: RefCell<Vec<Alarm>>,
    /// By host: tasks that are no handlers and said that they changed something.
    changed: RefCell<HashSet<(String, String)>>,
    /// By host: the handlers that ran.
    handled: RefCell<HashSet<(String, String)>>,
}

impl Observer for Witness {
    fn notify(&self, event: Event) {
        if let Event::Result(report) = &event {
            if matches!(report.status, Status::Failed | Status::Unreachable) && !report.ignored {
                let alarm = Alarm::new(&report.task.name, Some(&report.host), report.complaint());
                self.failures.borrow_mut().push(alarm);
            } else if report.changed || report.task.is_handler {
                let list = if report.task.is_handler { &self.handled } else { &self.changed };
                list.borrow_mut().insert((report.host.to_string(), report.task.name.clone()));
            }
        }
        self.spectator.see(Progress::Run(&event));
    }
}

impl Witness {
    pub fn new(spectator: Rc<dyn Spectator>) -> Witness {
        Witness {
            spectator,
            failures: RefCell::default(),
            changed: RefCell::default(),
            handled: RefCell::default(),
        }
    }

    /// Fails unless every host got to the end of the run, which goes by `name`.
    pub fn judge(&self, name: &str, run: &Run, result: Result<()>) -> std::result::Result<(), Vec<Alarm>> {
        result.map_err(|error| vec![Alarm::new(name, None, error.to_string())])?;
        let summary = run.summary();
        if !summary.any_failed && !summary.any_unreachable {
            return Ok(());
        }
        let lost = summary.stats.iter().filter(|(_, stats)| stats.failed + stats.unreachable > 0);
        let failures = self.failures.borrow();
        let last =
            lost.filter_map(|(host, _)| failures.iter().rfind(|one| one.host.as_deref() == Some(host)));
        let alarms: Vec<Alarm> = last.cloned().collect();
        Err(if alarms.is_empty() {
            vec![Alarm::new(name, None, "It did not reach its end.")]
        } else {
            alarms
        })
    }

    /// Whether the task, named with or without its role, changed something on the host or failed there.
    pub fn saw_effect(&self, host: &str, task: &str) -> bool {
        self.changed.borrow().iter().any(|(own, name)| own == host && is_named(name, task))
            || self
                .failures
                .borrow()
                .iter()
                .any(|one| one.host.as_deref() == Some(host) && is_named(&one.what, task))
    }

    pub fn saw_handler(&self, host: &str, handler: &str) -> bool {
        self.handled.borrow().iter().any(|(own, name)| own == host && is_named(name, handler))
    }
}

fn is_named(heading: &str, task: &str) -> bool {
    heading == task || heading.split_once(" : ").is_some_and(|(_, name)| name == task)
}

//! Remembers why a run failed, for those who did not see its output.

use std::cell::Cell;
use std::rc::Rc;

use aplomb_engine::{Event, Observer, Report};
use aplomb_pytext::abridge;

use crate::view::{self, View, has_failed};

const MOST_LINES: usize = 12;
const LONGEST_LINE: usize = 300;

/// Passes every event on to the view.
pub struct Witness {
    pub view: Rc<dyn View>,
    /// A loop's own result says only that an item failed.
    item: Cell<Option<Box<Report>>>,
    /// The last, since earlier ones may have been rescued.
    failure: Cell<Option<Box<Report>>>,
}

impl Witness {
    pub fn new(view: Rc<dyn View>) -> Witness {
        Witness { view, item: Cell::default(), failure: Cell::default() }
    }

    pub fn take_cause(&self) -> Option<String> {
        let report = self.failure.take()?;
        let place = report.task.origin.as_ref().map(|origin| format!(" ({})", view::place(origin)));
        let item = report.label.as_ref().map(|label| format!(", item {label}"));
        let said =
            if report.censored { "Its result is hidden by no_log.".to_owned() } else { report.complaint() };
        let whole =
            format!("{}{}{}\n{said}", report.task.name, place.unwrap_or_default(), item.unwrap_or_default());
        // It is cut only once it is masked, since half a secret would not be found.
        let whole = view::masked(&whole);
        let lines = whole.lines().filter(|line| !line.trim().is_empty());
        Some(abridge(lines.map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]), MOST_LINES, "\n"))
    }
}

impl Observer for Witness {
    fn notify(&self, event: Event) {
        match &event {
            Event::Item(report) if has_failed(report) => self.item.set(Some(report.clone())),
            Event::Result(report) => {
                let item =
                    self.item.take().filter(|item| item.host == report.host && item.task == report.task);
                if has_failed(report) && !report.ignored {
                    self.failure.set(item.or_else(|| Some(report.clone())));
                }
            }
            _ => {}
        }
        self.view.notify(event);
    }
}

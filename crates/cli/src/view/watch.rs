//! The view of a run whose tasks are of no interest: warnings, and the progress line.

use aplomb_engine::Event;

use super::terminal::Terminal;
use super::{Page, Renderer};

pub(super) struct ProgressOnly(pub Terminal);

impl Renderer for ProgressOnly {
    fn event(&mut self, _: &mut Page, event: &Event) {
        if !matches!(event, Event::Item(_)) {
            self.0.event(&mut Page::default(), event);
        }
    }

    fn tick(&mut self, _: &mut Page, status: &mut Page) {
        self.0.tick(&mut Page::default(), status);
    }
}

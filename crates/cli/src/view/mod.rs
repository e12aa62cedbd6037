//! Views of a run's events.

mod plain;

use std::io::Write;
use std::rc::Rc;

use aplomb_engine::{Observer, Options, Summary};
use aplomb_template::Error;
use clap::Args;

pub trait View: Observer {
    /// `error` is why the run stopped early. The caller prints it.
    fn finish(&self, summary: &Summary, error: Option<&Error>);
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {}

/// The view may ask more of the run through `options`.
pub fn for_playbooks(_: &OutputFlags, _: &mut Options) -> Rc<dyn View> {
    Rc::new(plain::Plain::default())
}

pub fn for_one_module(flags: &OutputFlags, options: &mut Options) -> Rc<dyn View> {
    for_playbooks(flags, options)
}

fn describe(level: &str, error: &Error) -> String {
    let place = error.origin().map(|origin| format!("\n  at {origin}")).unwrap_or_default();
    let hint = error.hint().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
    format!("{level}: {error}{place}{hint}")
}

pub fn print_error(error: &Error) {
    let _ = writeln!(std::io::stderr(), "{}", describe("error", error));
}

pub fn print_warning(warning: &Error) {
    let _ = writeln!(std::io::stderr(), "{}", describe("warning", warning));
}

//! Views of a run's events.
//!
//! A [`Renderer`] turns events into text on a [`Page`] and does no output itself. The [`console`] does that.

mod adhoc;
pub mod console;
mod diagnostic;
pub mod diff;
pub mod hosts;
mod json;
pub mod lint;
mod log;
mod markup;
pub mod orders;
mod output;
pub mod page;
mod plain;
pub mod plan;
mod recap;
pub mod rollout;
pub mod stack;
pub mod status;
pub mod tally;
mod terminal;
mod values;
pub mod verdict;
mod watch;

use std::io;
use std::rc::Rc;

use annotate_snippets::Level;
use aplomb_engine::{Event, Observer, Options, Report, Status, Summary};
use aplomb_template::Error;
use clap::{Args, ValueEnum};

use self::adhoc::AdHoc;
pub use self::adhoc::COMMANDS;
pub use self::diagnostic::{hide_secrets_of, masked, place, redacted, relative, sentence};
pub use self::json::write as write_json_event;
use self::output::Output;
pub use self::page::{Page, Tone};
use self::plain::Plain;
use self::terminal::Terminal;
pub use self::values::to_json;
use crate::exit::Outcome;

pub trait View: Observer {
    /// `error` is why the run stopped early. The caller prints it.
    fn finish(&self, summary: &Summary, error: Option<&Error>);
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Terminal,
    #[value(alias = "text")]
    Plain,
    Json,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// How results are shown [default: terminal on a terminal, else plain]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

impl OutputFlags {
    pub fn plain() -> OutputFlags {
        OutputFlags { format: Some(Format::Plain) }
    }

    fn format(self) -> Format {
        self.format.unwrap_or_else(|| if console::has_screen() { Format::Terminal } else { Format::Plain })
    }

    pub fn is_json(self) -> bool {
        self.format() == Format::Json
    }

    /// Runs a command. A JSON stream starts before it, and ends with its error if it has one.
    pub fn around(self, command: impl FnOnce() -> Outcome) -> Outcome {
        let print = |write: &dyn Fn(&mut Page)| {
            let mut page = Page::default();
            write(&mut page);
            console::print(page.as_str());
        };
        if self.format() != Format::Json {
            return command();
        }
        print(&json::write_start);
        command().inspect_err(|stop| print(&|page| json::write_error(page, &stop.error)))
    }

    /// For the flags that print a text of Ansible's instead of running anything.
    pub fn refuse_json(self) -> Result<(), Error> {
        match self.format() {
            Format::Json => {
                Err(Error::invalid("--format json is for runs, not for lists and --syntax-check"))
            }
            _ => Ok(()),
        }
    }
}

/// What the user wants to see.
#[derive(Clone, Copy)]
struct Wishes {
    verbose: bool,
    check: bool,
    ok_hosts: bool,
    skipped_hosts: bool,
}

impl Wishes {
    fn of(options: &Options) -> Wishes {
        let settings = &options.settings;
        Wishes {
            verbose: settings.verbosity > 0,
            check: options.check,
            ok_hosts: settings.display_ok_hosts,
            skipped_hosts: settings.display_skipped_hosts,
        }
    }

    fn include(&self, report: &Report) -> bool {
        match report.status {
            Status::Ok => report.changed || self.ok_hosts,
            Status::Skipped => self.skipped_hosts,
            Status::Failed | Status::Unreachable => true,
        }
    }

    /// The facts that a play gathers by itself would drown the rest.
    fn include_values(&self, report: &Report) -> bool {
        has_failed(report) || self.verbose && report.task.module != "gather_facts"
    }
}

pub fn has_failed(report: &Report) -> bool {
    matches!(report.status, Status::Failed | Status::Unreachable)
}

fn tone_of(report: &Report) -> Tone {
    match report.status {
        Status::Ok if report.changed => Tone::Changed,
        Status::Ok => Tone::Good,
        Status::Skipped => Tone::Aside,
        Status::Failed => Tone::Bad,
        Status::Unreachable => Tone::Unreachable,
    }
}

struct Ending<'a> {
    summary: &'a Summary,
    /// By an error or a signal.
    stopped: bool,
}

trait Renderer: Send {
    fn event(&mut self, page: &mut Page, event: &Event);

    /// Time has passed. `status` is one line that stands until the next tick.
    fn tick(&mut self, _page: &mut Page, _status: &mut Page) {}

    /// Not called for a run that was refused before any task.
    fn finish(&mut self, _page: &mut Page, _ending: &Ending) {}
}

/// The view may ask more of the run through `options`.
pub fn for_playbooks(flags: OutputFlags, options: &mut Options) -> Rc<dyn View> {
    let (wishes, format) = (Wishes::of(options), flags.format());
    options.unasked_diffs = format == Format::Terminal;
    let renderer: Box<dyn Renderer> = match format {
        Format::Terminal => Box::new(Terminal::new(wishes, None)),
        Format::Plain => Box::new(Plain::new(wishes)),
        Format::Json => Box::new(json::Json(wishes)),
    };
    Output::start(format, renderer, Some(Box::new(Plain::new(wishes))), options)
}

pub fn for_one_module(flags: OutputFlags, one_line: bool, options: &mut Options) -> Rc<dyn View> {
    let (wishes, format) = (Wishes::of(options), flags.format());
    options.full_results = true;
    let renderer: Box<dyn Renderer> = match format {
        Format::Terminal if !one_line => Box::new(Terminal::new(wishes, Some(AdHoc::new(false)))),
        Format::Terminal | Format::Plain => Box::new(AdHoc::new(one_line)),
        Format::Json => Box::new(json::Json(wishes)),
    };
    Output::start(format, renderer, Some(Box::new(AdHoc::new(one_line))), options)
}

/// Shows a run's warnings, and on a terminal its progress, until it is finished.
pub fn for_progress(options: &mut Options) -> Rc<dyn View> {
    (options.full_results, options.live_output) = (false, false);
    if !console::has_screen() {
        return Rc::new(WarningsOnly);
    }
    let terminal = Terminal::new(Wishes { verbose: false, ..Wishes::of(options) }, None);
    Output::start(Format::Terminal, Box::new(watch::ProgressOnly(terminal)), None, options)
}

/// For a command that reads playbooks and runs none.
pub struct WarningsOnly;

impl Observer for WarningsOnly {
    fn notify(&self, event: Event) {
        if let Event::Warning(warning) = event {
            print_warning(&warning);
        }
    }
}

impl View for WarningsOnly {
    fn finish(&self, _: &Summary, _: Option<&Error>) {}
}

/// Writes all that is buffered. The program's last step.
pub fn finish() -> io::Result<()> {
    warn_of_log(log::flush());
    console::finish()
}

fn warn_of_log(result: io::Result<()>) {
    if let Err(error) = result {
        print_warning(&Error::invalid(format!("cannot write to `log_path`: {error}")));
    }
}

fn log_diagnostic(level: Level, name: &str, error: &Error) {
    let mut page = Page::default();
    diagnostic::write(&mut page, level, error, console::columns());
    warn_of_log(log::write(name, page.as_str()));
}

fn print_diagnostic(level: Level, name: &str, error: &Error) {
    let mut page = console::aside_page();
    diagnostic::write(&mut page, level.clone(), error, console::columns());
    console::print_aside(page.as_str());
    log_diagnostic(level, name, error);
}

pub fn print_error(error: &Error) {
    print_diagnostic(Level::ERROR, "ERROR", error);
}

pub fn print_warning(warning: &Error) {
    print_diagnostic(Level::WARNING, "WARNING", warning);
}

//! Drives a renderer: its text goes to the console on time, and to the log.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use annotate_snippets::Level;
use aplomb_engine::{Event, Observer, Options, Summary};
use aplomb_pytext::lock;
use aplomb_template::Error;

use super::{Ending, Format, Page, Renderer, View, console, log, log_diagnostic, print_warning, warn_of_log};

/// How late output can be, and how often the progress line is drawn.
const TICK: Duration = Duration::from_millis(80);

/// A renderer and its page, which the run and the timer take turns with.
struct Screen {
    renderer: Box<dyn Renderer>,
    page: Page,
    finished: bool,
}

impl Screen {
    fn print(&mut self, render: impl FnOnce(&mut dyn Renderer, &mut Page)) {
        render(&mut *self.renderer, &mut self.page);
        console::print(self.page.as_str());
        self.page.clear();
    }

    /// On a thread of its own, so that output is on time even while the run computes.
    fn keep_current(screen: &Mutex<Screen>) {
        let (has_screen, mut status) = (console::has_screen(), console::page());
        loop {
            std::thread::sleep(TICK);
            let mut screen = lock(screen);
            if screen.finished {
                return;
            }
            status.clear();
            screen.print(|renderer, page| renderer.tick(page, &mut status));
            if has_screen {
                console::set_status(status.as_str());
            }
            console::flush();
            warn_of_log(log::flush());
        }
    }
}

pub(super) struct Output {
    format: Format,
    screen: Arc<Mutex<Screen>>,
    /// The log has plain lines, whatever the screen has.
    log: Option<RefCell<Box<dyn Renderer>>>,
    any_task: Cell<bool>,
}

impl Output {
    pub(super) fn start(
        format: Format,
        renderer: Box<dyn Renderer>,
        log: Option<Box<dyn Renderer>>,
        options: &Options,
    ) -> Rc<dyn View> {
        let page = if format == Format::Json { Page::default() } else { console::page() };
        let screen = Arc::new(Mutex::new(Screen { renderer, page, finished: false }));
        let shared = screen.clone();
        std::thread::spawn(move || Screen::keep_current(&shared));
        let user = ["USER", "LOGNAME"].iter().find_map(|name| options.environment.vars.get(*name).cloned());
        let user = user.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string());
        let log = options.settings.log_path.as_ref().zip(log).map(|(path, log)| {
            warn_of_log(
                log::open(path, &user)
                    .map_err(|error| io::Error::other(format!("{}: {error}", path.display()))),
            );
            RefCell::new(log)
        });
        Rc::new(Output { format, screen, log, any_task: Cell::new(false) })
    }

    fn render(&self, render: impl Fn(&mut dyn Renderer, &mut Page)) {
        lock(&self.screen).print(&render);
        if let Some(renderer) = &self.log {
            let mut page = Page::default();
            render(&mut **renderer.borrow_mut(), &mut page);
            warn_of_log(log::write("INFO", page.as_str()));
        }
    }
}

impl Observer for Output {
    fn notify(&self, event: Event) {
        match &event {
            Event::TaskStart { .. } => self.any_task.set(true),
            Event::Warning(warning) if self.format == Format::Json => {
                log_diagnostic(Level::WARNING, "WARNING", warning)
            }
            Event::Warning(warning) => print_warning(warning),
            _ => {}
        }
        self.render(|renderer, page| renderer.event(page, &event));
    }
}

impl View for Output {
    fn finish(&self, summary: &Summary, error: Option<&Error>) {
        lock(&self.screen).finished = true;
        console::reclaim();
        if self.any_task.get() || error.is_none() {
            self.render(|renderer, page| {
                renderer.finish(page, &Ending { summary, stopped: error.is_some() })
            });
        }
    }
}

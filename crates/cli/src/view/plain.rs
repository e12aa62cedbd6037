//! One line for each result, in the shape that scripts written for Ansible expect.

use std::cell::RefCell;
use std::io::{self, BufWriter, Stdout, Write};

use aplomb_engine::{Event, Observer, Report, Stats, Status, Summary};
use aplomb_template::{Error, json};

use super::{View, describe, print_warning};

pub struct Plain(RefCell<BufWriter<Stdout>>);

impl Default for Plain {
    fn default() -> Plain {
        Plain(BufWriter::new(io::stdout()).into())
    }
}

fn write_report(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let word = match report.status {
        Status::Ok if report.changed => "changed",
        Status::Ok => "ok",
        Status::Skipped => "skipping",
        Status::Failed | Status::Unreachable => "fatal",
    };
    write!(out, "{word}: [{}]", report.host)?;
    if let Some(label) = &report.label {
        write!(out, " => (item={label})")?;
    }
    if !report.result.is_none() {
        write!(out, " => {}", json::dump(&report.result, &json::Options::default()).unwrap_or_default())?;
    }
    writeln!(out)?;
    report.error.iter().try_for_each(|error| writeln!(out, "{}", describe("error", error)))
}

impl Observer for Plain {
    fn notify(&self, event: Event) {
        let out = &mut *self.0.borrow_mut();
        let _ = match event {
            Event::PlayStart { name, .. } => writeln!(out, "\nPLAY [{name}]"),
            Event::TaskStart { task, .. } => {
                let kind = if task.is_handler { "RUNNING HANDLER" } else { "TASK" };
                writeln!(out, "\n{kind} [{}]", task.name).and_then(|()| out.flush())
            }
            Event::Result(report) if report.is_loop => Ok(()),
            Event::Item(report) | Event::Result(report) => write_report(out, &report),
            Event::Output { host, text, .. } => write!(out, "[{host}] {text}").and_then(|()| out.flush()),
            Event::Retry { host, retries_left, .. } => {
                writeln!(out, "FAILED - RETRYING: [{host}] ({retries_left} retries left).")
            }
            Event::TaskEnd { .. } => Ok(()),
            Event::Warning(warning) => out.flush().map(|()| print_warning(&warning)),
        };
    }
}

impl View for Plain {
    fn finish(&self, summary: &Summary, _: Option<&Error>) {
        let out = &mut *self.0.borrow_mut();
        let _ = writeln!(out, "\n{:*<80}", "PLAY RECAP ");
        for (host, Stats { ok, changed, unreachable, failed, skipped, rescued, ignored }) in &summary.stats {
            let _ = writeln!(
                out,
                "{:<26} : ok={ok:<4} changed={changed:<4} unreachable={unreachable:<4} failed={failed:<4} \
                 skipped={skipped:<4} rescued={rescued:<4} ignored={ignored:<4}",
                host.as_str()
            );
        }
        let _ = out.flush();
    }
}

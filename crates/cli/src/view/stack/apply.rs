//! An apply while it goes on, and how it ended.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use aplomb_stacks::change::{Ending, Event, Fate, Outcome, Planned, Prospect};
use aplomb_template::Error;
use serde_json::{Value, json};

use super::{Format, described, joined, plan, warn_of_new_key};
use crate::view::{Page, Tone, relative};

pub struct Live {
    format: Format,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    waves: Vec<Value>,
    /// By instance.
    snapshots: HashMap<String, Vec<Value>>,
}

impl Live {
    pub fn new(format: Format) -> Live {
        Live { format, notes: Mutex::default() }
    }

    pub fn show(&self, event: Event) {
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        match &event {
            Event::Wave { stack, instances, .. } => {
                notes.waves.push(json!({"stack": stack, "instances": instances}))
            }
            Event::Kept(instance, kept) => {
                warn_of_new_key(kept);
                let kept = json!({"file": kept.file.to_string_lossy(), "verified": kept.is_verified});
                notes.snapshots.entry(instance.name().to_owned()).or_default().push(kept);
            }
            _ => {}
        }
        if self.format == Format::Text {
            self.format.print(Value::default, |page| write_event(page, &event));
        }
    }

    pub fn finish(self, ending: &Ending, is_interrupted: bool) {
        let notes = self.notes.into_inner().unwrap_or_else(PoisonError::into_inner);
        let (tone, outcome, meaning) = match ending.outcome {
            _ if is_interrupted => (Tone::Bad, "interrupted", "what was applied until then stays"),
            Outcome::Applied if ending.stacks.is_empty() => (Tone::Good, "applied", "no stack is affected"),
            Outcome::Applied => (Tone::Good, "applied", "every selected stack is as planned"),
            Outcome::Refused => (Tone::Bad, "refused", "nothing was changed"),
            Outcome::Incomplete => (Tone::Warning, "incomplete", "plan again for the stacks that waited"),
            Outcome::Halted => (Tone::Bad, "halted", "what was applied until then stays"),
        };
        let of_stack = |(planned, fate): &(Planned, Fate)| {
            let ((_, word, error), kept) = (told(fate), notes.snapshots.get(planned.instance.name()));
            let own = json!({"result": word, "error": error.map(described), "snapshots": kept.cloned().unwrap_or_default()});
            joined(plan::to_json(planned), own)
        };
        let json = || {
            let red =
                ending.alarms.iter().map(|it| json!({"gate": it.what, "host": it.host, "detail": it.detail}));
            let stacks: Value = ending.stacks.iter().map(of_stack).collect();
            json!({"outcome": outcome, "stacks": stacks, "waves": notes.waves, "red_gates": red.collect::<Value>()})
        };
        self.format.print(json, |page| {
            write_fates(page.end(), ending);
            page.put(tone, outcome).line(Tone::Plain, format_args!(": {meaning}"));
        });
    }
}

fn told(fate: &Fate) -> (Tone, &'static str, Option<&Error>) {
    match fate {
        Fate::Unchanged => (Tone::Good, "unchanged", None),
        Fate::Applied => (Tone::Changed, "applied", None),
        Fate::Waiting => (Tone::Warning, "waiting", None),
        Fate::NotReached => (Tone::Faint, "not-reached", None),
        Fate::Refused(error) => (Tone::Bad, "refused", Some(error)),
        Fate::Failed(error) => (Tone::Bad, "failed", Some(error)),
    }
}

fn write_fates(page: &mut Page, ending: &Ending) {
    for (planned, fate) in &ending.stacks {
        let (tone, word, error) = told(fate);
        page.put(tone, format_args!("{word:<12}")).line(Tone::Plain, planned.instance.name());
        // A plan's failure was shown with the plan.
        let error = error.filter(|_| !matches!(planned.prospect, Prospect::Failed(_)));
        error.iter().for_each(|error| _ = page.block(14, Tone::Plain, &described(error)));
    }
    ending.alarms.iter().for_each(|alarm| _ = page.put(Tone::Bad, "red gate    ").line(Tone::Plain, alarm));
}

fn write_event(page: &mut Page, event: &Event) {
    let (instance, said) = match event {
        Event::Planned(planned) => return plan::write(page, planned),
        Event::Wave { stack, number, of, instances } => {
            page.end().line(
                Tone::Heading,
                format_args!("{stack}, wave {number} of {of}: {}", instances.join(", ")),
            );
            return;
        }
        Event::Said(instance, line) => (instance, (*line).to_owned()),
        Event::Kept(instance, kept) => {
            let check =
                if kept.is_verified { "verified" } else { "not verified, since no key here opens it" };
            (
                instance,
                format!("kept the snapshot {}, {check}", kept.file.file_name().unwrap_or_default().display()),
            )
        }
        Event::Recorded(instance, file) => {
            (instance, format!("recorded the build in {}; commit that file", relative(file)))
        }
    };
    page.put(Tone::Faint, format_args!("[{}] ", instance.name())).line(Tone::Plain, said);
}

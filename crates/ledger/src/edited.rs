//! The one definition of a hand edit.

use std::path::Path;

use aplomb_modules::Host;
use aplomb_modules::files::passage::Whereabouts;
use aplomb_modules::host::files::{Kind, Stat};
use aplomb_protocol::ledger::Tenure;
use aplomb_protocol::{DiffSide, Resource, ResourceKind};

use crate::actor::Actor;
use crate::book::{Moment, Page, Task, has};
use crate::{Ledger, Result, SECOND, image, why};

/// How long a command that was never seen to end may still be changing files.
const ENDLESS_WINDOW: Moment = 600 * SECOND;

/// How a file's content stands to its record.
#[derive(Debug, PartialEq)]
pub enum Standing {
    AsRecorded,
    /// There is no plain file any more.
    Gone,
    /// A run or a package made it this content.
    Explained(String),
    Edited,
}

impl Ledger {
    pub(crate) fn standing(&self, page: &Page, host: &mut Host) -> Result<Standing> {
        let Resource { name, .. } = &page.record.resource;
        // It could not be read when it was recorded.
        if page.content().is_none() && !page.record.state.is_absent() && !has_other_type(page) {
            return Ok(Standing::AsRecorded);
        }
        let path = Path::new(name);
        let Some(stat) = host.lstat(path).map_err(why)?.filter(|stat| stat.kind == Kind::File) else {
            return Ok(if page.content().is_some() { Standing::Gone } else { Standing::AsRecorded });
        };
        let live = image::keyed(&self.book.key, host.digest(path).map_err(why)?);
        if page.content() == Some(&live) {
            return Ok(Standing::AsRecorded);
        }
        let is_explained = self.was_being_written(path, &live)
            || !page.edited && self.book.tasks().any(|task| task.may_have_changed(&stat))
            || self.packaged.has_shipped(name, host);
        Ok(if is_explained { Standing::Explained(live) } else { Standing::Edited })
    }

    /// For a file that is written whole, or for a line. What cannot be read is not known to be edited.
    pub(crate) fn is_edited(&self, page: &Page, host: &mut Host) -> bool {
        match page.record.resource.kind {
            ResourceKind::Line => {
                page.record.tenures.iter().any(|tenure| {
                    self.whereabouts(&page.record.resource, tenure, host) == Ok(Whereabouts::Gone)
                })
            }
            _ => page.is_whole() && self.standing(page, host) == Ok(Standing::Edited),
        }
    }

    /// Of the text that the tenure last asked for.
    pub(crate) fn whereabouts(
        &self,
        line: &Resource,
        tenure: &Tenure,
        host: &mut Host,
    ) -> Result<Whereabouts> {
        let Some(stake) = tenure.stakes.last().filter(|stake| stake.author.recipe.is_none()) else {
            return Ok(Whereabouts::Untraceable);
        };
        let is_it = |text: &str| has(&stake.wants, "text", &self.book.key.digest(text));
        host.find_passage(line, &stake.wants, is_it).map_err(why)
    }

    fn was_being_written(&self, path: &Path, content: &str) -> bool {
        let mut intents = self.book.tasks().filter(|task| !task.concluded).flat_map(|task| &task.changes);
        intents.any(|intent| {
            intent.path == path && has(&intent.after, "content", content) && (intent.whole || !intent.edited)
        })
    }

    /// The file's text, with no more rights than its last writer had.
    pub(crate) fn live_bytes(&self, file: &Resource, host: &mut Host) -> Option<Vec<u8>> {
        let actor = Actor::of(self.book.pages.get(file).and_then(|page| page.writer), host);
        actor.act(|| Ok(image::read(Path::new(&file.name), DiffSide::MAX_BYTES).ok())).ok()?
    }
}

fn has_other_type(page: &Page) -> bool {
    page.record.state.get("type").is_some_and(|kind| kind != "file")
}

impl Task {
    /// Whether the file last changed while this task's programs ran.
    pub fn may_have_changed(&self, stat: &Stat) -> bool {
        let changed = stat.changed.seconds.saturating_mul(SECOND).saturating_add(stat.changed.nanoseconds);
        // Some file systems keep whole seconds.
        let began = if stat.changed.nanoseconds == 0 { self.began - self.began % SECOND } else { self.began };
        self.runs_programs && (began..=self.ended.unwrap_or(began + ENDLESS_WINDOW)).contains(&changed)
    }
}

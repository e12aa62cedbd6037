//! Tasks that could not be compared, or that are no resources.

use std::collections::HashSet;

use aplomb_engine::ledger::{Note, NoteKind};

use super::Judge;
use crate::{Finding, Kind};

impl Judge<'_> {
    /// `known` are the findings about resources.
    pub(super) fn task_findings(&self, known: &[Finding]) -> Vec<Finding> {
        let gone = known.iter().filter(|finding| finding.kind == Kind::SourceGone);
        let gone: HashSet<_> = gone.map(|finding| (finding.played_host(), finding.task.as_deref())).collect();
        let mut unreachable = HashSet::new();
        let notes = self.account.notes.iter().filter(|note| match note.kind {
            NoteKind::EmptyGlob => {
                !gone.contains(&(Some(note.owner.host.as_str()), Some(note.author.task.as_str())))
            }
            NoteKind::Unreachable(_) => unreachable.insert(&note.owner.host),
            _ => true,
        });
        notes.filter_map(finding_of).collect()
    }
}

fn finding_of(note: &Note) -> Option<Finding> {
    let unknown = |reason, detail: String| Finding::new(Kind::Unknown, reason, detail);
    let finding = match &note.kind {
        NoteKind::NotCompared(why) => unknown("not-comparable", sentence(why)),
        NoteKind::Depends(why) => unknown("depends", sentence(why)),
        NoteKind::Failed(why) => unknown("failed", format!("The task fails: {why}")),
        NoteKind::Unreachable(why) => {
            return Some(unknown("unreachable", sentence(why)).on(&note.owner.host));
        }
        NoteKind::EmptyGlob => {
            unknown("empty-glob", "Its glob matches no file, and never did on this host.".to_owned())
        }
        NoteKind::CommandDue => Finding::new(Kind::Pending, "command-due", "A real run would run this task."),
        NoteKind::Probed { changed: true } => {
            Finding::new(Kind::Pending, "probe-changed", "The command ran, and its `changed_when` holds.")
        }
        NoteKind::Probed { changed: false } | NoteKind::Caught(_) => return None,
        NoteKind::Action(what) => {
            Finding::new(Kind::Action, "every-run", format!("Every run does this: {what}"))
        }
        NoteKind::UpdateAvailable { resource, version } => {
            Finding::new(Kind::UpdateAvailable, "newer", format!("Version {version} is available."))
                .about(resource)
        }
    };
    Some(finding.by(&note.author).on(&note.owner.host))
}

fn sentence(text: &str) -> String {
    let mut letters = text.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

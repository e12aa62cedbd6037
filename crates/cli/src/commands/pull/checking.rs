//! Compares the host with the last good revision.

use std::rc::Rc;

use aplomb_agent::finding::Finding;
use aplomb_agent::state::Reading;
use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, Book, LedgerOptions, Purpose};
use aplomb_fleet::{Assessment, guards};
use aplomb_project::ProjectFile;
use aplomb_template::{Error, Text};

use super::{Session, gates};
use crate::commands::drift::compare_with_guards;
use crate::errand::plays_to_reach;
use crate::exit::Stop;
use crate::repository::Repository;
use crate::view;

pub struct Inspection {
    pub revision: String,
    pub file: Option<ProjectFile>,
    /// This host's name.
    pub host: String,
    pub options: LedgerOptions,
    pub ledger_folder: String,
    /// Without those of guards. Absent unless the check was whole.
    pub findings: Option<Vec<Finding>>,
    pub guards: Vec<Reading>,
    pub guard_findings: Vec<Finding>,
    pub(super) assessment: Assessment,
    /// No tag or choice of playbooks left any out.
    pub(super) has_all_tasks: bool,
}

impl Session<'_> {
    /// Reads the guards, and with `whole` all that `drift` does. `None` if no revision has been applied.
    pub fn inspect(&mut self, whole: bool) -> Result<Option<Inspection>, Stop> {
        let Some(revision) = self.last_good()? else { return Ok(None) };
        let errand = self.enter(&revision)?;
        let mut options =
            self.ledger(&errand, "drift", if whole { Purpose::Compare } else { Purpose::Reach }, false)?;
        options.watch = errand.repository.rules.watch.iter().filter(|_| whole).map(Text::to_string).collect();
        let (file, host) = (errand.project.file.clone(), self.name_in(&errand.project));
        let has_all_tasks = options.is_whole_project && !errand.project.selects_by_tags();
        let may_note = !self.manner.dry_run.check;
        let (opened, assessment) =
            errand.drive(Some(options.clone()), Rc::new(view::WarningsOnly), async |run, repository| {
                let (account, assessment) = if whole {
                    compare_with_guards(run, repository).await?
                } else {
                    read_guards(run, repository).await?
                };
                let book = own_book(run, &account)?;
                let opened = book.opened.clone().map_err(Error::invalid)?;
                let claims = &account.claims_by_ledger()[book.first_alike];
                if let Some(call) = options.appointment(claims, &opened).filter(|_| may_note) {
                    run.call_ledger(book, vec![call]).await.map_err(Error::invalid)?;
                }
                Ok((opened, assessment))
            })?;
        if may_note && self.pull.state.heed_undo(&opened.undone) {
            self.pull
                .state
                .blockage(&revision)
                .into_iter()
                .try_for_each(|blockage| self.pull.conclude(blockage))?;
            return self.inspect(true);
        }
        let with_content = file.as_ref().is_some_and(|file| file.server.content);
        let (guard_findings, findings) =
            assessment.findings.iter().map(|it| brief(it, with_content)).partition(|it| it.guard.is_some());
        Ok(Some(Inspection {
            ledger_folder: opened.folder,
            findings: whole.then_some(findings),
            guards: gates::summed(&assessment.guards),
            revision,
            file,
            host,
            options,
            guard_findings,
            assessment,
            has_all_tasks,
        }))
    }
}

async fn read_guards(run: &Run, repository: &Repository) -> Result<(Account, Assessment), Stop> {
    run.execute(plays_to_reach(run, repository, None)?).await?;
    let (all, mut assessment) = (Vec::from_iter(&repository.guards), Assessment::default());
    assessment.add_guards(&all, guards::check(run, &all, None).await?);
    Ok((run.take_account(), assessment))
}

/// As opposed to that of a machine which a task was delegated to.
pub fn own_book<'a>(run: &Run, account: &'a Account) -> Result<&'a Book, Error> {
    let inventory = run.inventory();
    let book = inventory.hosts().chain([inventory.localhost()]).find_map(|host| run.own_book(host));
    book.map(|book| &*account.books[book]).ok_or_else(|| Error::invalid("this host's ledger was not reached"))
}

fn brief(finding: &aplomb_fleet::Finding, with_content: bool) -> Finding {
    let mut finding = finding.for_report(with_content);
    finding.texts().for_each(|text| *text = view::masked(text).into_owned());
    finding
}

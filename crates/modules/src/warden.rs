//! Asks the ledger before and after the changes of a request that has a ticket.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use aplomb_protocol::approval::{APPROVERS_FILE, Attempt, Purport};
use aplomb_protocol::consult::{Act, Consultation, Proposal, Ruling, Source, Step};
use aplomb_protocol::ledger::{Hold, Ticket};
use aplomb_protocol::{Claim, Digest, Outcome, Remark};

use crate::change::file::{Content, FileAction, FileChange};
use crate::change::transfer::Work;
use crate::change::{Change, Effect};
use crate::host::files::folder_of;
use crate::{Failure, Host, Result};

/// The way to the machine's ledger.
pub trait Warden {
    fn consult(&self, ticket: &Ticket, consultation: Consultation, host: &mut Host) -> Ruling;
}

/// Applies the changes that the ledger clears.
pub(crate) fn apply(
    changes: &[Change],
    ticket: Option<&Ticket>,
    host: &mut Host,
    outcome: &mut Outcome,
) -> Result<Vec<Effect>> {
    if changes.iter().any(writes) {
        let claimed = outcome.claims.iter().any(|claim| claim.differs);
        let is_opaque = |change: &Change| {
            matches!(change, Change::Run { .. } | Change::RunScript { .. })
                || !claimed && (change.counts_as_changed() || matches!(change, Change::Transfer(_)))
        };
        ask(changes.iter().any(is_opaque), host, outcome)?;
    }
    let Some(ticket) = ticket else { return apply_each(changes, host, outcome) };
    let mut proposal = propose(changes, &outcome.claims, host)?;
    add_named_paths(&mut proposal, ticket, host);
    let notifies = proposal.counts && !ticket.notifies.is_empty();
    if !notifies && proposal.steps.iter().all(|step| *step == Step::Other) {
        return apply_each(changes, host, outcome);
    }
    let held = heed(consult(ticket, Consultation::Before(proposal), host), outcome)?;
    let stops_all = held.last().is_some_and(|(at, _)| *at >= changes.len());
    let is_cleared = |at: &usize| !stops_all && held.binary_search_by_key(at, |(held, _)| *held).is_err();
    let cleared: Vec<&Change> = (0..changes.len()).filter(is_cleared).map(|at| &changes[at]).collect();
    if !held.is_empty() {
        outcome.changed &= cleared.iter().any(|change| change.counts_as_changed());
        outcome.diffs.retain(|diff| {
            let writes_it =
                |change: &&Change| matches!(change, Change::File(file) if file.path == *diff.path);
            cleared.iter().any(writes_it)
        });
        outcome.remarks.extend(held.into_iter().map(|(_, hold)| Remark::Held(hold)));
        outcome.remarks.dedup();
    }
    let effects = apply_each(cleared, host, outcome);
    if let Err(refusal) = consult(ticket, Consultation::After { failed: effects.is_err() }, host) {
        outcome.warnings.push(format!("The ledger has only the intent of this change: {refusal}"));
    }
    effects
}

/// A list that may be there counts as there.
pub fn demands_approval() -> bool {
    let is_absent =
        |error: std::io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    !Path::new(APPROVERS_FILE).symlink_metadata().is_err_and(is_absent)
}

/// Has a host that demands approvals permit what the outcome claims. A job was permitted when it was started, and the
/// way back needs no permission: neither has a warden.
pub(crate) fn ask(is_opaque: bool, host: &mut Host, outcome: &mut Outcome) -> Result<()> {
    if host.warden.is_none() || host.purport == Purport::Reading || !demands_approval() {
        return Ok(());
    }
    let changed = outcome.claims.iter().filter(|claim| claim.differs);
    let resources = changed.map(|claim| claim.resource.whole().to_string()).collect();
    let attempt = Attempt { purport: host.purport.clone(), resources, is_opaque };
    heed(consult(&Ticket::default(), Consultation::Ask(attempt), host), outcome).map(drop)
}

fn writes(change: &Change) -> bool {
    match change {
        Change::ForgetJob(_) => false,
        Change::File(file) => file.action != FileAction::Send,
        Change::Transfer(transfer) => {
            !matches!(&transfer.work, Work::Send { request, .. } if matches!(&*request.method, "GET" | "HEAD"))
        }
        _ => true,
    }
}

fn heed(ruling: Ruling, outcome: &mut Outcome) -> Result<Vec<(usize, Hold)>> {
    ruling.map_err(|refusal| Failure::new(outcome.refusal.insert(refusal).to_string()))
}

fn add_named_paths(proposal: &mut Proposal, ticket: &Ticket, host: &mut Host) {
    for named in &ticket.named_paths {
        // To some modules a `path` is no file's, but a URL's or a key's.
        let path = Some(PathBuf::from(host.expand(named))).filter(|path| path.is_absolute());
        let file = path.and_then(|path| host.file_resource(&path).ok());
        proposal.steps.extend(file.map(|file| Step::File { path: file.name.into(), act: Act::Foreign }));
        proposal.rewrites_in_place = true;
    }
}

fn consult(ticket: &Ticket, consultation: Consultation, host: &mut Host) -> Ruling {
    let warden = host.warden.ok_or_else(|| "No ledger is open.".to_owned())?;
    host.without_deadline(|host| warden.consult(ticket, consultation, host))
}

fn apply_each<'c>(
    changes: impl IntoIterator<Item = &'c Change>,
    host: &mut Host,
    outcome: &mut Outcome,
) -> Result<Vec<Effect>> {
    let apply = |change: &Change| {
        // A task that has outlived its timeout stops here.
        host.controller.keep_alive();
        outcome.wrote = true;
        change.apply(host)
    };
    changes.into_iter().map(apply).collect()
}

/// The changes as the ledger needs to know them.
pub fn propose(changes: &[Change], claims: &[Claim], host: &mut Host) -> Result<Proposal> {
    let step = |change: &Change| {
        Ok(match change {
            Change::Run { .. } | Change::RunScript { .. } => Step::Command,
            Change::ForgetJob(_) => Step::Other,
            Change::File(file) => match act_of(file, host)? {
                Some(act) => Step::File { path: exact_name(&file.path, host)?, act },
                None => Step::Other,
            },
            _ if !change.counts_as_changed() => Step::Other,
            Change::Unit(_) => Step::Unit(change.differences()),
            Change::Transfer(transfer) if transfer.differences.is_empty() => Step::Command,
            Change::Account(_) | Change::Transfer(_) => Step::Tool(change.differences()),
            Change::Setting(setting) => match setting.replaced_file(host)? {
                Some(path) => Step::File { path: exact_name(&path, host)?, act: Act::Replace },
                None => Step::Tool(change.differences()),
            },
            Change::Package(_) => {
                let mut differences = change.differences();
                for package in differences.iter_mut().map(|difference| &mut difference.resource) {
                    package.name = host.short_package_name(&package.name)?;
                }
                Step::Tool(differences)
            }
        })
    };
    Ok(Proposal {
        steps: changes.iter().map(step).collect::<Result<_>>()?,
        claims: claims.iter().filter(|claim| claim.differs).cloned().collect(),
        counts: changes.iter().any(Change::counts_as_changed),
        rewrites_in_place: changes.iter().any(is_unsafe_write),
    })
}

fn exact_name(path: &Path, host: &mut Host) -> Result<OsString> {
    let resource = host.file_resource(path)?;
    Ok(match path.file_name().filter(|_| resource.name.contains(char::REPLACEMENT_CHARACTER)) {
        Some(name) => host.real_path(folder_of(path))?.join(name).into(),
        None => resource.name.into(),
    })
}

fn is_unsafe_write(change: &Change) -> bool {
    matches!(change, Change::File(file) if matches!(&file.action, FileAction::Write(write) if write.unsafe_writes))
}

fn act_of(change: &FileChange, host: &mut Host) -> Result<Option<Act>> {
    Ok(Some(match &change.action {
        FileAction::Write(write) => match &write.content {
            Content::Blob(blob) => Act::Write(blob.digest, Source::Payload),
            Content::Bytes(bytes) => Act::Write(Digest::of(bytes), Source::Edit),
            Content::File(source) => Act::Write(host.digest(source)?, Source::OtherFile),
            Content::Unknown => return Ok(None),
        },
        FileAction::MakeFolder | FileAction::Link { .. } | FileAction::HardLink { .. } => Act::Replace,
        FileAction::Remove => Act::Remove,
        FileAction::SetAttributes | FileAction::SetTimes { .. } => Act::Adjust,
        FileAction::MakeTemporary { .. } | FileAction::Send => return Ok(None),
    }))
}

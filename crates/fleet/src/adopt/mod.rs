//! Brings what was done by hand on a host into the repository.
//!
//! Every path that is written follows from the repository's own tasks and from what the user typed.

mod edit;
mod patch;
mod proof;
mod stray;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, Claimed, LedgerOptions, NoteKind};
use aplomb_project::HostId;
use aplomb_protocol::ledger::Surveyed;
use aplomb_protocol::{Digest, Resource, ResourceKind, State};
use aplomb_template::{Error, Result};
pub use edit::Edit;
pub use stray::Stray;

use crate::upkeep::{Ledger, is_known, no_such_resource};

/// A file is held in memory, and belongs in no repository beyond this.
const MAX_BYTES: usize = 64 << 20;

pub enum Adopted {
    Edit(Edit),
    Stray(Stray),
}

pub struct Wish<'a> {
    pub host: HostId,
    pub resource: &'a Resource,
    /// The name of the role that is to have an unmanaged file.
    pub role: Option<&'a str>,
    pub playbooks: &'a [PathBuf],
    /// For the run that proves the edit and records it.
    pub recording: LedgerOptions,
}

/// One file on one machine, after a run has gone through the playbooks in pretence.
struct Case<'a> {
    wish: &'a Wish<'a>,
    ledger: Ledger<'a>,
    account: &'a Account,
    /// On the file and its lines, in the order of the tasks.
    claims: Vec<&'a Claimed>,
    surveyed: &'a Surveyed,
    live: &'a State,
}

/// `run` has compared the playbooks, and kept its renderings.
pub async fn adopt(run: &Run, account: &Account, wish: &Wish<'_>) -> Result<Adopted> {
    let resource = wish.resource;
    if resource.kind != ResourceKind::File {
        return Err(Error::invalid(format!("only a whole file can be adopted, not {resource}")));
    }
    let book = &account.books[book_of(run, account, wish.host)?];
    let ledger = Ledger { run, book };
    let (surveyed, others) = ledger.survey(resource).await?;
    if !is_known(&surveyed) {
        return Err(no_such_resource(resource, &others));
    }
    if let Some(record) = surveyed.record.as_ref().filter(|record| record.resource != *resource) {
        return Err(Error::invalid(format!(
            "its path has a link in it; name it as {}",
            record.resource.name
        )));
    }
    let live = surveyed.live.as_ref().map_err(|why| Error::invalid(format!("it cannot be read: {why}")))?;
    if !live.contains_key("content") {
        let found = if live.is_absent() { "it is not on the host" } else { "it is not a regular file" };
        return Err(Error::invalid(found));
    }
    let claims = claims_on(account, book.first_alike, resource);
    let case = Case { wish, ledger, account, claims, surveyed: &surveyed, live };
    match case.claims.iter().rposition(|claimed| claimed.is_whole()) {
        Some(writer) => case.adopt_edit(writer).await.map(Adopted::Edit),
        None => case.adopt_stray().await.map(Adopted::Stray),
    }
}

fn book_of(run: &Run, account: &Account, host: HostId) -> Result<usize> {
    let name = run.inventory().name(host).to_string();
    let lost = account.notes.iter().find_map(|note| match &note.kind {
        NoteKind::Unreachable(why) if note.owner.host == name => Some(why),
        _ => None,
    });
    match (lost, run.own_book(host)) {
        (None, Some(book)) => Ok(book),
        (why, _) => Err(Error::invalid(why.map_or("the host was not reached", String::as_str))),
    }
}

fn claims_on<'a>(account: &'a Account, first_book: usize, file: &Resource) -> Vec<&'a Claimed> {
    let mut claims = account.claims_by_ledger().swap_remove(first_book);
    claims.retain(|claimed| claimed.claim.resource.whole() == *file);
    claims
}

impl Case<'_> {
    fn options(&self) -> &LedgerOptions {
        &self.wish.recording
    }

    /// As the ledger spells the digest of this content.
    fn digest(&self, content: &[u8]) -> String {
        self.ledger.book.key().digest(&Digest::of(content).to_string())
    }

    /// The live file, unless it holds a secret.
    async fn fetch(&self) -> Result<Vec<u8>> {
        let recorded =
            self.surveyed.record.iter().flat_map(|record| &record.tenures).flat_map(|tenure| &tenure.stakes);
        let mut authors =
            self.claims.iter().map(|claimed| &*claimed.author).chain(recorded.map(|stake| &stake.author));
        if let Some(author) = authors.find(|author| author.secret) {
            return Err(secret(&format!("its task ({}) has a secret or `no_log`", author.source)));
        }
        let (run, path) = (self.ledger.run, &self.wish.resource.name);
        let content = run.download(self.ledger.book, path, MAX_BYTES).await.map_err(Error::invalid)?;
        if self.live.get("content") != Some(&self.digest(&content)) {
            return Err(Error::invalid("it changed while it was read"));
        }
        let text = String::from_utf8_lossy(&content);
        match () {
            () if text.contains("PRIVATE KEY-----") => Err(secret("it holds a private key")),
            () if run.loader().masker().mask(&text) != text => {
                Err(secret("it holds one of the project's secrets"))
            }
            () => Ok(content),
        }
    }
}

fn secret(why: &str) -> Error {
    Error::invalid(format!("{why}, and secrets are never adopted"))
        .with_hint("make the change in the repository yourself")
}

/// A whole file beside `path`, ready to take its place.
fn staged(path: &Path, content: &[u8], mode: u32) -> std::io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().prefix(".aplomb-").tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().set_permissions(std::fs::Permissions::from_mode(mode & 0o777))?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn unwritable(path: &Path, error: &std::io::Error) -> Error {
    Error::invalid(format!("cannot write {}: {error}", path.display()))
}

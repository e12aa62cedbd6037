//! Goes through the playbooks once more with the changed source, before that is written.

use std::collections::{BTreeSet, HashMap};

use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, Claimed, Draft, LedgerOptions, NoteKind};
use aplomb_protocol::ledger::{Call, Entry};
use aplomb_protocol::{DiffSide, Resource};
use aplomb_template::{Error, Result};

use super::edit::Goal;
use super::patch::{beyond_edit, first_difference};
use super::{Case, book_of};
use crate::upkeep::Ledger;

pub(super) struct Proof {
    run: Run,
    account: Account,
    /// Of the host that has the edit.
    book: usize,
    pub others: BTreeSet<(String, String)>,
}

/// The same in two runs of one playbook.
fn identity(claimed: &Claimed) -> (&str, &str, &Resource, &str) {
    (&claimed.machine, &claimed.owner.host, &claimed.claim.resource, &claimed.author.source)
}

impl Case<'_> {
    pub(super) async fn prove(&self, goal: &Goal<'_>, draft: Draft) -> Result<Proof> {
        let options = LedgerOptions { draft: Some(draft), keeps_renderings: true, ..self.options().clone() };
        let run = self.ledger.run.rehearsal(options);
        let playbooks =
            self.wish.playbooks.iter().map(|path| run.read_playbook(path)).collect::<Result<_>>()?;
        run.execute(playbooks).await?;
        let account = run.take_account();
        let book = account
            .claims
            .iter()
            .rfind(|claimed| identity(claimed) == identity(goal.writer))
            .map(|claimed| claimed.book);
        let Some(book) = book else {
            book_of(&run, &account, self.wish.host)?;
            return Err(fails_on(&account, &goal.writer.owner.host));
        };
        let (surveyed, _) =
            Ledger { run: &run, book: &account.books[book] }.survey(self.wish.resource).await?;
        let key = account.books[book].key();
        if surveyed.wanted.get("content")
            != Some(&key.digest(&aplomb_protocol::Digest::of(&goal.expected).to_string()))
        {
            return Err(mismatch(goal, surveyed.versions.and_then(|versions| versions.wanted)));
        }
        let others = self.others(goal, &account)?;
        Ok(Proof { run, account, book, others })
    }

    /// All else that the draft changes, if that is no more than the edit.
    fn others(&self, goal: &Goal, drafted: &Account) -> Result<BTreeSet<(String, String)>> {
        let after: HashMap<_, &Claimed> =
            drafted.claims.iter().map(|claimed| (identity(claimed), claimed)).collect();
        let before: HashMap<_, &Claimed> =
            self.account.claims.iter().map(|claimed| (identity(claimed), claimed)).collect();
        let mut others = BTreeSet::new();
        for (identity, old) in
            before.into_iter().filter(|(other, old)| *other != identity(goal.writer) && old.is_whole())
        {
            let new = after.get(&identity).ok_or_else(|| fails_on(drafted, &old.owner.host))?;
            let is_same = match old.author.recipe {
                Some(_) => {
                    old.author.recipe == new.author.recipe
                        && old.author.content_from != goal.writer.author.content_from
                }
                None => old.claim.wants.get("content") == new.claim.wants.get("content"),
            };
            if is_same {
                continue;
            }
            let (host, file) = (old.machine.to_string(), old.claim.resource.name.clone());
            let texts = rendering(self.account, old).zip(rendering(drafted, new));
            if let Some(((base, live), (old_text, new_text))) = goal.edit.as_ref().zip(texts)
                && let Some(line) = beyond_edit((base, live), &old_text, &new_text)
            {
                let line = if old.author.secret { "a line".to_owned() } else { format!("`{line}`") };
                return Err(Error::invalid(format!(
                    "{file} on {host} would change by more than the edit: {line} would come or go"
                )));
            }
            others.insert((host, file));
        }
        Ok(others)
    }

    /// Tells the ledger that the live file is no hand edit any more.
    pub(super) async fn record(&self, goal: &Goal<'_>, proof: &Proof) -> Result<()> {
        let books = &proof.account.books;
        let (file, book) = (self.wish.resource, &books[books[proof.book].first_alike]);
        if !goal.merged {
            let is_it =
                |first: usize, resource: &Resource| first == book.first_alike && resource.whole() == *file;
            let mut faults = proof.run.commit(&proof.account, &is_it).await.into_iter();
            return faults
                .find(|fault| fault.message().contains(&format!(" on {}:", book.machine)))
                .map_or(Ok(()), Err);
        }
        // What was asked stays as it was, so that the repository's own change is pending.
        let tenures = self.surveyed.record.iter().flat_map(|record| &record.tenures);
        let entries =
            tenures.filter(|tenure| tenure.owner.project == goal.writer.owner.project).map(|tenure| Entry {
                resource: file.clone(),
                owner: tenure.owner.clone(),
                stakes: tenure.stakes.clone(),
                confirmed: true,
                complete: false,
            });
        Ledger { run: &proof.run, book }.call(Call::Commit(entries.collect())).await.map(drop)
    }
}

fn rendering(account: &Account, claimed: &Claimed) -> Option<String> {
    Some(String::from_utf8_lossy(account.renderings.get(claimed.claim.wants.get("content")?)?).into_owned())
}

fn fails_on(account: &Account, host: &str) -> Error {
    let why = account.notes.iter().filter(|note| note.owner.host == host).find_map(|note| match &note.kind {
        NoteKind::Failed(why) | NoteKind::Unreachable(why) => Some(format!(": {why}")),
        _ => None,
    });
    Error::invalid(format!(
        "with the edit, the playbook does not get as far on {host}{}",
        why.unwrap_or_default()
    ))
}

fn mismatch(goal: &Goal, result: Option<DiffSide>) -> Error {
    let (Some(DiffSide::Text(result)), Some((_, expected))) = (result, &goal.edit) else {
        return Error::invalid("with the edit, a run would still not give the live file");
    };
    let (line, text) = first_difference(&result, expected);
    Error::invalid(format!(
        "with the edit, a run would not give the live file: line {line} would be `{text}`"
    ))
    .with_hint("that line may be in a loop, or come from a variable")
}

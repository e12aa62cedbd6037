//! A file that holds a secret shows no content, whichever task changes it, and no name tells of a secret.

use aplomb_protocol::ledger::{Author, Key};
use aplomb_protocol::{Claim, DiffSide, Outcome, Resource, ResourceKind};

use super::Book;

/// Puts names that are fit to be shown in place of those that modules give to secret lines.
pub(crate) fn rename_secret_lines(outcome: &mut Outcome, book: Option<&Book>) {
    let claimed = outcome.claims.iter_mut().map(|claim| &mut claim.resource);
    for resource in claimed.chain(outcome.differences.iter_mut().map(|difference| &mut difference.resource)) {
        match book {
            Some(book) => book.rename(resource),
            None => Key::default().rename(resource),
        }
    }
}

impl Book {
    fn rename(&self, resource: &mut Resource) {
        if self.key() != Key::default() {
            return self.key().rename(resource);
        }
        resource.replace_mark(|name| {
            let mut numbers = self.new_lines.borrow_mut();
            let next = numbers.len() + 1;
            format!("new{}", numbers.entry(name.to_owned()).or_insert(next))
        });
    }

    pub(crate) fn is_secret_file(&self, path: &str) -> bool {
        self.secrets.borrow().contains(&Resource::new(ResourceKind::File, path))
    }

    pub(crate) fn withhold_secrets(&self, outcome: &mut Outcome, author: &Author) {
        let is_text =
            |claim: &&Claim| claim.resource.kind == ResourceKind::Line || claim.wants.contains_key("content");
        let mut files = outcome.claims.iter().filter(is_text).map(|claim| claim.resource.whole());
        let mut secrets = self.secrets.borrow_mut();
        if author.secret {
            secrets.extend(files);
        } else if !outcome.diffs.is_empty() && files.any(|file| secrets.contains(&file)) {
            for diff in &mut outcome.diffs {
                (diff.before, diff.after) = (DiffSide::Secret, DiffSide::Secret);
            }
        }
    }
}

//! A file that holds a secret shows no content, whichever task changes it.

use aplomb_protocol::ledger::Author;
use aplomb_protocol::{Claim, DiffSide, Outcome, Resource, ResourceKind};

use super::Book;

impl Book {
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

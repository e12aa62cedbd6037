//! A secret that comes back from a host is a secret again.

use aplomb_protocol::{Data, Request};
use aplomb_template::{Dict, Value};

use super::{Call, Execution};
use crate::run::Run;

/// The return values that repeat what a host holds or a program printed.
const ECHOES: [&str; 6] = ["stdout", "stdout_lines", "stderr", "stderr_lines", "content", "json"];

const PATHS: [&str; 3] = ["path", "src", "dest"];

impl Call {
    /// The request, to be sent. What tells whether its answer is secret stays behind.
    pub(super) fn take_request(&mut self) -> Request {
        let request = std::mem::take(&mut self.request);
        self.request.secret = request.secret;
        if request.detailed {
            let paths = request.args.iter().filter(|(name, _)| PATHS.contains(&name.as_str()));
            self.request.args = paths.map(|(name, path)| (name.clone(), path.clone())).collect();
            self.request.module.clone_from(&request.module);
        }
        request
    }
}

impl Execution<'_> {
    pub(super) fn mark_secrets(&self, fields: &mut Dict, call: &Call, book: Option<usize>) {
        let run = self.flow.run;
        if !fields.is_empty() && (call.request.secret || self.names_secret_file(call, book)) {
            hide_digests(run, fields);
            if let Some(content) =
                fields.get_mut("content").filter(|_| call.request.module == "slurp" && !call.is_relayed)
            {
                *content = run.secret(content.to_string()).into();
            }
        }
        for name in ECHOES.into_iter().filter(|_| !call.is_relayed) {
            if let Some(value) = fields.get_mut(name) {
                *value = run.loader.with_secrets_marked(std::mem::take(value));
            }
        }
    }

    fn names_secret_file(&self, call: &Call, book: Option<usize>) -> bool {
        let Some((ledgers, book)) = self.flow.run.ledgers.as_ref().zip(book) else { return false };
        PATHS.into_iter().any(|name| match call.request.args.get(name) {
            Some(Data::Str(path)) => ledgers.account.borrow().books[book].is_secret_file(path),
            _ => false,
        })
    }
}

/// A plain digest would let anyone test guesses. The playbook still gets it, and it is masked wherever it is shown.
fn hide_digests(run: &Run, fields: &Dict) {
    for (name, value) in fields {
        let is_digest =
            name.as_str().is_some_and(|name| name.contains("checksum") || name.contains("md5sum"));
        match value {
            Value::Str(digest) if is_digest => run.loader.masker().add(digest),
            Value::Dict(inner) if name.as_str() == Some("stat") => hide_digests(run, inner),
            _ => {}
        }
    }
}

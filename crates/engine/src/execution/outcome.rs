//! From what a host answered to the task's result.

use aplomb_protocol::ledger::Hold;
use aplomb_protocol::{self as protocol, DiffSide, Digest, Fields, Outcome, Remark};
use aplomb_pytext::split_lines;
use aplomb_template::limits::list_of;
use aplomb_template::{Dict, Error, Value, dict};
use aplomb_transport::Content;

use super::{Call, Effect, Execution, Reply};
use crate::Status;
use crate::actions::is_command;
use crate::convert::{from_data, from_data_like, from_diffs};
use crate::ledger::{explain_refusal, show_time};
use crate::variables::{Learning, not_yet_known};

/// Of one result.
const MAX_WARNINGS: usize = 1000;

impl Execution<'_> {
    pub(super) fn reply(&self, mut outcome: Outcome, call: &mut Call, book: Option<usize>) -> Reply {
        if let Some(refusal) = outcome.refusal {
            return explain_refusal(&call.manner.access.machine, &[*refusal]);
        }
        // A command that really ran has a result.
        let is_dry = call.manner.template.check && !call.is_probe && !call.is_relayed;
        outcome.remarks.retain(|remark| is_dry || !leaves_result_unknown(remark));
        if self.flow.pretends() && outcome.remarks.iter().any(leaves_result_unknown) {
            return Reply { remarks: outcome.remarks, ..Reply::of_error(not_yet_known()) };
        }
        self.heed_ledger(&mut outcome, call, book);
        self.tell_of_holds(&outcome.remarks, &call.manner.access.machine);
        let warnings = std::mem::take(&mut outcome.warnings);
        warnings.iter().take(MAX_WARNINGS).for_each(|warning| self.warn(Error::invalid(warning)));
        if warnings.len() > MAX_WARNINGS {
            self.warn(Error::invalid(format!(
                "{} more warnings are not shown",
                warnings.len() - MAX_WARNINGS
            )));
        }
        let status = match outcome.status {
            protocol::Status::Ok => Status::Ok,
            protocol::Status::Failed => Status::Failed,
            protocol::Status::Skipped => Status::Skipped,
        };
        if !self.is_scout() && !call.is_relayed {
            self.count_comparison(&outcome);
        }
        let read = self.task.register.is_some()
            || self.flow.run.options.full_results
            || call.download.is_some()
            || call.is_relayed
            || call.waits;
        if !read && status != Status::Failed {
            outcome.fields.retain(|name, _| name == "ansible_facts");
        }
        for diff in &mut outcome.diffs {
            if let DiffSide::Payload(digest) = diff.after {
                diff.after = call.side(&digest);
            }
        }
        let Outcome { changed, fields, differences, diffs, claims, remarks, .. } = outcome;
        let signed = book
            .zip(call.author.clone())
            .map(|(book, author)| (book, call.manner.access.machine.clone(), author));
        let probed = call.is_probe;
        let mut reply = Reply {
            status,
            changed,
            fields: self.read_fields(fields),
            differences,
            diffs,
            claims,
            remarks,
            signed,
            probed,
            ..Reply::default()
        };
        if self.task.register.is_some() && !warnings.is_empty() {
            reply.fields.insert("warnings".into(), warnings.into_iter().collect());
        }
        // A view may have asked for the diff, which the playbook must not see.
        if call.request.module == "file" && !self.is_diff_asked() {
            reply.fields.shift_remove("diff");
        }
        if self.task.register.is_some() && self.is_diff_asked() {
            let diff = from_diffs(&self.task.action.name, &reply.diffs);
            reply.fields.extend(diff.map(|diff| ("diff".into(), diff)));
        }
        for stream in ["stdout", "stderr"] {
            match reply.fields.get(stream).and_then(Value::as_str).map(|text| list_of(split_lines(text))) {
                Some(Ok(lines)) => _ = reply.fields.insert(format!("{stream}_lines").into(), lines),
                Some(Err(error)) => self.warn(error.context(format_args!("there is no `{stream}_lines`"))),
                None => {}
            }
        }
        self.mark_secrets(&mut reply.fields, call, book);
        if let Some(Value::Dict(facts)) = reply.fields.get("ansible_facts") {
            match self.facts_owner() {
                Ok(owner) => {
                    reply.effect =
                        Some(Effect::Learn { how: Learning::Gathered, variables: facts.clone(), owner })
                }
                Err(error) => return Reply::of_error(error),
            }
        }
        match call.download.take() {
            Some(download) => download
                .finish(self.flow.run, reply)
                .unwrap_or_else(|error| Reply::failed(dict! { "msg" => error.message() })),
            None => reply,
        }
    }

    /// Every host's facts are kept to the end of the run, and share their texts with those that came before.
    fn read_fields(&self, fields: Fields) -> Dict {
        let mut latest = self.flow.run.latest_facts.borrow_mut();
        let entry = |(name, data): (String, _)| {
            if name != "ansible_facts" {
                return (name.into(), from_data(data));
            }
            *latest = from_data_like(data, Some(&latest));
            (name.into(), latest.clone())
        };
        fields.into_iter().map(entry).collect()
    }

    fn heed_ledger(&self, outcome: &mut Outcome, call: &Call, book: Option<usize>) {
        let run = self.flow.run;
        let book = run.ledgers.as_ref().zip(book).map(|(all, book)| all.account.borrow().books[book].clone());
        crate::ledger::rename_secret_lines(outcome, book.as_deref());
        let (Some(book), Some(author)) = (book, &call.author) else { return };
        book.withhold_secrets(outcome, author);
        let dry = run.dry_apply().filter(|_| call.manner.template.check);
        if let Some(refusal) = dry.and_then(|options| book.foretell(outcome, author, options))
            && let Some(error) = explain_refusal(&call.manner.access.machine, &[refusal]).error
        {
            self.warn(Error::invalid(format!("a real run would be refused: {}", error.message())));
        }
    }

    fn count_comparison(&self, outcome: &Outcome) {
        let run = self.flow.run;
        if outcome.remarks.iter().any(|remark| matches!(remark, Remark::NotCompared(_))) {
            run.not_compared.update(|count| count + 1);
        } else if !outcome.claims.is_empty() || is_command(self.task.action.module()) {
            run.any_compared.set(true);
        }
        let is_held = outcome.remarks.iter().any(|remark| matches!(remark, Remark::Held(_)));
        run.any_differs.update(|any| any || !is_held && outcome.claims.iter().any(|claim| claim.differs));
    }

    fn tell_of_holds(&self, remarks: &[Remark], machine: &str) {
        for remark in remarks.iter().filter(|_| !self.is_scout()) {
            if let Remark::Held(Hold { resource, reason, by, until, .. }) = remark {
                let until = show_time(*until);
                let message = format!(
                    "{resource} on {machine} was left as it is: {by} holds it until {until} ({reason})"
                );
                self.flow.run.warn(
                    Error::invalid(message)
                        .with_hint(format!("`aplomb release {machine} {resource}` ends the hold")),
                );
            }
        }
    }
}

fn leaves_result_unknown(remark: &Remark) -> bool {
    matches!(remark, Remark::NotCompared(_) | Remark::CommandDue)
}

impl Call {
    fn side(&self, digest: &Digest) -> DiffSide {
        match self.contents.iter().find(|(known, _)| known == digest).map(|(_, content)| content) {
            Some(Content::Bytes(bytes)) => DiffSide::of(bytes),
            Some(Content::File(path))
                if path.metadata().is_ok_and(|file| file.len() <= DiffSide::MAX_BYTES) =>
            {
                std::fs::read(path).map_or(DiffSide::Binary, |bytes| DiffSide::of(&bytes))
            }
            _ => DiffSide::TooLarge,
        }
    }
}

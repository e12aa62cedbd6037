//! Sending a task's requests, or finding their answers among those observed ahead.

use std::collections::HashMap;
use std::io;

use aplomb_protocol::{DiffSide, Digest, Outcome, Request};
use aplomb_template::{Dict, Error};
use aplomb_transport::{Client, Content};

use super::{Call, Execution, Mode, Reply};
use crate::ahead::{self, Findings};
use crate::ledger::explain_refusal;
use crate::variables::not_yet_known;
use crate::{Event, Status};

type OnReply<'a, 'r> = dyn FnMut(&mut Execution<'r>, Reply) + 'a;

fn unreachable(error: &aplomb_transport::Error) -> Reply {
    let fault = error.hint.iter().fold(Error::invalid(&error.message), Error::with_hint);
    Reply { status: Status::Unreachable, ..Reply::of_error(fault) }
}

impl<'r> Execution<'r> {
    pub(crate) async fn send_one(&mut self, call: Call) -> Reply {
        let mut only = Reply::default();
        self.send(vec![call], &mut |_, reply| only = reply).await;
        only
    }

    /// Gives exactly one reply for each call, in order. All calls share a route.
    pub(super) async fn send(&mut self, calls: Vec<Call>, on_reply: &mut OnReply<'_, 'r>) {
        let (run, host) = (self.flow.run, self.host);
        let _turn = match calls.first().filter(|_| !self.is_scout()) {
            Some(first) => run.links.turn(&first.manner.access.route, &first.request.module).await,
            None => None,
        };
        let book = match self.enter_machine(&calls).await {
            Ok(book) => book,
            Err(stop) => {
                on_reply(self, *stop);
                return calls.iter().skip(1).for_each(|_| on_reply(self, Reply::skipped(Dict::default())));
            }
        };
        let mut unanswered = Vec::new();
        for mut call in calls {
            if let Some(book) = book.filter(|_| unanswered.is_empty() && call.may_be_recalled())
                && let Some(reply) = Box::pin(self.recall_download(&mut call, book)).await
            {
                on_reply(self, reply);
                continue;
            }
            let known = match self.mode {
                Mode::Scout(findings) => Some(findings.borrow_mut().consider(&run.host(host).window, &call)),
                // After one request that may write, what was observed for the next is suspect.
                Mode::Real { .. } if !unanswered.is_empty() => None,
                Mode::Real { .. } => run
                    .host_mut(host)
                    .window
                    .take(run.writes(), &call.manner.access.route, &call.request)
                    .map(Some),
            };
            match known {
                Some(Some(outcome)) => {
                    let reply = self.reply(outcome, &mut call, book);
                    on_reply(self, reply);
                }
                Some(None) => on_reply(self, Reply::of_error(not_yet_known())),
                None => unanswered.push(call),
            }
        }
        if !unanswered.is_empty() {
            Box::pin(self.exchange(unanswered, book, on_reply)).await;
        }
    }

    /// Opens the ledger of the calls' machine before anything can be written there, and gives its book.
    async fn enter_machine(&self, calls: &[Call]) -> Result<Option<usize>, Box<Reply>> {
        let (run, host) = (self.flow.run, self.host);
        let (Some(ledgers), Some(first), false) = (&run.ledgers, calls.first(), self.is_scout()) else {
            return Ok(None);
        };
        let access = &first.manner.access;
        let book = match ledgers.book_for(&access.route) {
            Some(book) => book,
            None => {
                let findings = self.scout(calls, true);
                let (ahead, writes) =
                    (findings.as_ref().map(Findings::requests).unwrap_or_default(), run.writes());
                let (book, answers) = Box::pin(run.open_book(ledgers, access, ahead))
                    .await
                    .map_err(|error| unreachable(&error))?;
                findings.into_iter().zip([answers]).for_each(|(findings, answers)| {
                    run.host_mut(host).window.fill(writes, findings, answers)
                });
                book
            }
        };
        if !first.manner.is_delegated {
            self.flow.enter_book(host, book);
        }
        if run.host_mut(host).books.insert(book) {
            let opened = ledgers.account.borrow().books[book].clone();
            Box::pin(run.learn_rivals(&opened)).await;
            let refusals = Box::pin(run.threatened_edits(ledgers, &opened)).await;
            if !refusals.is_empty() {
                return Err(explain_refusal(&access.machine, &refusals).into());
            }
        }
        Ok(Some(book))
    }

    /// What to observe behind `calls`; with `inclusive`, starting with themselves.
    fn scout(&self, calls: &[Call], inclusive: bool) -> Option<Findings> {
        let Mode::Real { rest, alone, .. } = self.mode else { return None };
        calls.first().filter(|call| !call.is_relayed)?;
        ahead::scout(self, calls, inclusive, rest, alone)
    }

    async fn exchange(&mut self, mut calls: Vec<Call>, book: Option<usize>, on_reply: &mut OnReply<'_, 'r>) {
        let (run, host, manner) = (self.flow.run, self.host, calls[0].manner.clone());
        let findings = self.scout(&calls, false);
        let mut link = run.links.lease(&manner.access.route).await;
        let mut requests = match book {
            Some(book) => self.preface(book, link.is_new()),
            None => {
                Vec::from_iter(link.is_new().then(|| run.options.passes.opening(&manner.access)).flatten())
            }
        };
        let is_handler = matches!(self.mode, Mode::Real { heading, .. } if heading.is_handler);
        let preface = requests.len();
        for call in &mut calls {
            call.request.ticket = book.and_then(|book| self.ticket(book, call));
            call.request.purport = self.purport(call, is_handler);
            call.notifies = call.request.ticket.iter().flat_map(|ticket| ticket.notifies.clone()).collect();
            requests.push(call.take_request());
        }
        let ahead = findings.as_ref().map(Findings::requests).unwrap_or_default();
        let (writes, unfinished_line) = (run.writes(), Vec::new());
        let mut receiver = Receiver {
            execution: self,
            calls,
            preface,
            book,
            on_reply,
            index: None,
            unfinished_line,
            answered: 0,
            writes,
        };
        match link.exchange(&requests, ahead, &mut receiver).await {
            // They hold only if every write since the message left was this exchange's own.
            Ok(answers) => findings.into_iter().zip([answers]).for_each(|(findings, answers)| {
                run.host_mut(host).window.fill(receiver.writes, findings, answers);
            }),
            Err(error) => {
                run.note_write();
                for _ in receiver.answered..receiver.calls.len() {
                    (receiver.on_reply)(receiver.execution, unreachable(&error));
                }
            }
        }
    }

    /// What the ledger must hear before the task's own requests.
    fn preface(&self, book: usize, new_session: bool) -> Vec<Request> {
        let Some(ledgers) = &self.flow.run.ledgers else { return Vec::new() };
        let opened = ledgers.account.borrow().books[book].clone();
        let debts = &mut self.flow.run.host_mut(self.host).debts;
        let is_own =
            debts.book == Some(book) && ledgers.options.write_within.is_some() && opened.opened.is_ok();
        let corrections = if is_own { debts.corrections() } else { Vec::new() };
        let opening = new_session.then(|| opened.opening.clone());
        opening.into_iter().chain(corrections.into_iter().map(|call| opened.request(call))).collect()
    }
}

struct Receiver<'a, 'b, 'r> {
    execution: &'a mut Execution<'r>,
    /// Without their requests, which are on their way.
    calls: Vec<Call>,
    /// How many requests for the ledger come before them.
    preface: usize,
    book: Option<usize>,
    on_reply: &'a mut OnReply<'b, 'r>,
    /// All the calls' content, made when the host first asks for any.
    index: Option<HashMap<Digest, Content>>,
    /// Output after the last line end.
    unfinished_line: Vec<u8>,
    answered: usize,
    /// The run's count of writes when the message left, plus this exchange's own.
    writes: u64,
}

impl Receiver<'_, '_, '_> {
    fn show(&self, lines: &[u8]) {
        let run = self.execution.flow.run;
        if let Mode::Real { heading, .. } = self.execution.mode
            && !lines.is_empty()
        {
            let text = run.loader.masker().mask(&String::from_utf8_lossy(lines)).into_owned();
            run.emit(Event::Output { task: heading.clone(), host: run.name(self.execution.host), text });
        }
    }
}

impl Client for Receiver<'_, '_, '_> {
    fn content(&mut self, digest: &Digest) -> Option<Content> {
        let all = || self.calls.iter().flat_map(|call| call.contents.iter().cloned()).collect();
        self.index.get_or_insert_with(all).get(digest).cloned()
    }

    fn outcome(&mut self, index: usize, outcome: Outcome) {
        let unfinished = std::mem::take(&mut self.unfinished_line);
        self.show(&unfinished);
        let Some(index) = index.checked_sub(self.preface) else { return };
        let (run, call) = (self.execution.flow.run, &mut self.calls[index]);
        if outcome.wrote {
            run.note_write();
            self.writes += 1;
            run.host_mut(self.execution.host).debts.assume_recorded(&call.notifies);
            if let Some((ledgers, book)) =
                run.ledgers.as_ref().zip(self.book).filter(|_| !call.manner.template.check)
            {
                ledgers.account.borrow_mut().written.insert(book);
            }
        }
        self.answered = index + 1;
        let reply = self.execution.reply(outcome, call, self.book);
        (self.on_reply)(self.execution, reply);
    }

    /// Only whole lines are shown, so that no secret is cut in two before it is masked.
    fn output(&mut self, _: usize, text: &[u8]) {
        let pending = &mut self.unfinished_line;
        let Some(last) = text.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) else {
            return pending
                .extend(text.iter().take((DiffSide::MAX_BYTES as usize).saturating_sub(pending.len())));
        };
        let mut lines = std::mem::replace(pending, text[last + 1..].to_vec());
        lines.extend(&text[..=last]);
        self.show(&lines);
    }

    fn fetched(&mut self, index: usize, bytes: &[u8]) -> io::Result<()> {
        let download = index.checked_sub(self.preface).and_then(|index| self.calls[index].download.as_mut());
        download.ok_or_else(|| io::Error::other("the host sent a file that was not asked for"))?.write(bytes)
    }
}

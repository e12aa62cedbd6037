//! Finds the session's ledger. It is open in this worker, in a child of it, or somewhere behind its parent.

use std::sync::{Mutex, MutexGuard, TryLockError};

use aplomb_ledger::{Ledger, NO_APPROVAL, unapproved};
use aplomb_modules::Host;
use aplomb_modules::warden::Warden;
use aplomb_protocol::consult::{Consultation, Ruling};
use aplomb_protocol::ledger::{Answer, Call, Refusal, Ticket};
use aplomb_protocol::{Outcome, Request};
use aplomb_pytext::lock;

use crate::escalation::{Child, ask};
use crate::link::Link;
use crate::switch;

const NOT_OPEN: &str = "No ledger is open in this session, or its worker was lost.";

/// Or why it could not be opened.
type Opened = Result<Ledger, String>;

#[derive(Default)]
pub struct Keeper {
    own: Mutex<Option<Opened>>,
    /// The child that has the ledger, while another worker runs tasks.
    pub child: Mutex<Option<Child>>,
}

impl Keeper {
    /// Only a dismissed thread can be in the way, and it may never come back.
    fn own(&self) -> Result<MutexGuard<'_, Option<Opened>>, String> {
        match self.own.try_lock() {
            Ok(own) => Ok(own),
            Err(TryLockError::Poisoned(own)) => Ok(own.into_inner()),
            Err(TryLockError::WouldBlock) => {
                Err("The ledger is still busy with a task that timed out.".to_owned())
            }
        }
    }

    pub fn close(&self) {
        self.own().into_iter().for_each(|mut own| *own = None);
    }

    /// Answers a request for the ledger that was routed to this worker.
    pub fn call(&self, call: &Call, request: &Request, host: &mut Host) -> Outcome {
        host.begin(request);
        let wrote = matches!(call, Call::Prune { dry_run: false, .. } | Call::Undo { dry_run: false, .. });
        match self.answer(call, request, host) {
            Ok(answer) => Outcome { answer: Some(answer.into()), wrote, ..Outcome::default() },
            Err(why) => Outcome { wrote, refusal: Some(why.clone().into()), ..Outcome::failed(why) },
        }
    }

    fn answer(&self, call: &Call, request: &Request, host: &mut Host) -> Result<Answer, String> {
        let mut own = self.own()?;
        if let Call::Open(open) = call {
            // The old one's lock goes first.
            *own = None;
            let (ledger, opened) =
                Ledger::open(open, host).inspect_err(|why| *own = Some(Err(why.clone())))?;
            *own = Some(Ok(ledger));
            return Ok(Answer::Opened(opened.into()));
        }
        let ledger = own.as_mut().ok_or(NOT_OPEN)?.as_mut().map_err(|why| why.clone())?;
        match (call, &request.ticket) {
            (Call::Consult { writer, consultation }, Some(ticket)) => {
                Ok(Answer::Ruled(ledger.consult(ticket, *writer, consultation, host)))
            }
            (Call::Switch(order), _) => Ok(Answer::Switch(switch::answer(ledger, order, host)?.into())),
            _ => ledger.answer(call, host),
        }
    }

    /// Keeps the files of a secret request out of surveys, though they may have no record yet.
    pub fn note_secrets(&self, outcome: &Outcome) {
        if let Ok(Some(Ok(ledger))) = self.own().as_deref_mut() {
            ledger.note_secrets(&outcome.claims);
        }
    }
}

impl Link {
    /// For a write by the user `writer`, who is `None` for root.
    pub fn consult_for(
        &self,
        writer: Option<u32>,
        ticket: &Ticket,
        consultation: Consultation,
        host: &mut Host,
    ) -> Ruling {
        if let Some(own) = self.keeper.own()?.as_mut() {
            return own.as_mut().map_err(|why| why.clone())?.consult(ticket, writer, &consultation, host);
        }
        if self.has_parent {
            let ruling = self.input().consult(self, consultation);
            return ruling.map_err(|error| format!("The ledger cannot be reached: {error}"))?;
        }
        let Some(mut child) = lock(&self.keeper.child).take() else {
            let is_asking = matches!(consultation, Consultation::Ask(_));
            return Err(if is_asking { unapproved(NO_APPROVAL) } else { NOT_OPEN.to_owned() }.into());
        };
        let call = Some(Call::Consult { writer, consultation }.into());
        let request = Request { call, ticket: Some(ticket.clone().into()), ..Request::default() };
        let outcome = ask(self, &mut child, request)
            .map_err(|error| format!("The ledger's worker was lost: {error}"))?;
        *lock(&self.keeper.child) = Some(child);
        let crashed = || Refusal::Ledger("The ledger's worker gave no answer.".to_owned()).into();
        match outcome.answer.map(|answer| *answer) {
            Some(Answer::Ruled(ruling)) => ruling,
            _ => Err(outcome.refusal.unwrap_or_else(crashed)),
        }
    }
}

impl Warden for Link {
    fn consult(&self, ticket: &Ticket, consultation: Consultation, host: &mut Host) -> Ruling {
        // A thread that was dismissed leaves here.
        host.controller.keep_alive();
        let uid = rustix::process::geteuid();
        self.consult_for((!uid.is_root()).then(|| uid.as_raw()), ticket, consultation, host)
    }
}

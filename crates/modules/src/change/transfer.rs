//! The changes that a server or another program carries out: requests, checkouts and Python packages.

use std::path::PathBuf;
use std::time::Instant;

use aplomb_protocol::{Difference, Remark};

use super::checkout::Checkout;
use super::package::PackageChange;
use super::{Change, Effect};
use crate::host::network::Scratch;
use crate::host::process::Command;
use crate::http::{Body, Keep, Request, Response};
use crate::{Failure, Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub work: Work,
    /// What it is known to put right.
    pub differences: Vec<Difference>,
    /// Why it happens, if it has no differences.
    pub remark: Option<Remark>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// The module then finds the answer in [`Host::answer`].
    Send {
        request: Request,
        /// The body is the payload's file.
        sends_payload: bool,
        /// The body of the answer goes to a file.
        saves: bool,
    },
    Checkout(Checkout),
    /// Programs that run in turn, until one fails. [`Effect::output`] is that of the last that ran.
    Run(Vec<Command>),
    /// Fetches the package lists after their sources changed. If that fails, `undo` puts the old ones back.
    Refresh {
        refresh: PackageChange,
        undo: Vec<Change>,
    },
}

impl From<Transfer> for Change {
    fn from(transfer: Transfer) -> Change {
        Change::Transfer(Box::new(transfer))
    }
}

impl Transfer {
    pub(super) fn apply(&self, host: &mut Host) -> Result<Effect> {
        let effect = match &self.work {
            Work::Send { request, sends_payload, saves } => {
                send(request.clone(), *sends_payload, *saves, host)
            }
            Work::Checkout(checkout) => checkout.apply(host),
            Work::Run(commands) => run(commands, host),
            Work::Refresh { refresh, undo } => refresh.apply(host).or_else(|failure| {
                undo.iter().try_for_each(|change| change.apply(host).map(drop))?;
                Err(failure)
            }),
        };
        host.forget();
        effect
    }

    pub(super) fn pretend(&self, host: &mut Host) {
        if let Some(difference) = self.differences.first() {
            host.pretend_pending(format!("fetching {}", difference.resource));
        }
    }

    pub(super) fn counts_as_changed(&self) -> bool {
        !self.differences.is_empty() || matches!(self.work, Work::Run(_))
    }
}

fn send(mut request: Request, sends_payload: bool, saves: bool, host: &mut Host) -> Result<Effect> {
    let scratch = (sends_payload || saves).then(|| host.scratch(None)).transpose()?;
    let mut saved = None;
    if let Some(scratch) = &scratch {
        if sends_payload {
            let blob = host.payload.ok_or_else(|| Failure::new("The controller sent no file."))?;
            request.body = Some(Body::File(host.receive(&blob, scratch)?));
        }
        if saves {
            request.keep = Keep::In(saved.insert(scratch.file("answer")?.0).clone());
        }
    }
    let start = Instant::now();
    let response = host.exchange(request)?;
    host.answer = Some(Answer { response, saved, seconds: start.elapsed().as_secs(), _scratch: scratch });
    Ok(Effect::default())
}

/// What came of [`Work::Send`].
pub struct Answer {
    pub response: Response,
    /// Holds the body of a success.
    pub saved: Option<PathBuf>,
    pub seconds: u64,
    _scratch: Option<Scratch>,
}

fn run(commands: &[Command], host: &mut Host) -> Result<Effect> {
    let mut effect = Effect::default();
    for command in commands {
        if effect.output.insert(host.run(command)?).rc != 0 {
            break;
        }
    }
    Ok(effect)
}

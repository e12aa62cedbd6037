//! The program that runs modules on a host. It takes batches on standard input and replies on standard output.

mod batch;
mod escalation;
mod install;
mod job;
mod keeper;
mod link;
mod runner;
mod supply;
mod switch;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use aplomb_modules::{Peer, jobs};
use aplomb_protocol::bootstrap::{SERVE, SERVE_ESCALATED};
use aplomb_protocol::message::Reply;

use crate::escalation::{Children, Program, aside};
use crate::link::Link;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let result = match &arguments[..] {
        [this, verb, place] if verb == "install" => install::install(Path::new(this), Path::new(place)),
        [_, verb, result] if verb == jobs::DETACH => job::detach(Path::new(result)),
        [_, verb, result] if verb == jobs::RUN => job::run(Path::new(result)),
        [_, verb, folder] if verb == switch::DETACH => switch::detach(Path::new(folder)),
        [_, verb, folder] if verb == switch::WATCH => switch::watch(Path::new(folder)),
        [_, verb] if verb == switch::DEED => switch::carry_out(),
        [this, verb, build_id] if verb == SERVE || verb == SERVE_ESCALATED => {
            if verb == SERVE_ESCALATED {
                escalation::settle_in();
            }
            Program::open(Path::new(this), &build_id.to_string_lossy())
                .and_then(|program| serve(program, verb == SERVE_ESCALATED))
        }
        _ => Err(io::Error::other("only aplomb starts this program")),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // There is nowhere else to say it.
    let _ = writeln!(io::stderr(), "aplomb-worker: {error}");
    ExitCode::FAILURE
}

fn serve(program: Program, has_parent: bool) -> io::Result<()> {
    let link = Link::take_standard_streams(has_parent)?;
    let mut children = Children::new(program);
    let mut parent = Peer::trusted();
    while let Some(batch) = link.next_batch(|fact| aside(link, |host| parent.hear(fact, host)))? {
        batch::answer(link, batch, &mut children)?;
        if has_parent {
            let send = |fact: &[u8]| {
                link.send(&Reply::Pretended(fact));
                Ok(())
            };
            aside(link, |host| parent.tell(host, send))?;
        }
        link.finish_batch()?;
    }
    Ok(())
}

//! Exit codes. Where Ansible has one, they are Ansible's.

use aplomb_engine::Summary;
use aplomb_fleet::Verdict;
use aplomb_template::Error;

use crate::view;

pub const ERROR: u8 = 1;
pub const HOST_FAILED: u8 = 2;
pub const BAD_USAGE: u8 = 2;
pub const HOST_UNREACHABLE: u8 = 4;
pub const UNREADABLE_PLAYBOOK: u8 = 4;
pub const BAD_FLAGS: u8 = 5;
pub const DRIFT: u8 = 2;
pub const FINDINGS: u8 = 2;
pub const UNKNOWN: u8 = 3;
pub const HALTED_AND_RESTORED: u8 = 6;
pub const HALTED_NOT_RESTORED: u8 = 7;
pub const REFUSED: u8 = 10;
pub const STALE: u8 = 11;
pub const BLOCKED: u8 = 12;
pub const RED_GATE: u8 = 13;
pub const INTERRUPTED: u8 = 99;
pub const UNEXPECTED: u8 = 250;

/// Why a command ended early.
pub struct Stop {
    pub error: Error,
    pub code: u8,
}

impl Stop {
    /// The flags are well formed, and ask for what cannot be done.
    pub fn of_flags(error: Error) -> Stop {
        Stop { error, code: BAD_FLAGS }
    }

    pub fn interrupted() -> Stop {
        Stop { error: Error::invalid("interrupted"), code: INTERRUPTED }
    }

    /// Ansible's codes for faults would be read as verdicts.
    pub fn without_verdict(self) -> Stop {
        if self.code == INTERRUPTED { self } else { self.error.into() }
    }
}

pub type Outcome = Result<u8, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop { error, code: ERROR }
    }
}

pub fn code_of(outcome: Outcome) -> u8 {
    outcome.unwrap_or_else(|stop| {
        view::print_error(&stop.error);
        stop.code
    })
}

/// Output that was lost, as on a full disk, is no success.
pub fn after_output(code: u8) -> u8 {
    let Err(error) = view::finish() else { return code };
    view::print_error(&Error::invalid(format!("cannot write to standard output: {error}")));
    code.max(ERROR)
}

pub fn of_verdict(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Agrees => 0,
        Verdict::Drift => DRIFT,
        Verdict::Unknown => UNKNOWN,
    }
}

pub fn of_run(summary: &Summary) -> u8 {
    match summary {
        Summary { any_unreachable: true, .. } => HOST_UNREACHABLE,
        Summary { any_failed: true, .. } => HOST_FAILED,
        _ => 0,
    }
}

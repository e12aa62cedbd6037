//! Reports, orders, policy, approvals and a dashboard for many teams.

mod access;
mod agents;
mod app;
mod audit;
mod backup;
mod bodies;
mod bus;
pub mod commands;
mod dashboard;
mod events;
mod failure;
mod input;
mod listen;
mod login;
mod metrics;
mod openapi;
mod orders;
mod plans;
mod policies;
mod reports;
mod rollouts;
pub mod routes;
mod shares;
mod store;
mod stream;

use std::fmt::Display;
use std::io::Write;

/// One line on standard error, which systemd puts in the journal.
fn log(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", message.to_string().replace(char::is_control, " "));
}

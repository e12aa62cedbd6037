//! Real servers on loopback, gone when they are dropped or the test program dies.

mod postgres;
mod process;
mod server;
mod visitor;

pub use postgres::Postgres;
pub use process::{Daemon, free_port, wait_until};
pub use server::{Answer, Server, Storage};
pub use visitor::Visitor;

/// Runs the test on SQLite, then on PostgreSQL.
pub fn on_both(test: impl Fn(Server)) {
    for storage in [Storage::sqlite(), Storage::postgres()] {
        test(Server::start(storage, &[]));
    }
}

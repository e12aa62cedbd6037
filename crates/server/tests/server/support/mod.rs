//! Real servers on loopback, gone when they are dropped or the test program dies.

mod postgres;
mod process;
mod server;
mod visitor;

use std::time::Duration;

pub use postgres::Postgres;
pub use process::{Daemon, free_port};
pub use server::{Answer, Server, Storage};
pub use visitor::Visitor;

/// Runs the test on SQLite, then on PostgreSQL.
pub fn on_both(test: impl Fn(Server)) {
    for storage in [Storage::sqlite(), Storage::postgres()] {
        test(Server::start(storage, &[]));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let pause = |_: &u32| std::thread::sleep(Duration::from_millis(50));
    assert!((0..2400).inspect(pause).any(|_| holds()), "{what}");
}

//! Cedar policies over access and over the changes of a plan.

mod bench;
mod limits;
mod plan;
mod question;
mod rules;
mod shares;
#[cfg(test)]
mod tests;

pub use bench::{Bench, Caller};
pub use plan::Submission;
pub use question::Subject;
pub use rules::Rules;

/// What policies are validated against.
pub const SCHEMA: &str = include_str!("schema.cedarschema");

/// Cedar recurses with large frames. This is ample for what `limits` lets through.
const STACK_BYTES: usize = 64 << 20;

fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.map_err(|error| error.to_string())?.join().map_err(|_| "Cedar failed".to_owned())?
    })
}

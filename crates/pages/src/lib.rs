//! The dashboard and the drift report, as HTML. Each view is a pure function, and all that it is given is text.

pub mod assets;
mod frame;
pub mod links;
mod sign_in;

pub use sign_in::{SignIn, problem};

//! Tests of the running server.

mod admin;
mod login;
mod policy;
mod reports;
mod stream;
mod support;
mod upkeep;

//! Tests of the running server.

mod admin;
mod login;
mod reports;
mod stream;
mod support;
mod upkeep;

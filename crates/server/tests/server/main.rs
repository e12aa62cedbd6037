//! Tests of the running server.

mod admin;
mod dashboard;
mod login;
mod orders;
mod policy;
mod reports;
mod stream;
mod support;
mod upkeep;

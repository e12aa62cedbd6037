//! Tests of the running server.

mod admin;
mod login;
mod support;
mod upkeep;

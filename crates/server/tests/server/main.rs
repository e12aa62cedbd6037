//! Tests of the running server.

mod admin;
mod support;
mod upkeep;

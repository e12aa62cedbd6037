//! Tests of the running server.

mod admin;
mod dashboard;
mod isolation;
mod login;
mod orders;
mod plans;
mod policy;
mod replicas;
mod reports;
mod stream;
mod support;
mod upkeep;

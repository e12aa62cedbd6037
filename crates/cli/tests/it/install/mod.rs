//! The release files, the schema that they hold, and hosts that are not like the others.

mod odd_hosts;
mod packages;
mod schema;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    [odd_hosts::tests, packages::tests, schema::tests].into_iter().flat_map(|tests| tests()).collect()
}

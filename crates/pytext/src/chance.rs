//! Chance, for names and pauses that should differ. Keys and tokens come from `getrandom`.

use std::hash::{BuildHasher, RandomState};

pub fn random_number() -> u64 {
    RandomState::new().hash_one(())
}

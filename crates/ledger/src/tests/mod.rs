//! Real modules against a ledger in a scratch folder.

mod rig;
mod rules;
mod store;
mod switch;
mod taking_back;

pub use rig::Feed;

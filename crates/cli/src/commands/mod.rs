//! One file for each command.

pub mod adopt;
pub mod agent;
pub mod apply;
pub mod doc;
pub mod drift;
pub mod explain;
pub mod forget;
pub mod guard;
pub mod hold;
pub mod init;
pub mod inventory;
pub mod lint;
mod listing;
pub mod log;
pub mod plan;
pub mod promote;
pub mod prune;
pub mod pull;
pub mod react;
pub mod recover;
pub mod release;
pub mod rollout;
pub mod run;
pub mod secret;
pub mod stack;
pub mod undo;

//! The transport and the worker together. A script stands in for `ssh` and runs the command here, in a
//! temporary home, so that these tests need no host and no root.

mod deadlines;
mod delivery;
mod exchanges;
mod rig;

//! The static workers that `build.rs` has put into this program.

use std::path::Path;

use aplomb_transport::Workers;

include!(concat!(env!("OUT_DIR"), "/workers.rs"));

pub fn architectures() -> impl Iterator<Item = &'static str> {
    PROGRAMS.iter().map(|&(architecture, _)| architecture)
}

/// The embedded workers, and those in the folder that `APLOMB_WORKERS` names.
pub fn embedded() -> Workers {
    let workers = Workers::new(BUILD_ID, PROGRAMS);
    match std::env::var_os("APLOMB_WORKERS").filter(|folder| !folder.is_empty()) {
        Some(folder) => workers.with_folder(Path::new(&folder)),
        None => workers,
    }
}

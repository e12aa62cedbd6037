//! What `setup` knows about a host, read from its files and its kernel.

mod distribution;
mod folder;
mod managers;

pub use distribution::Distribution;
use folder::Folder;

pub fn distribution() -> Distribution {
    Distribution::read(&Folder::root())
}

/// The name of the module that manages this host's packages, such as `apt` or `dnf`, or `unknown`.
pub fn pkg_mgr() -> &'static str {
    let root = Folder::root();
    managers::package_manager(&root, &Distribution::read(&root))
}

/// Such as `systemd`, `sysvinit` or `openrc`. In a container it may be the name of any first process.
pub fn service_mgr() -> String {
    managers::service_manager(&Folder::root())
}

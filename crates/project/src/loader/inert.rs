//! A loader that opens no secret and runs none of the project's programs.

use std::path::{Path, PathBuf};

use aplomb_pytext::lock;
use aplomb_secrets::Vault;
use aplomb_secrets::sops::Format;

use super::Loader;

impl Loader {
    /// Sealed files, inventory scripts and inventory plugins read as empty, and vars plugins add nothing.
    pub fn inert(self) -> Loader {
        Loader { passed_over: Some(Default::default()), ..self }
    }

    /// By Ansible Vault or by SOPS.
    pub fn is_sealed(path: &Path, bytes: &[u8]) -> bool {
        Vault::is_sealed(bytes) || Format::of_sealed(path, bytes).is_some()
    }

    /// Whether to go on without a file. `is_closed` says whether it takes a key or a program to read.
    pub(crate) fn passes_over(&self, path: &Path, is_closed: impl FnOnce() -> bool) -> bool {
        let list = self.passed_over.as_ref().filter(|_| is_closed());
        list.inspect(|list| lock(list).push(path.to_owned())).is_some()
    }

    /// The files that read as empty since the last call.
    pub fn take_passed_over(&self) -> Vec<PathBuf> {
        self.passed_over.as_ref().map(|list| std::mem::take(&mut *lock(list))).unwrap_or_default()
    }
}

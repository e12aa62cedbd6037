//! A loader that opens no secret and runs none of the project's programs.

use std::path::{Path, PathBuf};

use aplomb_secrets::Vault;

use super::{Loader, lock};

/// How SOPS starts each value, in all of its formats.
const SOPS_VALUE: &str = "ENC[AES256_GCM,data:";

impl Loader {
    /// Sealed files, inventory scripts and inventory plugins read as empty, and vars plugins add nothing.
    pub fn inert(self) -> Loader {
        Loader { passed_over: Some(Default::default()), ..self }
    }

    /// By Ansible Vault or by SOPS.
    pub fn is_sealed(bytes: &[u8]) -> bool {
        let has_sops_seal = |text: &str| text.contains(SOPS_VALUE) && text.contains("lastmodified");
        Vault::is_sealed(bytes) || str::from_utf8(bytes).is_ok_and(has_sops_seal)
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

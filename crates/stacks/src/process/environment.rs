//! What a program is told through its environment.

use std::collections::BTreeMap;

use aplomb_pytext::wildcard;
use aplomb_template::{Result, Text};

use crate::Instance;

/// All that a stack with `credentials` inherits. Any other variable could be a provider's credential.
const HARMLESS: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_*",
    "XDG_*",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "CHECKPOINT_DISABLE",
    "TF_CLI_CONFIG_FILE",
    // Without it a new state would be written in clear.
    "TF_ENCRYPTION",
    "TF_PLUGIN_CACHE_DIR",
    "PACKER_CACHE_DIR",
    "PACKER_CONFIG_DIR",
    "PACKER_PLUGIN_PATH",
];
/// `TF_CLI_ARGS_plan=-refresh=false` would hide all drift, and a log holds secrets.
const NEVER: &[&str] = &["TF_CLI_ARGS*", "TF_WORKSPACE", "TF_DATA_DIR", "TF_LOG*", "PACKER_LOG*"];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// With the reading credentials, and no file of the repository is written.
    Compare,
    /// With the reading credentials.
    Plan,
    Apply,
}

pub struct Surroundings {
    pub variables: BTreeMap<String, String>,
    /// The names of those that came from a sealed file.
    pub sealed: Vec<String>,
}

impl Surroundings {
    pub fn of(instance: &Instance, purpose: Purpose) -> Result<Surroundings> {
        let credentials = match purpose {
            Purpose::Apply => instance.writing_credentials()?,
            Purpose::Compare | Purpose::Plan => instance.reading_credentials()?,
        };
        let entry = &instance.entry;
        let is_passed = |name: &str| {
            let mut passed = HARMLESS.iter().copied().chain(entry.pass_env.iter().map(Text::as_str));
            entry.credentials.is_none() || passed.any(|pattern| wildcard::matches(pattern, name))
        };
        let mut variables = instance.shared.environment.vars.clone();
        variables.retain(|name, _| is_passed(name));
        variables.extend(credentials.iter().map(|(name, value)| (name.clone(), value.to_string())));
        variables.retain(|name, _| !NEVER.iter().any(|pattern| wildcard::matches(pattern, name)));
        Ok(Surroundings { variables, sealed: credentials.into_iter().map(|(name, _)| name).collect() })
    }
}

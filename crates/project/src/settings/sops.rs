//! The options of the `community.sops` collection.

use aplomb_template::Result;

use super::Severity;
use super::given::Given;

/// An option, the settings that give it, and the variable through which SOPS takes it.
pub const KEY_OPTIONS: [(&str, &str, &str); 15] = [
    ("age_key", "ANSIBLE_SOPS_AGE_KEY", "SOPS_AGE_KEY"),
    ("age_key_cmd", "community.sops.age_key_cmd ANSIBLE_SOPS_AGE_KEY_CMD", "SOPS_AGE_KEY_CMD"),
    ("age_keyfile", "community.sops.age_keyfile ANSIBLE_SOPS_AGE_KEYFILE", "SOPS_AGE_KEY_FILE"),
    (
        "age_ssh_private_key_cmd",
        "community.sops.age_ssh_private_key_cmd ANSIBLE_SOPS_AGE_SSH_PRIVATE_KEY_CMD",
        "SOPS_AGE_SSH_PRIVATE_KEY_CMD",
    ),
    (
        "age_ssh_private_keyfile",
        "community.sops.age_ssh_private_keyfile ANSIBLE_SOPS_AGE_SSH_PRIVATE_KEYFILE",
        "SOPS_AGE_SSH_PRIVATE_KEY_FILE",
    ),
    (
        "aws_access_key_id",
        "community.sops.aws_access_key_id ANSIBLE_SOPS_AWS_ACCESS_KEY_ID",
        "AWS_ACCESS_KEY_ID",
    ),
    ("aws_profile", "community.sops.aws_profile ANSIBLE_SOPS_AWS_PROFILE", "AWS_PROFILE"),
    ("aws_secret_access_key", "ANSIBLE_SOPS_AWS_SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY"),
    (
        "aws_session_token",
        "community.sops.aws_session_token ANSIBLE_SOPS_AWS_SESSION_TOKEN",
        "AWS_SESSION_TOKEN",
    ),
    ("config_path", "community.sops.config_path ANSIBLE_SOPS_CONFIG_PATH", "SOPS_CONFIG"),
    (
        "enable_local_keyservice",
        "community.sops.enable_local_keyservice ANSIBLE_SOPS_ENABLE_LOCAL_KEYSERVICE",
        "SOPS_ENABLE_LOCAL_KEYSERVICE",
    ),
    (
        "gcp_kms_client_type",
        "community.sops.gcp_kms_client_type ANSIBLE_SOPS_GCP_KMS_CLIENT_TYPE",
        "SOPS_GCP_KMS_CLIENT_TYPE",
    ),
    ("gcp_oauth_access_token", "ANSIBLE_SOPS_GCP_OAUTH_ACCESS_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN"),
    ("keyservice", "community.sops.keyservice ANSIBLE_SOPS_KEYSERVICE", "SOPS_KEYSERVICE"),
    ("sops_binary", "community.sops.binary ANSIBLE_SOPS_BINARY", aplomb_secrets::sops::Keys::PROGRAM),
];

const EXTENSIONS: &str = "community.sops.valid_extensions ANSIBLE_VARS_SOPS_PLUGIN_VALID_EXTENSIONS";
const UNSEALED_FILES: &str =
    "community.sops.handle_unencrypted_files ANSIBLE_VARS_SOPS_PLUGIN_HANDLE_UNENCRYPTED_FILES";

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    KEY_OPTIONS.into_iter().map(|(_, names, _)| names).chain([EXTENSIONS, UNSEALED_FILES])
}

#[derive(Clone)]
pub struct SopsSettings {
    /// They are laid over the environment in which keys are looked for.
    pub variables: Vec<(String, String)>,
    /// Of the files in `group_vars` and `host_vars`.
    pub extensions: Vec<String>,
    /// How such a file is met if it is not sealed. Unless that is an error, it is skipped.
    pub unsealed_files: Severity,
}

impl Default for SopsSettings {
    fn default() -> SopsSettings {
        let extensions = [".sops.yml", ".sops.yaml", ".sops.json"].map(String::from).into();
        SopsSettings { variables: Vec::new(), extensions, unsealed_files: Severity::Error }
    }
}

impl std::fmt::Debug for SopsSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SopsSettings").finish_non_exhaustive()
    }
}

impl SopsSettings {
    pub(super) fn read<'a>(given: impl Fn(&'static str) -> Option<Given<'a>>) -> Result<SopsSettings> {
        let variable = |(option, names, variable): (&str, &'static str, &str)| {
            let given = given(names)?;
            let is_path = option.ends_with("keyfile") || option == "config_path";
            Some((
                variable.to_owned(),
                if is_path { given.path().display().to_string() } else { given.text() },
            ))
        };
        let mut settings = SopsSettings {
            variables: KEY_OPTIONS.into_iter().filter_map(variable).collect(),
            ..SopsSettings::default()
        };
        if let Some(given) = given(EXTENSIONS) {
            settings.extensions = given.list();
        }
        if let Some(given) = given(UNSEALED_FILES) {
            settings.unsealed_files = match given.text().as_str() {
                "error" => Severity::Error,
                "warn" => Severity::Warning,
                "skip" => Severity::Ignore,
                _ => return Err(given.refuse("is not `error`, `warn` or `skip`")),
            };
        }
        Ok(settings)
    }
}

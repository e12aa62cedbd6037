//! Policies, their exceptions, shares, and what they decide.

use std::fmt::{self, Display};

use aplomb_pytext::wildcard;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A file of Cedar policies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyFile {
    pub name: String,
    pub text: String,
}

/// Sets one policy aside for one tenant, for a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// The server gives it.
    #[serde(default)]
    pub id: String,
    /// The policy's `@id`.
    pub policy: String,
    /// Whether the policy is the organisation's, and not the tenant's own.
    #[serde(default)]
    pub baseline: bool,
    pub tenant: String,
    pub project: Option<String>,
    /// A wildcard for a host, or for `stack:NAME`.
    pub host: Option<String>,
    /// A wildcard, such as `/etc/app` or `package:nginx*`.
    pub resource: Option<String>,
    pub reason: String,
    #[schemars(with = "String")]
    pub expires: Timestamp,
}

/// Gives `owner` some resources on hosts of `tenant`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Share {
    /// The server gives it.
    #[serde(default)]
    pub id: String,
    pub owner: String,
    pub tenant: String,
    /// Wildcards.
    pub hosts: Vec<String>,
    /// Wildcards, such as `/etc/ssh` or `package:openssh*`.
    pub resources: Vec<String>,
}

impl Share {
    pub fn covers_host(&self, host: &str) -> bool {
        self.hosts.iter().any(|pattern| wildcard::matches(pattern, host))
    }

    pub fn covers(&self, resource: &str) -> bool {
        self.resources.iter().any(|pattern| covers_resource(pattern, resource))
    }
}

/// A bare path means `file:`.
pub fn with_kind(pattern: &str) -> String {
    if pattern.starts_with('/') {
        format!("file:{}", pattern.trim_end_matches('/'))
    } else {
        pattern.to_owned()
    }
}

/// A pattern covers the lines of its files, and what is in its folders.
pub fn covers_resource(pattern: &str, resource: &str) -> bool {
    let (pattern, file) = (with_kind(pattern), file_of_line(resource));
    let inside = format!("{pattern}/*");
    let mut names = file.as_deref().into_iter().chain([resource]);
    names.any(|name| wildcard::matches(&pattern, name) || wildcard::matches(&inside, name))
}

/// Whether deleting `resource` could take with it something that the pattern covers.
pub fn lies_above(resource: &str, pattern: &str) -> bool {
    let (pattern, file) = (with_kind(pattern), file_of_line(resource));
    let mut parts = pattern.split('/');
    let mut own_parts = file.as_deref().unwrap_or(resource).trim_end_matches('/').split('/');
    own_parts.all(|own| parts.next().is_some_and(|part| wildcard::matches(part, own)))
}

fn file_of_line(resource: &str) -> Option<String> {
    let path = resource.strip_prefix("line:")?.split('#').next()?;
    Some(format!("file:{}", path.replace("%23", "#").replace("%25", "%")))
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ruling {
    #[default]
    Allowed,
    NeedsApproval,
    Denied,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub ruling: Ruling,
    /// How many changes were judged.
    pub changes: usize,
    /// With `needs-approval`, how many approvals in all would let the plan pass. Otherwise 0.
    pub approvals_needed: u32,
    /// The gravest first.
    pub denials: Vec<Denial>,
    /// How many more there are than are listed.
    pub denials_left_out: usize,
    /// The exceptions that let something pass.
    pub exceptions: Vec<Exception>,
}

/// One policy against one change, on all its hosts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    /// The policy's `@id`, or the share's id.
    pub policy: String,
    /// `baseline`, `tenant` or `share`.
    pub set: String,
    pub reason: String,
    /// Why the policy could not be evaluated.
    pub error: Option<String>,
    /// How many approvals would lift it.
    pub approvals: Option<u32>,
    /// Such as `destroy file:/srv/app`.
    pub change: String,
    pub task: String,
    /// `FILE:LINE`, or empty.
    pub source: String,
    /// Hosts, and stacks as `stack:NAME`.
    pub hosts: Vec<String>,
}

impl Denial {
    /// The policy, and why it objects.
    pub fn cause(&self) -> String {
        let Denial { policy, set, reason, .. } = self;
        let name =
            if set == "share" { format!("share `{policy}`") } else { format!("{set} policy `{policy}`") };
        let name = match (&self.error, self.approvals) {
            (Some(error), _) => format!("{name} cannot be evaluated, since {error}"),
            (None, Some(1)) => format!("{name} asks for 1 approval"),
            (None, Some(count)) => format!("{name} asks for {count} approvals"),
            (None, None) => name,
        };
        if reason.is_empty() { name } else { format!("{name}: {reason}") }
    }

    /// The change, its hosts and its source.
    pub fn subject(&self) -> String {
        let hosts = aplomb_pytext::abridge(&self.hosts, 5, ", ");
        let origin: Vec<&str> =
            [&*self.task, &*self.source].into_iter().filter(|it| !it.is_empty()).collect();
        match origin[..] {
            [] => format!("{} on {hosts}", self.change),
            _ => format!("{} on {hosts} ({})", self.change, origin.join(", ")),
        }
    }
}

impl Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.subject(), self.cause())
    }
}

//! Who may do what.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Viewer,
    Operator,
    Approver,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    View,
    Report,
    Plan,
    Order,
    Approve,
    Administer,
}

impl Role {
    pub const ALL: [Role; 4] = [Role::Viewer, Role::Operator, Role::Approver, Role::Admin];

    pub fn allows(self, permission: Permission) -> bool {
        self == Role::Admin
            || match permission {
                Permission::View => true,
                Permission::Report | Permission::Plan | Permission::Order => self == Role::Operator,
                Permission::Approve => self == Role::Approver,
                Permission::Administer => false,
            }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    /// Absent for a role in the whole organisation.
    pub tenant: Option<String>,
    pub role: Role,
}

/// Whom the server takes a caller for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// A person's address, `token:NAME` or `agent:HOST`.
    pub name: String,
    pub grants: Vec<Grant>,
    /// The only project that the credential is good for.
    pub project: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tenant {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// An email address, or `group:NAME` for a group of the identity provider.
    pub who: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    /// Narrows the token to one project.
    #[serde(default)]
    pub project: Option<String>,
    /// How long it lives.
    pub seconds: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub role: Role,
    pub project: Option<String>,
    pub made_by: Option<String>,
    #[schemars(with = "String")]
    pub expires: Timestamp,
    pub revoked: bool,
}

/// A new credential. The server keeps only a digest, so it cannot show this again.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Issued {
    pub id: String,
    pub token: String,
    #[schemars(with = "Option<String>")]
    pub expires: Option<Timestamp>,
}

//! The sender of a request, once the guard has let it in.

use std::sync::Arc;

use aplomb_api::{Grant, Identity, Permission};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::Holder;
use crate::failure::{Failure, Result};
use crate::store::Write;

#[derive(Clone, Debug)]
pub struct Caller {
    /// The credential's id.
    pub credential: String,
    pub holder: Holder,
    /// The credential's tenant, or '' if it has none.
    pub tenant: String,
    pub grants: Vec<Grant>,
}

/// A caller who may do, in this tenant, what the route asks.
#[derive(Clone)]
pub struct Scope {
    pub caller: Arc<Caller>,
    /// From the path, or an agent's own. '' on any other route.
    pub tenant: String,
}

impl Caller {
    /// As the audit log has it.
    pub fn name(&self) -> String {
        self.holder.name()
    }

    /// The only project that it may touch.
    pub fn project(&self) -> Option<&str> {
        match &self.holder {
            Holder::Token { project, .. } => project.as_deref(),
            _ => None,
        }
    }

    pub fn require_project(&self, project: &str) -> Result<()> {
        match self.project().filter(|own| *own != project) {
            Some(own) => Err(Failure::forbidden(format!("this token is good only for the project `{own}`"))),
            None => Ok(()),
        }
    }

    /// Those that hold in `tenant`, which is '' for the organisation.
    pub fn grants_in(&self, tenant: &str) -> impl Iterator<Item = &Grant> {
        self.grants.iter().filter(move |grant| grant.tenant.as_ref().is_none_or(|own| own == tenant))
    }

    pub fn has_role_for(&self, permission: Permission, tenant: &str) -> bool {
        self.grants_in(tenant).any(|grant| grant.role.allows(permission))
    }

    pub fn identity(&self) -> Identity {
        Identity {
            name: self.name(),
            grants: self.grants.clone(),
            project: self.project().map(str::to_owned),
        }
    }
}

impl Scope {
    pub async fn audit(&self, write: &mut Write, action: &str, detail: &str) -> Result<()> {
        crate::audit::record(write, &self.tenant, &self.caller.name(), action, detail).await
    }
}

impl<S: Sync> FromRequestParts<S> for Scope {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Scope> {
        parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(|| Failure::internal("a public route asked for its caller"))
    }
}

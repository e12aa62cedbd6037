//! Where the server is, and the credential for it. Neither comes from a repository.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub url: String,
    pub token: String,
    /// Needed only with a credential that is good for several.
    pub tenant: Option<String>,
    /// Certificates to trust in place of the system's.
    pub authority: Option<PathBuf>,
}

impl Access {
    /// `None` if `APLOMB_SERVER` is not set.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Access>> {
        let variable = |name| lookup(name).filter(|value| !value.is_empty());
        let Some(url) = variable("APLOMB_SERVER") else { return Ok(None) };
        let token = match (variable("APLOMB_TOKEN"), variable("APLOMB_TOKEN_FILE")) {
            (Some(token), _) => token.trim().to_owned(),
            (None, Some(path)) => Access::line_in(path.as_ref())?,
            (None, None) => {
                return Err(Error::Local("APLOMB_SERVER needs APLOMB_TOKEN or APLOMB_TOKEN_FILE".into()));
            }
        };
        let authority = variable("APLOMB_SERVER_CA").map(PathBuf::from);
        Ok(Some(Access { url, token, tenant: variable("APLOMB_TENANT"), authority }))
    }

    /// The one that is named, or else the one in `aplomb_ID_SECRET_TENANT`.
    pub(crate) fn known_tenant(&self) -> Option<&str> {
        self.tenant.as_deref().or_else(|| self.token.split('_').nth(3))
    }

    pub fn line_in(path: &Path) -> Result<String> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::Local(format!("cannot read {}: {error}", path.display())))?;
        Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
    }
}

//! Why a request or a command failed.

use std::fmt::{self, Display};
use std::path::Path;

use aplomb_api::Problem;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

#[derive(Clone, Debug)]
pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

const HINT: &str = "\nhint: ";
const STOPPING: &str = "the server is stopping";

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Failure {
        Failure { status, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl Display) -> Failure {
        Failure::new(StatusCode::FORBIDDEN, message)
    }

    pub fn missing(message: impl Display) -> Failure {
        Failure::new(StatusCode::NOT_FOUND, message)
    }

    pub fn conflict(message: impl Display) -> Failure {
        Failure::new(StatusCode::CONFLICT, message)
    }

    /// Logged, and not told to the caller.
    pub fn internal(message: impl Display) -> Failure {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// What to do about it, for a command's user.
    pub fn with_hint(self, hint: &str) -> Failure {
        Failure::new(self.status, format!("{}{HINT}{hint}", self.message))
    }

    /// The message on one line, and any hint on the next.
    pub fn lines(&self) -> String {
        let lines = self.message.split(HINT).map(|line| line.replace(char::is_control, " "));
        lines.collect::<Vec<_>>().join(HINT) + "\n"
    }

    /// Work that is cut off by the server's end is no fault.
    pub fn log(self) {
        if self.message != STOPPING {
            crate::log(self);
        }
    }

    /// What a caller may be told.
    pub fn into_public(self) -> Failure {
        if !self.status.is_server_error() || self.message == STOPPING {
            return self;
        }
        let status = self.status;
        self.log();
        Failure::new(status, "the server cannot do this now; its log has the cause")
    }
}

pub fn cannot<E: Display>(verb: &str, path: &Path) -> impl Fn(E) -> Failure {
    move |error| Failure::internal(format!("cannot {verb} {}: {error}", path.display()))
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Failure {
        match error {
            sqlx::Error::PoolClosed => Failure::internal(STOPPING),
            error => Failure::internal(format!("database: {error}")),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Failure {
        Failure::internal(format!("stored JSON: {error}"))
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::internal(error)
    }
}

impl From<aplomb_client::Error> for Failure {
    fn from(error: aplomb_client::Error) -> Failure {
        Failure::internal(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let public = self.into_public();
        let mut response = (public.status, Json(Problem { error: public.message.clone() })).into_response();
        // A page's route shows it as a page.
        response.extensions_mut().insert(public);
        response
    }
}

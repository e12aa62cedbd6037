//! What a request brings, with every refusal as a `Failure`.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::failure::{Failure, Result};

const LONGEST_NAME: usize = 255;

pub struct Body<T>(pub T);

/// The path's parameters, the tenant among them. Use `Scope` for that.
pub struct Path<T>(pub T);

pub struct Query<T>(pub T);

/// What a page's form sends.
pub struct Form<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Form<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let read = axum::Form::from_request(request, state).await;
        read.map(|form| Form(form.0)).map_err(|error| Failure::new(error.status(), error.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let read = axum::Json::from_request(request, state).await;
        read.map(|json| Body(json.0)).map_err(|error| Failure::new(error.status(), error.body_text()))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let read = axum::extract::Path::from_request_parts(parts, state).await;
        read.map(|path| Path(path.0)).map_err(|error| Failure::new(error.status(), error.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let read = axum::extract::Query::try_from_uri(&parts.uri);
        read.map(|query| Query(query.0)).map_err(|error| Failure::invalid(error.body_text()))
    }
}

/// For any text that becomes a key in the database. `what` is such as "a host's name".
pub fn require_name(what: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(Failure::invalid(format!(
            "{what} has 1 to {LONGEST_NAME} bytes, and no control character"
        )));
    }
    Ok(())
}

//! JSON over HTTP.

use std::net::IpAddr;
use std::time::Duration;

use aplomb_api::Problem;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::Body;
use ureq::http::{Method, Request, Uri};

use crate::{Access, Error, Result, tls};

const PATIENCE: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: u64 = 256 << 20;
const LONGEST_COMPLAINT: usize = 2000;

#[derive(Clone)]
pub struct Client {
    access: Access,
    agent: ureq::Agent,
    patience: Duration,
    largest_answer: u64,
}

/// One segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl Client {
    pub fn new(access: Access) -> Result<Client> {
        let url = access.url.parse::<Uri>().unwrap_or_default();
        let mut config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        if is_loopback(&url) {
            config = config.proxy(None);
        }
        match url.scheme_str() {
            Some("https") => config = config.tls_config(tls::trusting(access.authority.as_deref())?),
            Some("http") if is_loopback(&url) => {}
            _ => {
                let problem = "the server's address must begin with https://, or with http:// on loopback";
                return Err(Error::Local(problem.into()));
            }
        }
        Ok(Client {
            access,
            agent: config.build().into(),
            patience: PATIENCE,
            largest_answer: LARGEST_ANSWER,
        })
    }

    /// The longest that one request may take.
    pub fn with_patience(self, patience: Duration) -> Client {
        Client { patience, ..self }
    }

    /// In bytes, for a server that is not trusted with this machine's memory.
    pub fn with_largest_answer(self, largest_answer: u64) -> Client {
        Client { largest_answer, ..self }
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// The path of `rest`, such as `/reports`, in this client's tenant.
    pub fn in_tenant(&self, rest: &str) -> String {
        format!("/api/v1/tenants/{}{rest}", self.access.tenant.as_deref().map_or_else(|| "-".into(), escape))
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.decode(self.send(Method::GET, path, Vec::new())?)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(|error| Error::Local(error.to_string()))?;
        self.decode(self.send(Method::POST, path, body)?)
    }

    pub fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.decode(self.send(Method::DELETE, path, Vec::new())?)
    }

    /// The body of a successful answer, still to be read.
    pub fn send(&self, method: Method, path: &str, json: Vec<u8>) -> Result<Body> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.access.url.trim_end_matches('/')))
            .header("authorization", format!("Bearer {}", self.access.token))
            .header("content-type", "application/json")
            .body(json)
            .map_err(|error| {
                Error::Local(format!("the server's address or the token is malformed: {error}"))
            })?;
        let request = self.agent.configure_request(request).timeout_global(Some(self.patience)).build();
        let answer = self.agent.run(request).map_err(|error| Error::Away(error.to_string()))?;
        let status = answer.status();
        if status.is_success() {
            return Ok(answer.into_body());
        }
        match (status.as_u16(), self.decode(answer.into_body()).map(|it: Problem| clipped(&it.error))) {
            (408 | 429 | 500.., Ok(message)) => Err(Error::Away(message)),
            (status, Ok(message)) => Err(Error::Refused { status, message }),
            // Such as a proxy in front of a server that is down.
            (_, Err(_)) => Err(Error::Away(format!("something else answered, with {status}"))),
        }
    }

    fn decode<T: DeserializeOwned>(&self, mut body: Body) -> Result<T> {
        let bytes = body.with_config().limit(self.largest_answer).read_to_vec();
        serde_json::from_slice(&bytes.map_err(|error| Error::Away(error.to_string()))?)
            .map_err(|error| Error::Away(clipped(&format!("its answer is not understood: {error}"))))
    }
}

/// The server's words end up in logs.
fn clipped(text: &str) -> String {
    text.chars().take(LONGEST_COMPLAINT).collect()
}

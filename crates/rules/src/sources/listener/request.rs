//! Checks one request and makes events of it.

use aplomb_template::{Dict, Error, Value, dict, json};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{ALLOW, HeaderValue, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};

use super::Listener;
use super::connections::PATIENCE;
use super::spelling::Transcript;
use crate::reactor::{Feed, Refusal};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
const MAX_ALERTS: usize = 10_000;

type Answer = (StatusCode, String);

fn answer(status: StatusCode, text: impl Into<String>) -> Answer {
    (status, text.into())
}

impl Listener {
    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        names: &Transcript,
        feed: &Feed,
    ) -> Response<Full<Bytes>> {
        let (status, text) = self.handle(request, names, feed).await.unwrap_or_else(|(status, text)| {
            // Nothing of the request is in the warning.
            if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS {
                feed.warn(Error::invalid(format!("a request was refused: {status}")));
            }
            (status, text + "\n")
        });
        let mut response = Response::new(Full::from(text));
        *response.status_mut() = status;
        let header = match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
            _ => None,
        };
        response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    async fn handle(
        &self,
        request: Request<Incoming>,
        names: &Transcript,
        feed: &Feed,
    ) -> Result<Answer, Answer> {
        let (head, body) = request.into_parts();
        let unauthorized = |what| answer(StatusCode::UNAUTHORIZED, format!("the {what} is missing or wrong"));
        if !self.credentials.accepts_token(&head.headers) {
            return Err(unauthorized("token"));
        }
        // Any page that a browser on this machine shows can post to the loopback address.
        if !self.credentials.are_required() && head.headers.contains_key(ORIGIN) {
            return Err(answer(StatusCode::FORBIDDEN, "a web page needs a token to post here"));
        }
        match head.method {
            Method::POST => {}
            Method::GET if self.alerts.is_some() && head.uri.path() == "/" => {
                return Ok(answer(StatusCode::OK, "up"));
            }
            _ => return Err(answer(StatusCode::METHOD_NOT_ALLOWED, "events are sent with POST")),
        }
        let body = receive(body).await?;
        if !self.credentials.accepts_body(&head.headers, &body) {
            return Err(unauthorized("signature"));
        }
        let (events, success) =
            self.events(self.credentials.scrub(parse(&body)?), self.meta(&head, names))?;
        feed.accept(events).await.map(|()| success).map_err(|refusal| match refusal {
            Refusal::Unfit(error) => answer(StatusCode::BAD_REQUEST, error.message()),
            // Alertmanager tries again only after an answer in the 500s.
            Refusal::Busy if self.alerts.is_none() => {
                answer(StatusCode::TOO_MANY_REQUESTS, "too many events")
            }
            Refusal::Busy => answer(StatusCode::SERVICE_UNAVAILABLE, "too many events"),
            Refusal::TooLarge => answer(StatusCode::PAYLOAD_TOO_LARGE, "it makes too many events"),
            Refusal::Stopping => answer(StatusCode::SERVICE_UNAVAILABLE, "the rulebook is stopping"),
        })
    }

    fn meta(&self, head: &Parts, names: &Transcript) -> Dict {
        let shown = head.headers.iter().filter(|(name, _)| !self.credentials.is_secret_header(name));
        let headers = shown.map(|(name, value)| {
            (names.spell(name.as_str()).into(), Value::from(&*String::from_utf8_lossy(value.as_bytes())))
        });
        let endpoint = self.credentials.scrub(head.uri.path().trim_start_matches('/').into());
        dict! { "endpoint" => endpoint, "headers" => self.credentials.scrub(headers.collect::<Dict>().into()) }
    }

    /// With the answer to give once they are safe.
    fn events(&self, payload: Value, meta: Dict) -> Result<(Vec<Dict>, Answer), Answer> {
        let whole = dict! { "payload" => payload.clone(), "meta" => meta.clone() };
        let Some(alerts) = &self.alerts else {
            return Ok((vec![whole], answer(StatusCode::OK, meta["endpoint"].to_string())));
        };
        if alerts.of(&payload).len() > MAX_ALERTS {
            return Err(answer(StatusCode::PAYLOAD_TOO_LARGE, format!("there are over {MAX_ALERTS} alerts")));
        }
        let each = alerts.of(&payload).iter().map(|alert| alerts.event(alert, meta.clone()));
        let events = alerts.keeps_original.then_some(whole).into_iter().chain(each).collect();
        Ok((events, answer(StatusCode::ACCEPTED, "Received")))
    }
}

async fn receive(body: Incoming) -> Result<Bytes, Answer> {
    let too_large = || answer(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 1 MiB");
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(answer(StatusCode::BAD_REQUEST, "the body is broken off")),
        Err(_) => Err(answer(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")),
    }
}

fn parse(body: &[u8]) -> Result<Value, Answer> {
    let bad = |why: &str| answer(StatusCode::BAD_REQUEST, why);
    let text = str::from_utf8(body).map_err(|_| bad("the body is not UTF-8"))?;
    let payload = json::parse(text).map_err(|error| bad(error.message()))?;
    if depth(&payload) > MAX_DEPTH {
        Err(bad(&format!("it is nested more than {MAX_DEPTH} deep")))
    } else {
        Ok(payload)
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::List(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Dict(dict) => 1 + dict.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

//! Takes in a request's body, so that no sender holds the server's memory without bound or end.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::TryStreamExt;

use crate::failure::{Failure, Result};

pub const PATIENCE: Duration = Duration::from_secs(60);
/// Of the requests of one credential that have no answer yet.
const MOST_IN_HAND: usize = 32 << 20;

/// Bytes, by the id of the credential that sent them.
#[derive(Default)]
pub struct Bodies(Mutex<HashMap<String, usize>>);

/// One request's part of them, until it is dropped.
pub struct Loan<'b> {
    bodies: &'b Bodies,
    /// Absent on a public route, whose bodies are small.
    credential: Option<String>,
    bytes: usize,
}

impl Bodies {
    pub fn lend(&self, credential: Option<String>) -> Loan<'_> {
        Loan { bodies: self, credential, bytes: 0 }
    }

    fn locked(&self) -> MutexGuard<'_, HashMap<String, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Loan<'_> {
    pub async fn gather(&mut self, body: Body, limit: usize, patience: Duration) -> Result<Body> {
        let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
        let reading = async {
            while let Some(chunk) = chunks.try_next().await.map_err(Failure::invalid)? {
                if whole.len() + chunk.len() > limit {
                    let problem = format!("a request's body has at most {} KiB", limit >> 10);
                    return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, problem));
                }
                self.grow(chunk.len())?;
                whole.extend_from_slice(&chunk);
            }
            Ok(())
        };
        let late = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the request's body did not end in time");
        tokio::time::timeout(patience, reading).await.map_err(late)??;
        Ok(whole.into())
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        let Some(credential) = &self.credential else { return Ok(()) };
        let mut all = self.bodies.locked();
        let held = all.entry(credential.clone()).or_default();
        (*held, self.bytes) = (*held + bytes, self.bytes + bytes);
        if *held > MOST_IN_HAND {
            let problem = "this credential is sending too much at once; try again";
            return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, problem));
        }
        Ok(())
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let Some(credential) = self.credential.take().filter(|_| self.bytes > 0) else { return };
        let mut all = self.bodies.locked();
        let left = all.remove(&credential).unwrap_or(0).saturating_sub(self.bytes);
        all.extend((left > 0).then_some((credential, left)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn status(loan: &mut Loan<'_>, body: impl Into<Body>) -> u16 {
        let gathered = loan.gather(body.into(), MOST_IN_HAND, Duration::from_millis(1)).await;
        gathered.map_or_else(|failure| failure.status.as_u16(), |_| 200)
    }

    #[tokio::test]
    async fn a_body_ends_and_one_credential_takes_only_its_own_room() {
        let bodies = Bodies::default();
        let lend = |credential: &str| bodies.lend(Some(credential.to_owned()));
        let endless = Body::from_stream(futures_util::stream::pending::<std::io::Result<String>>());
        assert_eq!(status(&mut lend("a"), endless).await, 408);
        assert_eq!(status(&mut lend("a"), vec![0; MOST_IN_HAND + 1]).await, 413);
        let mut first = lend("a");
        assert_eq!(status(&mut first, vec![0; MOST_IN_HAND]).await, 200);
        assert_eq!(status(&mut lend("a"), "x").await, 429);
        assert_eq!(status(&mut lend("b"), "x").await, 200);
        drop(first);
        assert_eq!(status(&mut lend("a"), "x").await, 200);
        assert!(bodies.locked().is_empty());
    }
}

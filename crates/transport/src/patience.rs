//! How long a host that keeps talking may take over a request. A worker keeps to `timeout` itself, but a host may not.

use std::time::Duration;

use aplomb_protocol::Request;
use aplomb_protocol::ledger::Call;
use tokio::time::Instant;

use crate::Error;

/// Reading and writing the ledger may take this many times the limit on silence.
const LEDGER_PATIENCE: u32 = 20;

pub struct Patience {
    silence_limit: Duration,
    index: usize,
    waited: Duration,
    last_heard: Instant,
}

impl Patience {
    pub fn new(silence_limit: Duration) -> Patience {
        Patience { silence_limit, index: 0, waited: Duration::ZERO, last_heard: Instant::now() }
    }

    /// Notes that the request at `index` is still unanswered. After the last one, only the exchange's end is due.
    pub fn wait_for(&mut self, index: usize, request: Option<&Request>) -> Result<(), Error> {
        // A longer gap is the controller's own, as when nobody reads its output.
        let gap =
            std::mem::replace(&mut self.last_heard, Instant::now()).elapsed().min(self.silence_limit / 2);
        self.waited = if index == self.index { self.waited + gap } else { Duration::ZERO };
        self.index = index;
        match self.allowed(request).filter(|allowed| self.waited > *allowed + self.silence_limit) {
            Some(_) => Err(Error::new(format!(
                "The host kept sending for {} s without the answer that was due, and was given up",
                self.waited.as_secs()
            ))),
            None => Ok(()),
        }
    }

    fn allowed(&self, request: Option<&Request>) -> Option<Duration> {
        let Some(request) = request else { return Some(Duration::ZERO) };
        let (seconds, for_ledger) =
            (|count: u32| Duration::from_secs(count.into()), self.silence_limit * LEDGER_PATIENCE);
        match request.call.as_deref() {
            Some(Call::Open(open)) => Some(for_ledger + seconds(open.write_within.unwrap_or(0))),
            Some(Call::Owe { .. } | Call::Records | Call::Survey { .. } | Call::Commit(_) | Call::Log(_)) => {
                Some(for_ledger)
            }
            _ => request.timeout.filter(|count| *count > 0).map(seconds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn talking_does_not_put_an_answer_off_for_ever() {
        let cases = [
            (Some(Request { timeout: Some(30), ..Request::default() }), Some(41)),
            (Some(Request { call: Some(Call::Records.into()), ..Request::default() }), Some(211)),
            (Some(Request::default()), None),
            (None, Some(11)),
        ];
        for (request, expected) in cases {
            let (mut patience, mut given_up) = (Patience::new(Duration::from_secs(10)), None);
            for second in 1..300 {
                tokio::time::advance(Duration::from_secs(1)).await;
                given_up = given_up.or(patience.wait_for(0, request.as_ref()).err().map(|_| second));
            }
            assert_eq!(given_up, expected);
        }
    }
}

//! Tells ntfy or a webhook that the verdict has changed. A notice names resources, and quotes nothing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use aplomb_modules::http::{Body, Follow, Request, Url};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::finding::{Finding, Verdict};
use crate::store::FORMAT;

const MAX_LISTED: usize = 20;
/// For each recipient. The oldest go first.
const MAX_WAITING: usize = 10;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipient {
    pub is_ntfy: bool,
    pub url: String,
    pub token_file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    to: Recipient,
    headers: Vec<(String, String)>,
    body: String,
}

pub(crate) struct Change<'a> {
    pub host: &'a str,
    pub verdict: Verdict,
    pub previous: Verdict,
    pub revision: Option<&'a str>,
    pub findings: &'a [Finding],
}

impl Change<'_> {
    fn notice(&self, to: &Recipient) -> Notice {
        let Change { host, verdict, previous, revision, .. } = *self;
        let counting = self.findings.iter().filter(|finding| finding.counts_as != Verdict::Agrees);
        let (count, listed) = (counting.clone().count(), counting.clone().take(MAX_LISTED));
        let title = format!("{host}: {}", verdict.as_str());
        let header = |name: &str, value: &str| (name.to_owned(), value.to_owned());
        if to.is_ntfy {
            let lines = counting.map(|finding| format!("{} {}", finding.kind, finding.subject()));
            let heading = format!("{title} (was {})", previous.as_str());
            let body = aplomb_pytext::abridge([heading].into_iter().chain(lines), 1 + MAX_LISTED, "\n");
            let tag = if verdict == Verdict::Agrees { "white_check_mark" } else { "warning" };
            let title: String =
                title.chars().filter(|letter| *letter == ' ' || letter.is_ascii_graphic()).collect();
            return Notice {
                to: to.clone(),
                headers: vec![header("title", &title), header("tags", tag)],
                body,
            };
        }
        let brief = |it: &Finding| json!({"kind": it.kind, "reason": it.reason, "resource": it.resource, "guard": it.guard});
        let body = json!({
            "format": FORMAT,
            "time": format!("{:.0}", jiff::Timestamp::now()),
            "host": host,
            "verdict": verdict,
            "previous": previous,
            "revision": revision,
            "text": title,
            "count": count,
            "findings": listed.map(brief).collect::<Vec<_>>(),
        });
        Notice {
            to: to.clone(),
            headers: vec![header("content-type", "application/json")],
            body: body.to_string(),
        }
    }
}

impl Notice {
    /// `variables` are the environment, which names proxies. An error names only the server, since a topic or
    /// a hook's path is a secret.
    pub fn send(self, variables: HashMap<String, String>) -> Result<(), String> {
        let Notice { to, headers, body } = self;
        let mut request = Request {
            method: "POST".to_owned(),
            body: Some(Body::Bytes(body.into())),
            follow: Follow::None,
            use_netrc: false,
            variables,
            ..Request::get(&to.url)
        };
        request.set_header("user-agent", "aplomb-agent");
        headers.iter().for_each(|(name, value)| request.set_header(name, value));
        if let Some(path) = &to.token_file {
            let text =
                std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
            let token = text.trim_start_matches('\u{feff}').trim();
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!("{path} must hold one token"));
            }
            request.set_header("authorization", &format!("Bearer {token}"));
        }
        let (response, url) =
            (request.send(), Url::parse(&to.url).ok_or("a recipient has no valid address")?);
        match response.status {
            _ if response.is_success() => Ok(()),
            Some(status @ 100..) => {
                Err(format!("{} answered a notification with status {status}", url.place))
            }
            _ => {
                Err(format!("cannot notify {}: {}", url.place, response.message.replace(&to.url, &url.place)))
            }
        }
    }
}

/// The notices that have not got through, in order for each recipient.
#[derive(Default)]
pub(crate) struct Outbox {
    queues: Vec<Queue>,
    /// The one that a child is sending.
    under_way: Option<Notice>,
}

struct Queue {
    to: Recipient,
    waiting: Vec<Notice>,
    pause: Duration,
    next_try: Instant,
}

impl Outbox {
    pub fn address(&mut self, recipients: &[Recipient]) {
        self.queues.retain(|queue| recipients.contains(&queue.to));
        for to in recipients {
            if self.queues.iter().all(|queue| queue.to != *to) {
                self.queues.push(Queue {
                    to: to.clone(),
                    waiting: Vec::new(),
                    pause: FIRST_PAUSE,
                    next_try: Instant::now(),
                });
            }
        }
    }

    pub fn post(&mut self, change: &Change, now: Instant) {
        for queue in &mut self.queues {
            if queue.waiting.is_empty() {
                queue.next_try = now;
            }
            queue.waiting.drain(..queue.waiting.len().saturating_sub(MAX_WAITING - 1));
            queue.waiting.push(change.notice(&queue.to));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.waiting.is_empty())
    }

    pub fn due(&mut self, now: Instant) -> Option<Notice> {
        self.under_way = self
            .queues
            .iter()
            .filter(|queue| queue.next_try <= now)
            .find_map(|queue| queue.waiting.first().cloned());
        self.under_way.clone()
    }

    pub fn next_try(&self, now: Instant) -> Option<Instant> {
        self.queues
            .iter()
            .filter(|queue| !queue.waiting.is_empty() && queue.next_try > now)
            .map(|queue| queue.next_try)
            .min()
    }

    pub fn conclude(&mut self, got_through: bool, now: Instant) {
        let Some(notice) = self.under_way.take() else { return };
        let Some(queue) = self.queues.iter_mut().find(|queue| queue.to == notice.to) else { return };
        if got_through {
            queue.waiting.drain(..usize::from(queue.waiting.first() == Some(&notice)));
            queue.pause = FIRST_PAUSE;
        } else {
            (queue.next_try, queue.pause) = (now + queue.pause, LONGEST_PAUSE.min(queue.pause * 2));
        }
    }
}

//! Tells every replica at once that the database has news.
//!
//! A signal is only a hint. The database is the truth, and a listener that may have missed one is told to look.

use std::time::Duration;

use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::consumer::pull::OrderedConfig;
use async_nats::jetstream::{self, stream};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use crate::failure::{Failure, Result};

const STREAM: &str = "APLOMB";
const KEPT_FOR: Duration = Duration::from_secs(3600);
const BACKLOG: usize = 1024;
/// How often listeners look by themselves, and so the delay of an order while NATS is down.
const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Signal {
    Events,
    Orders,
    Policies,
    Results,
}

const SIGNALS: [Signal; 4] = [Signal::Events, Signal::Orders, Signal::Policies, Signal::Results];

#[derive(Clone)]
pub struct Bus {
    local: [watch::Sender<()>; SIGNALS.len()],
    outward: Option<mpsc::Sender<Signal>>,
}

pub struct Listener(watch::Receiver<()>);

impl Listener {
    /// Returns when there may be news since the last call, and at the latest after a few seconds.
    pub async fn news(&mut self) {
        let _ = tokio::time::timeout(LOOK_EVERY, self.0.changed()).await;
    }
}

impl Bus {
    pub fn local() -> Bus {
        Bus { local: SIGNALS.map(|_| watch::channel(()).0), outward: None }
    }

    /// Starts while NATS is down too, and joins it when it is back.
    pub async fn through_nats(url: &str) -> Result<Bus> {
        let invalid = |error: &dyn std::fmt::Display| Failure::invalid(format!("--nats: {error}"));
        let servers = url.split(',').map(str::parse).collect::<Result<Vec<async_nats::ServerAddr>, _>>();
        let servers = servers.map_err(|error| invalid(&error))?;
        let options = match servers.first().map(|first| (first.username(), first.password())) {
            Some((Some(user), Some(password))) => {
                async_nats::ConnectOptions::new().user_and_password(plain(user), plain(password))
            }
            Some((Some(token), None)) => async_nats::ConnectOptions::new().token(plain(token)),
            _ => async_nats::ConnectOptions::new(),
        };
        let reconnections = watch::channel(()).0;
        let reconnected = reconnections.subscribe();
        let options = options.event_callback(move |event| {
            if event == async_nats::Event::Connected {
                reconnections.send_replace(());
            }
            std::future::ready(())
        });
        let client =
            options.retry_on_initial_connect().connect(servers).await.map_err(|error| invalid(&error))?;
        let (context, (outward, due)) = (jetstream::new(client), mpsc::channel(BACKLOG));
        let bus = Bus { outward: Some(outward), ..Bus::local() };
        tokio::spawn(publish(context.clone(), due));
        tokio::spawn(bus.clone().follow(context, reconnected));
        Ok(bus)
    }

    pub fn send(&self, signal: Signal) {
        self.local[signal as usize].send_replace(());
        if let Some(outward) = &self.outward {
            let _ = outward.try_send(signal);
        }
    }

    pub fn listen(&self, signal: Signal) -> Listener {
        Listener(self.local[signal as usize].subscribe())
    }

    async fn follow(self, context: jetstream::Context, mut reconnected: watch::Receiver<()>) {
        let mut last = String::new();
        loop {
            let cause = tokio::select! {
                ended = self.relay(&context) => ended.err().map(|error| error.to_string()).unwrap_or_default(),
                // A consumer that a restart has lost would take half a minute to notice.
                Ok(()) = reconnected.changed() => continue,
            };
            if std::mem::replace(&mut last, cause) != last {
                crate::log(format!("NATS: {last}; until it is back, other replicas' news takes seconds"));
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn relay(&self, context: &jetstream::Context) -> Result<(), async_nats::Error> {
        let subjects = vec!["aplomb.*".to_owned()];
        let config =
            stream::Config { name: STREAM.into(), subjects, max_age: KEPT_FOR, ..Default::default() };
        let from_now = OrderedConfig { deliver_policy: DeliverPolicy::New, ..Default::default() };
        let consumer = context.get_or_create_stream(config).await?.create_consumer(from_now).await?;
        let mut messages = consumer.messages().await?;
        while let Some(message) = messages.next().await {
            let word = message?.subject.trim_start_matches("aplomb.").to_owned();
            if let Ok(signal) = aplomb_api::from_word::<Signal>(&word) {
                self.local[signal as usize].send_replace(());
            }
        }
        Err("the stream ended".into())
    }
}

fn plain(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

async fn publish(context: jetstream::Context, mut due: mpsc::Receiver<Signal>) {
    let mut batch = Vec::new();
    while due.recv_many(&mut batch, BACKLOG).await > 0 {
        for signal in SIGNALS.into_iter().filter(|signal| batch.contains(signal)) {
            let subject = format!("aplomb.{}", aplomb_api::word_of(signal));
            let _ = context.publish(subject, Default::default()).await;
        }
        batch.clear();
    }
}

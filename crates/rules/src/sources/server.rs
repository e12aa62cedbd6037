//! `aplomb.server`: follows the server's event stream, from the position that the spool has.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use aplomb_client::{Access, Client, Error as Fault};
use aplomb_template::{Dict, Error, Result, Text, Value, dict, json};
use tokio::sync::mpsc;
use ureq::http::Method;

use super::{Kind, Running};
use crate::Variables;
use crate::reactor::Feed;
use crate::rulebook::Entry;

/// A connection is made anew after this, so one that has died unnoticed costs no more.
const CONNECTION_LIFE: Duration = Duration::from_secs(60);
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(500);
const BACKLOG: usize = 64;

struct Server {
    all_tenants: bool,
    kinds: Vec<Text>,
    names_host: bool,
}

enum News {
    /// A block of the stream: its `id` and its `data`.
    Block(Option<i64>, Option<String>),
    Fault(Fault),
}

pub fn read(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(&["events", "all_tenants", "limit_hosts"])?;
    Ok(Box::new(Server {
        all_tenants: options.flag("all_tenants")?.unwrap_or_default(),
        kinds: options.texts("events")?,
        names_host: options.flag("limit_hosts")?.unwrap_or(true),
    }))
}

fn error(fault: Fault) -> Error {
    Error::invalid(fault.to_string())
}

impl Kind for Server {
    fn start(&self, feed: Feed) -> Result<Running> {
        let unset =
            || Error::invalid("APLOMB_SERVER is not set").with_hint("a rulebook never names the server");
        let access =
            Access::from_variables(|name| feed.runner().variable(name)).map_err(error)?.ok_or_else(unset)?;
        let client = Client::new(access).map_err(error)?.with_patience(CONNECTION_LIFE);
        let path = if self.all_tenants { "/api/v1/events".to_owned() } else { client.in_tenant("/events") };
        let place = format!("{}{path}", client.access().url.trim_end_matches('/'));
        let position =
            feed.position(&place).map_or_else(|| latest(&client, &path), |known| Ok(Some(known)))?;
        position.into_iter().for_each(|position| feed.note_position(&place, position));

        let (sender, mut news) = mpsc::channel(BACKLOG);
        let follower = Follower { client, path, position, sender };
        std::thread::Builder::new().spawn(move || follower.run()).map_err(super::cannot("start a thread"))?;
        let (kinds, names_host) = (self.kinds.clone(), self.names_host);
        Ok(Box::pin(async move {
            while let Some(news) = news.recv().await {
                let (id, data) = match news {
                    News::Block(id, data) => (id, data),
                    News::Fault(away @ Fault::Away(_)) => {
                        feed.warn(error(away).with_hint("no event is lost: it is asked again"));
                        continue;
                    }
                    News::Fault(fault) => return Err(error(fault)),
                };
                let event = data.and_then(|data| event_of(&data, &feed, &kinds, names_host));
                feed.send_at(event, &place, id).await?;
            }
            Ok(())
        }))
    }
}

/// Where a first start begins. `None` while the server is away.
fn latest(client: &Client, path: &str) -> Result<Option<i64>> {
    match client.clone().with_patience(FIRST_PATIENCE).get::<aplomb_api::EventPage>(path) {
        Ok(page) => Ok(Some(page.next)),
        Err(Fault::Away(_)) => Ok(None),
        Err(fault) => Err(error(fault)),
    }
}

fn event_of(data: &str, feed: &Feed, kinds: &[Text], names_host: bool) -> Option<Dict> {
    let value = json::parse(data).inspect_err(|_| feed.warn(Error::invalid("an event is no JSON"))).ok()?;
    let field = |name: &str| value.as_dict()?.get(name).filter(|value| !value.is_none()).cloned();
    let kind = field("event")?.to_string();
    if kind == "gap" {
        feed.warn(Error::invalid(field("message")?.to_string()));
    }
    if !kinds.is_empty() && !kinds.iter().any(|wanted| wanted.as_str() == kind) {
        return None;
    }
    let mut event = dict! { "server" => value.clone() };
    if let Some(host) = field("host").filter(|_| names_host) {
        event.extend(dict! { "meta" => dict! { "hosts" => [host].into_iter().collect::<Value>() } });
    }
    Some(event)
}

struct Follower {
    client: Client,
    path: String,
    position: Option<i64>,
    sender: mpsc::Sender<News>,
}

impl Follower {
    fn run(mut self) {
        while !self.sender.is_closed() {
            if let Err(fault) = self.connect() {
                let _ = self.sender.blocking_send(News::Fault(fault));
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// A block that is cut short is not passed on, so it comes whole on the next connection.
    fn connect(&mut self) -> aplomb_client::Result<()> {
        let after = self.position.map(|position| format!("?after={position}")).unwrap_or_default();
        let body = self.client.send(Method::GET, &format!("{}/stream{after}", self.path), Vec::new())?;
        let (mut id, mut data) = (None, None);
        for line in BufReader::new(body.into_reader()).lines().map_while(std::io::Result::ok) {
            match line.split_once(": ") {
                Some(("id", number)) => id = number.parse().ok(),
                Some(("data", text)) => data = Some(text.to_owned()),
                None if line.is_empty() => {
                    self.position = id.or(self.position);
                    if self.sender.blocking_send(News::Block(id.take(), data.take())).is_err() {
                        break;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

//! `url_check`: asks for each address in turn, and says whether it is up.

use std::time::Duration;

use aplomb_template::{Dict, Result, Text, dict};
use ureq::Agent;
use ureq::http::Uri;

use super::{Kind, Running, cannot};
use crate::Variables;
use crate::reactor::Feed;
use crate::rulebook::Entry;

const DEFAULT_DELAY: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct UrlCheck {
    /// Each with the text that events show, which has no password.
    urls: Vec<(Uri, Text)>,
    delay: Duration,
    timeout: Duration,
    verifies: bool,
}

pub fn read(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(&["urls", "delay", "timeout", "verify_ssl"])?;
    let parse = |text: &Text| {
        let url =
            text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")))?;
        let login = url.authority()?.as_str().rsplit_once('@').map(|(login, _)| format!("{login}@"));
        Some((url, login.map_or_else(|| text.clone(), |login| text.replacen(&login, "", 1).into())))
    };
    let urls =
        options.texts("urls")?.iter().map(parse).collect::<Option<Vec<_>>>().filter(|urls| !urls.is_empty());
    Ok(Box::new(UrlCheck {
        urls: urls.ok_or_else(|| options.fault("urls", "takes a list of http:// or https:// addresses"))?,
        delay: options.seconds("delay")?.unwrap_or(DEFAULT_DELAY),
        timeout: options.seconds("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
        verifies: options.flag("verify_ssl")?.unwrap_or(true),
    }))
}

impl Kind for UrlCheck {
    fn start(&self, feed: Feed) -> Result<Running> {
        let (agent, UrlCheck { urls, delay, .. }) = (self.agent()?, self.clone());
        Ok(Box::pin(async move {
            loop {
                for (url, shown) in urls.clone() {
                    let agent = agent.clone();
                    let found = tokio::task::spawn_blocking(move || check(&agent, url, shown)).await;
                    feed.send(dict! { "url_check" => found.map_err(cannot("check an address"))? }).await?;
                }
                feed.pause(delay).await;
            }
        }))
    }
}

impl UrlCheck {
    fn agent(&self) -> Result<Agent> {
        let tls = match self.verifies {
            true => aplomb_client::tls::trusting(None).map_err(cannot("read the system's certificates"))?,
            false => aplomb_client::tls::unverified(),
        };
        let config = Agent::config_builder().http_status_as_error(false).timeout_global(Some(self.timeout));
        Ok(config.proxy(None).max_idle_connections(0).tls_config(tls).build().into())
    }
}

fn check(agent: &Agent, url: Uri, shown: Text) -> Dict {
    match agent.get(url).call().map(|response| u32::from(response.status().as_u16())) {
        Ok(code) => {
            dict! { "url" => shown, "status" => if code == 200 { "up" } else { "down" }, "status_code" => code }
        }
        Err(error) => dict! { "url" => shown, "status" => "down", "error_msg" => error.to_string() },
    }
}

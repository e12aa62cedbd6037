//! The connection. After a password's login it sends only GET, and it follows no redirect.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use aplomb_modules::http::{self, Request, Tls, Url};
use aplomb_secrets::Masker;
use aplomb_template::{Error, Result, Value, json};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Response;

use crate::{Login, field, is_set, printable, text};

const MAX_ANSWER_BYTES: u64 = 64 << 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Server {
    pub url: String,
    pub login: Login,
    pub validate_certs: bool,
    /// The certificates to trust, in place of the machine's own.
    pub authorities: Option<PathBuf>,
    /// For connecting, and for each read and write.
    pub timeout: Duration,
    /// How many requests are under way at once.
    pub jobs: usize,
}

impl Server {
    pub fn new(url: String, login: Login) -> Server {
        Server {
            url,
            login,
            validate_certs: true,
            authorities: None,
            timeout: Duration::from_secs(10),
            jobs: 8,
        }
    }

    pub fn host(&self) -> Option<String> {
        Url::parse(&self.url).map(|url| url.host().to_owned())
    }
}

pub struct Api {
    agent: ureq::Agent,
    base: String,
    proof: (&'static str, String),
    jobs: usize,
}

/// Keeps a name from the server within its part of a URL.
pub(crate) fn escaped(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}

impl Api {
    /// `variables` is the environment, which may name a proxy and certificates. The masker learns the secrets.
    pub fn open(server: &Server, variables: &BTreeMap<String, String>, masker: &Masker) -> Result<Api> {
        let (Login::Token { secret, .. } | Login::Password { password: secret, .. }) = &server.login;
        masker.add(secret);
        let url = Url::parse(&server.url).filter(|url| matches!(&*url.scheme, "http" | "https"));
        let url = url.filter(|url| !url.place.is_empty());
        let url = url.ok_or_else(|| Error::invalid("the `url` must be like https://HOST:8006"))?;
        let named = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].iter().filter_map(|name| variables.get(*name));
        let named = named.map(PathBuf::from).find(|path| !path.as_os_str().is_empty());
        let authorities = server.authorities.clone().or(named);
        let request = Request {
            tls: Tls { accepts_any: !server.validate_certs, authorities, ..Tls::default() },
            timeout: server.timeout,
            variables: variables.clone().into_iter().collect(),
            ..Request::get(&server.url)
        };
        let agent = http::agent(&request, &url).map_err(|error| Error::invalid(error.to_string()))?;
        let root = url.path().trim_end_matches('/').trim_end_matches("/api2/json");
        let base = format!("{}://{}{root}/api2/json", url.scheme, url.place);
        let proof = match &server.login {
            Login::Token { id, secret } => ("authorization", format!("PVEAPIToken={id}={}", secret.trim())),
            Login::Password { user, password } => {
                let ticket = ticket(&agent, &base, user, password)?;
                masker.add(&ticket);
                ("cookie", format!("PVEAuthCookie={ticket}"))
            }
        };
        Ok(Api { agent, base, proof, jobs: server.jobs.max(1) })
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        let url = format!("{}{path}", self.base);
        data(&url, self.agent.get(&url).header(self.proof.0, &self.proof.1).call())
    }

    /// An answer that is no list is an error, so that it cannot pass for an empty one.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        let other = || Error::invalid(format!("{}{path} gave no list", self.base));
        self.get(path)?.as_list().map(<[Value]>::to_vec).ok_or_else(other)
    }

    /// Does `work` for several items at once, and keeps their order.
    pub fn each<Item: Sync, Done: Send>(
        &self,
        items: &[Item],
        work: impl Fn(&Item) -> Done + Sync,
    ) -> Vec<Done> {
        let (shares, work) = (items.chunks(items.len().div_ceil(self.jobs).max(1)), &work);
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                shares.map(|share| scope.spawn(move || share.iter().map(work).collect::<Vec<_>>())).collect();
            threads.into_iter().flat_map(joined).collect()
        })
    }

    pub fn both<One: Send, Other>(
        &self,
        one: impl FnOnce() -> One + Send,
        other: impl FnOnce() -> Other,
    ) -> (One, Other) {
        std::thread::scope(|scope| {
            let (one, other) = (scope.spawn(one), other());
            (joined(one), other)
        })
    }
}

fn joined<Done>(thread: std::thread::ScopedJoinHandle<Done>) -> Done {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn ticket(agent: &ureq::Agent, base: &str, user: &str, password: &str) -> Result<String> {
    let url = format!("{base}/access/ticket");
    let answer = data(&url, agent.post(&url).send_form([("username", user), ("password", password)]))?;
    match text(&answer, "ticket") {
        _ if is_set(&answer, "NeedTFA") => {
            Err(Error::invalid("this user needs a second factor").with_hint("use an API token"))
        }
        "" => Err(Error::invalid(format!("{url} gave no ticket"))),
        ticket => Ok(ticket.to_owned()),
    }
}

fn data(url: &str, answer: std::result::Result<Response<ureq::Body>, ureq::Error>) -> Result<Value> {
    let failed = |error: ureq::Error| {
        let words = error.to_string();
        let error = Error::invalid(format!("{url}: {}", words.trim_start_matches("io: ")));
        match words.contains("invalid peer certificate") {
            true => error.with_hint("trust the cluster's /etc/pve/pve-root-ca.pem: see docs/proxmox.md"),
            false => error,
        }
    };
    let mut answer = answer.map_err(failed)?;
    let body = answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(failed)?;
    let body = json::parse(&String::from_utf8_lossy(&body)).unwrap_or_default();
    let status = answer.status().as_u16();
    if status == 200 && body.as_dict().is_some_and(|fields| fields.contains_key("data")) {
        return Ok(field(&body, "data").clone());
    }
    let refusal =
        Error::invalid(format!("{url} gave {status} {}", printable(text(&body, "message"))).trim_end());
    Err(match status {
        200 => Error::invalid(format!("{url} did not answer as Proxmox VE does")),
        300..=399 => refusal.with_hint("give the `url` that it leads to, with https://"),
        401 => refusal.with_hint("check the user, with its @REALM, and the token or the password"),
        403 => refusal.with_hint(crate::Rights::GRANT),
        _ => refusal,
    })
}

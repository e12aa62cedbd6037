//! The HTTP client of the modules and of the `url` lookup. It blocks, and behaves as Python's `urllib` does in Ansible.

mod connection;
mod login;
mod options;
mod response;
#[cfg(test)]
pub(crate) mod tests;
mod url;

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use connection::addresses;
pub use connection::{Tls, agent};
use indexmap::IndexMap;
pub use login::{Login, parameter};
pub use options::{ClientArgs, Headers};
pub use response::{Keep, Response};
use ureq::http;
pub use url::{Url, masked, unescape};

use crate::choices;

const MAX_REDIRECTS: usize = 10;
/// A header with one of these in its name is taken for a credential.
const CREDENTIAL_WORDS: [&str; 7] = ["auth", "cookie", "key", "password", "secret", "session", "token"];

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

choices! {
    pub enum Follow { All = "all", No = "no", None = "none", Safe = "safe", Urllib2 = "urllib2", Yes = "yes" }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub url: String,
    pub method: String,
    /// By their names in small letters.
    pub headers: IndexMap<String, String>,
    pub body: Option<Body>,
    pub login: Option<Login>,
    /// Send the login before the server asks for it.
    pub offers_login: bool,
    pub use_netrc: bool,
    pub use_proxy: bool,
    pub follow: Follow,
    /// Headers that stay behind at any redirect.
    pub unredirected: Vec<String>,
    /// For connecting, and for each read and write.
    pub timeout: Duration,
    pub decompress: bool,
    pub keep: Keep,
    pub tls: Tls,
    /// The environment, which names proxies, certificates and `.netrc`.
    pub variables: HashMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Bytes(Vec<u8>),
    File(PathBuf),
}

impl Request {
    pub fn get(url: &str) -> Request {
        Request {
            url: url.to_owned(),
            method: "GET".to_owned(),
            headers: [("user-agent".to_owned(), "ansible-httpget".to_owned())].into(),
            body: None,
            login: None,
            offers_login: false,
            use_netrc: true,
            use_proxy: true,
            follow: Follow::Urllib2,
            unredirected: Vec::new(),
            timeout: Duration::from_secs(10),
            decompress: true,
            keep: Keep::InMemory,
            tls: Tls::default(),
            variables: HashMap::new(),
        }
    }

    /// A GET, which checks the server's certificate or not.
    pub fn checking(url: &str, validate_certs: bool) -> Request {
        Request { tls: Tls { accepts_any: !validate_certs, ..Tls::default() }, ..Request::get(url) }
    }

    pub fn set_header(&mut self, name: &str, value: &str) {
        self.headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
    }

    /// A server that cannot be reached gives a response too, with the status -1.
    pub fn send(self) -> Response {
        let url = masked(&self.url);
        self.exchange().unwrap_or_else(|error| Response::failed(url, &*error))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn exchange(mut self) -> Fallible<Response> {
        let mut url = Url::parse(&self.url).ok_or("unknown url type")?;
        if url.scheme == "file" {
            return Response::of_file(&url, &self);
        }
        let mut cookies = IndexMap::new();
        for _ in 0..=MAX_REDIRECTS {
            self.login = self.login.take().or(url.login.take());
            let answer = self.ask(&url, &mut cookies)?;
            let location =
                answer.headers().get("location").map(|value| String::from_utf8_lossy(value.as_bytes()));
            let status = answer.status().as_u16();
            let Some(location) = location.filter(|_| self.follows(status)) else {
                return Response::read(answer, &url, cookies, &self);
            };
            let next = url.join(&location).ok_or("the redirect leads to no URL")?;
            if !url.vouches_for(&next) {
                self.drop_credentials();
                cookies.clear();
            }
            self.headers
                .retain(|name, _| !self.unredirected.iter().any(|own| own.eq_ignore_ascii_case(name)));
            if !matches!(status, 307 | 308) && self.method != "HEAD" {
                (self.method, self.body) = ("GET".to_owned(), None);
                self.headers.retain(|name, _| !matches!(&**name, "content-type" | "content-length"));
            }
            self.offers_login &=
                !self.unredirected.iter().any(|name| name.eq_ignore_ascii_case("authorization"));
            (self.url, url) = (next.to_string(), next);
        }
        Err(format!("there were more than {MAX_REDIRECTS} redirects").into())
    }

    fn follows(&self, status: u16) -> bool {
        let reads = matches!(&*self.method, "GET" | "HEAD");
        matches!(status, 301..=303 | 307 | 308)
            && match self.follow {
                Follow::All | Follow::Yes => true,
                Follow::None | Follow::No => false,
                Follow::Safe => reads,
                Follow::Urllib2 => reads || (self.method == "POST" && status <= 303),
            }
    }

    fn drop_credentials(&mut self) {
        (self.login, self.tls.client_certificate) = (None, None);
        self.headers
            .retain(|name, _| name != "host" && !CREDENTIAL_WORDS.iter().any(|word| name.contains(word)));
    }

    /// Asks once more if the server wants the login.
    fn ask(&self, url: &Url, cookies: &mut IndexMap<String, String>) -> Fallible<http::Response<ureq::Body>> {
        if !matches!(&*url.scheme, "http" | "https") {
            return Err(format!("the URL scheme `{}` is not supported", url.scheme).into());
        }
        let agent = connection::agent(self, url)?;
        let offer = match &self.login {
            Some(login) => self.offers_login.then(|| login.basic()),
            None => self.netrc_login(url).map(|login| login.basic()),
        };
        let answer = self.transmit(&agent, url, offer, cookies)?;
        let Some(login) = self.login.as_ref().filter(|_| answer.status() == 401 && !self.offers_login) else {
            return Ok(answer);
        };
        let target = if url.target.is_empty() { "/" } else { &url.target };
        let mut challenges = answer.headers().get_all("www-authenticate").iter();
        match challenges.find_map(|challenge| login.answer(challenge.to_str().ok()?, &self.method, target)) {
            None => Ok(answer),
            proof => self.transmit(&agent, url, proof, cookies),
        }
    }

    fn netrc_login(&self, url: &Url) -> Option<Login> {
        let in_home = || self.variable("HOME").map(|home| Path::new(home).join(".netrc"));
        let path = self.variable("NETRC").map(PathBuf::from).or_else(in_home).filter(|_| self.use_netrc)?;
        Login::in_netrc(&std::fs::read_to_string(path).ok()?, url.host())
    }

    fn transmit(
        &self,
        agent: &ureq::Agent,
        url: &Url,
        proof: Option<String>,
        cookies: &mut IndexMap<String, String>,
    ) -> Fallible<http::Response<ureq::Body>> {
        let form = self.body.as_ref().map(|_| "application/x-www-form-urlencoded".to_owned());
        let jar = (!cookies.is_empty()).then(|| response::cookie_header(cookies));
        let defaults = [("authorization", proof), ("content-type", form), ("cookie", jar)];
        let mut request = http::Request::builder().method(&*self.method).uri(url.to_string());
        for (name, value) in defaults.into_iter().filter(|(name, _)| !self.headers.contains_key(*name)) {
            request = value.into_iter().fold(request, |request, value| request.header(name, value));
        }
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let answer = match &self.body {
            Some(Body::Bytes(bytes)) => agent.run(request.body(bytes)?),
            Some(Body::File(path)) => agent.run(request.body(File::open(path)?)?),
            // Some servers insist on a length.
            None if matches!(&*self.method, "POST" | "PUT" | "PATCH") => {
                agent.run(request.body("".as_bytes())?)
            }
            None => agent.run(request.body(())?),
        }?;
        for line in answer.headers().get_all("set-cookie").iter().filter_map(|line| line.to_str().ok()) {
            let pair = line.split(';').next().and_then(|pair| pair.split_once('='));
            cookies.extend(pair.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())));
        }
        Ok(answer)
    }
}

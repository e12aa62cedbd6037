//! The parameters that `get_url` and `uri` share.

use std::path::PathBuf;
use std::time::Duration;

use aplomb_protocol::Data;

use super::{Login, Request, Tls};
use crate::host::files::Stat;
use crate::params::{FromData, text_of};
use crate::{Host, params};

params! {
    pub struct ClientArgs {
        /// What to ask for: an `http`, `https` or `file` URL.
        url: String,
        /// The password that goes with the user name.
        url_password ["password"]: String = "",
        /// Send the login at once, with Basic authentication, instead of waiting to be asked.
        force_basic_auth: bool = "false",
        /// More headers.
        headers: Option<Headers>,
        /// Headers that are not repeated after a redirect. Credentials never follow one to another server.
        unredirected_headers: Vec<String> = "",
        /// The `User-Agent`.
        http_agent: String = "ansible-httpget",
        /// Ask for a fresh copy, even if `dest` exists.
        force: bool = "false",
        /// Unpack an answer whose `Content-Encoding` is gzip.
        decompress: bool = "true",
        /// Take a login from `~/.netrc` if none is given.
        use_netrc: bool = "true",
        /// Obey `http_proxy`, `https_proxy` and `no_proxy`.
        use_proxy: bool = "true",
        /// Check the server's certificate against those that the host trusts.
        validate_certs: bool = "true",
        /// A PEM file on the host with the client's certificates, and perhaps its key.
        client_cert: Option<PathBuf>,
        /// A PEM file on the host with the client's key.
        client_key: Option<PathBuf>,
    }
}

pub struct Headers(Vec<(String, String)>);

impl FromData for Headers {
    const KIND: &'static str = "mapping";

    fn from_data(data: &Data, _: &mut Host) -> Result<Headers, String> {
        let parsed = data.as_str().and_then(crate::facts::from_json);
        let pairs = match parsed.as_ref().unwrap_or(data) {
            Data::Map(fields) => {
                Some(fields.iter().map(|(name, value)| (name.clone(), text_of(value))).collect())
            }
            Data::Str(text) => {
                let pairs =
                    text.split([',', ' ']).filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
                pairs.map(|pair| pair.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect()
            }
            _ => None,
        };
        pairs.map(Headers).ok_or_else(|| "must be a mapping".to_owned())
    }
}

impl ClientArgs {
    /// `have` is the copy that needs no replacing unless the server's is newer.
    pub fn request(&self, user: Option<&String>, seconds: u32, have: Option<&Stat>) -> Request {
        let login = |user: &String| Login { user: user.clone(), password: self.url_password.clone() };
        let mut request = Request {
            login: user.filter(|user| !user.is_empty()).map(login),
            offers_login: self.force_basic_auth,
            use_netrc: self.use_netrc,
            use_proxy: self.use_proxy,
            unredirected: self.unredirected_headers.clone(),
            timeout: Duration::from_secs(seconds.into()),
            decompress: self.decompress,
            tls: Tls {
                accepts_any: !self.validate_certs,
                authorities: None,
                client_certificate: self.client_cert.clone(),
                client_key: self.client_key.clone(),
            },
            ..Request::get(&self.url)
        };
        request.set_header("user-agent", &self.http_agent);
        if self.force {
            request.set_header("cache-control", "no-cache");
        } else if let Some(time) =
            have.and_then(|stat| jiff::Timestamp::from_second(stat.modified.seconds).ok())
        {
            request.set_header("if-modified-since", &time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string());
        }
        for (name, value) in self.headers.iter().flat_map(|headers| &headers.0) {
            request.set_header(name, value);
        }
        request
    }
}

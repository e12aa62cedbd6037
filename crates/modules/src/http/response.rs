//! What a server answered.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use flate2::read::MultiGzDecoder;
use indexmap::IndexMap;
use ureq::http;

use super::{Fallible, Request, Url, parameter, unescape};

const MAX_BYTES_IN_MEMORY: u64 = 32 << 20;

/// What becomes of the body of a success. That of any other answer is kept in memory.
#[derive(Clone, Debug, PartialEq)]
pub enum Keep {
    InMemory,
    /// In memory, and it is not read at all unless it is JSON.
    IfJson,
    /// In this file, which exists.
    In(PathBuf),
}

#[derive(Debug, Default)]
pub struct Response {
    /// -1 if there was no answer. A local file has none.
    pub status: Option<i64>,
    /// Such as `OK (4 bytes)` or `HTTP Error 404: Not Found`.
    pub message: String,
    /// Where the redirects ended.
    pub url: String,
    /// By their names in small letters.
    pub headers: IndexMap<String, String>,
    pub cookies: IndexMap<String, String>,
    pub body: Vec<u8>,
}

pub(super) fn cookie_header(cookies: &IndexMap<String, String>) -> String {
    cookies.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ")
}

impl Response {
    pub(super) fn failed(url: String, error: &(dyn Error + 'static)) -> Response {
        let cause: &(dyn Error + 'static) = match error.downcast_ref() {
            Some(ureq::Error::Io(cause)) => cause,
            _ => error,
        };
        let words = cause.to_string();
        // Playbooks wait for servers by looking for Python's words.
        let cause = match cause.downcast_ref().and_then(io::Error::raw_os_error) {
            Some(number) => {
                format!("[Errno {number}] {}", words.split(" (os error").next().unwrap_or(&words))
            }
            None if words.contains("invalid peer certificate") => {
                format!("[SSL: CERTIFICATE_VERIFY_FAILED] {words}")
            }
            None if words.starts_with("timeout") => "timed out".to_owned(),
            None => super::masked(&words),
        };
        let message = format!("Request failed: <urlopen error {cause}>");
        Response { status: Some(-1), message, url, ..Response::default() }
    }

    pub(super) fn of_file(url: &Url, request: &Request) -> Fallible<Response> {
        let file = File::open(unescape(url.path()))?;
        let message = format!("OK ({} bytes)", file.metadata()?.len());
        let mut response = Response { message, url: url.to_string(), ..Response::default() };
        if request.method != "HEAD" {
            response.keep(file, &request.keep)?;
        }
        Ok(response)
    }

    pub(super) fn read(
        answer: http::Response<ureq::Body>,
        url: &Url,
        cookies: IndexMap<String, String>,
        request: &Request,
    ) -> Fallible<Response> {
        let (head, body) = answer.into_parts();
        let status = head.status.as_u16();
        let mut response =
            Response { status: Some(status.into()), url: url.to_string(), cookies, ..Response::default() };
        for name in head.headers.keys() {
            let values =
                head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            response.headers.insert(name.to_string(), values.collect::<Vec<_>>().join(", "));
        }
        response.message = match head.status.is_success() {
            true => format!("OK ({} bytes)", response.header("content-length").unwrap_or("unknown")),
            false => format!("HTTP Error {status}: {}", head.status.canonical_reason().unwrap_or_default()),
        };
        let keep = if head.status.is_success() { &request.keep } else { &Keep::InMemory };
        let is_packed =
            response.header("content-encoding").is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
        match request.decompress && is_packed && request.method != "HEAD" && body.content_length() != Some(0)
        {
            true if !matches!(status, 204 | 304) => {
                response.keep(MultiGzDecoder::new(body.into_reader()), keep)?
            }
            _ => response.keep(body.into_reader(), keep)?,
        }
        Ok(response)
    }

    fn keep(&mut self, mut body: impl Read, keep: &Keep) -> Fallible<()> {
        match keep {
            Keep::In(path) => {
                let mut file = io::BufWriter::with_capacity(1 << 16, File::options().write(true).open(path)?);
                io::copy(&mut body, &mut file)?;
                io::Write::flush(&mut file)?;
            }
            Keep::IfJson if !self.is_json() => {}
            Keep::IfJson | Keep::InMemory => {
                if body.take(MAX_BYTES_IN_MEMORY + 1).read_to_end(&mut self.body)? as u64
                    > MAX_BYTES_IN_MEMORY
                {
                    return Err(format!("the answer is longer than {} MiB", MAX_BYTES_IN_MEMORY >> 20).into());
                }
            }
        }
        Ok(())
    }

    pub fn is_success(&self) -> bool {
        matches!(self.status, None | Some(200..300))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn cookie_header(&self) -> String {
        cookie_header(&self.cookies)
    }

    pub fn is_json(&self) -> bool {
        let kinds = self.header("content-type").unwrap_or_default().to_ascii_lowercase();
        let kind = kinds.split([';', ',']).next().unwrap_or_default().trim();
        kind.ends_with("/json") || kind.ends_with("+json")
    }

    /// The name that the server suggests or the URL ends with. It never leaves the folder that it is put in.
    pub fn file_name(&self) -> String {
        let suggested = self.header("content-disposition").and_then(|header| parameter(header, "filename"));
        let url = Url::parse(&self.url);
        let names = suggested.and_then(|path| path.rsplit('/').next()).into_iter();
        let mut names = names.chain(url.as_ref().map(Url::base_name));
        names.find(|name| !matches!(*name, "" | "." | "..")).unwrap_or("index.html").to_owned()
    }
}

//! What a guard asks of a machine, and what the machine saw. Only the controller concludes anything from it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Digest;

/// How many probes of one request run at once.
pub const PROBES_AT_ONCE: usize = 64;
/// After its timeout, a probe gets this long to end the programs that it started.
pub const PROBE_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Probe {
    pub check: Check,
    pub timeout: Duration,
    /// On the controller: where commands and relative paths start.
    pub folder: Option<String>,
}

/// `T` is text, as written or as rendered.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Check<T = String> {
    Files(Files<T>),
    Http(Http<T>),
    Tcp(T),
    Dns(Dns<T>),
    Unit {
        name: T,
        /// Its service must have succeeded within this time.
        fresh: Option<Duration>,
    },
    Shell(T),
    Program(Vec<T>),
    Restic(Box<Restic<T>>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Files<T = String> {
    pub patterns: Vec<T>,
    pub identical: bool,
    pub never: Vec<T>,
    pub contains: Vec<T>,
    pub fresh: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Http<T = String> {
    pub url: T,
    /// If empty, any of success.
    pub status: Vec<u16>,
    pub body: Option<T>,
    pub validate_certs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dns<T = String> {
    pub name: T,
    pub server: Option<T>,
    pub answer: Vec<T>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Restic<T = String> {
    pub repository: T,
    pub paths: Vec<T>,
    pub fresh: Duration,
    /// The host name in the snapshots. Without one, that of the machine that looks.
    pub machine: Option<T>,
    /// The paths are another machine's, so there are no live files to compare.
    pub is_elsewhere: bool,
    pub password: Option<T>,
    pub password_file: Option<T>,
    /// Variables for restic, from a sealed file.
    pub environment: Vec<(String, String)>,
    pub drill: Option<Drill>,
}

/// Asks for what is found to be restored as well.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Drill {
    /// Where a private folder is made for it.
    pub scratch: Option<String>,
    /// The caller reads the files, and removes `scratch` itself.
    pub is_kept: bool,
}

impl Drill {
    /// Without `TMPDIR`. Unlike `/tmp`, it is seldom in memory.
    pub const USUAL_SCRATCH: &'static str = "/var/tmp";
}

/// A path's copy in a recent snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub snapshot: String,
    /// Seconds since 1970.
    pub time: i64,
    /// Whether the live file has changed since. Not known of a folder, nor from another machine.
    pub is_outdated: Option<bool>,
    /// The repository is a folder on the path's own file system.
    pub is_beside: bool,
    pub restored: Option<Restored>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    pub place: String,
    pub files: u64,
    pub bytes: u64,
    /// Files that equal the live ones.
    pub matching: u64,
    /// Files that were changed or removed after the snapshot.
    pub changed: u64,
    /// Live files that are older than the snapshot and not in it.
    pub left_out: u64,
}

pub trait Render<T> {
    type Error;

    fn one(&self, text: &T) -> Result<String, Self::Error>;

    /// For a list, each of whose entries may give several.
    fn all(&self, texts: &[T]) -> Result<Vec<String>, Self::Error>;
}

impl<T> Check<T> {
    pub fn render<R: Render<T>>(&self, render: &R) -> Result<Check, R::Error> {
        let optional = |text: &Option<T>| text.as_ref().map(|text| render.one(text)).transpose();
        Ok(match self {
            Check::Files(files) => Check::Files(Files {
                patterns: render.all(&files.patterns)?,
                identical: files.identical,
                never: render.all(&files.never)?,
                contains: render.all(&files.contains)?,
                fresh: files.fresh,
            }),
            Check::Http(http) => Check::Http(Http {
                url: render.one(&http.url)?,
                status: http.status.clone(),
                body: optional(&http.body)?,
                validate_certs: http.validate_certs,
            }),
            Check::Tcp(address) => Check::Tcp(render.one(address)?),
            Check::Dns(dns) => Check::Dns(Dns {
                name: render.one(&dns.name)?,
                server: optional(&dns.server)?,
                answer: render.all(&dns.answer)?,
            }),
            Check::Unit { name, fresh } => Check::Unit { name: render.one(name)?, fresh: *fresh },
            Check::Shell(line) => Check::Shell(render.one(line)?),
            Check::Program(words) => Check::Program(render.all(words)?),
            Check::Restic(restic) => Check::Restic(Box::new(Restic {
                repository: render.one(&restic.repository)?,
                paths: render.all(&restic.paths)?,
                fresh: restic.fresh,
                machine: optional(&restic.machine)?,
                is_elsewhere: restic.is_elsewhere,
                password: optional(&restic.password)?,
                password_file: optional(&restic.password_file)?,
                environment: restic.environment.clone(),
                drill: restic.drill.clone(),
            })),
        })
    }

    pub fn compares_hosts(&self) -> bool {
        matches!(self, Check::Files(Files { identical: true, .. }))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// A path, an address or a unit. It starts a sentence.
    pub target: String,
    pub seen: Seen,
}

/// Each text ends the sentence that the target starts, and quotes nothing that was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Seen {
    Holds,
    /// To be compared with what other hosts have under the same key.
    Content {
        key: String,
        digest: Digest,
    },
    Violates(String),
    Gone(String),
    Unreadable(String),
    TimedOut(String),
    /// It holds, for a backup.
    Saved(Box<Saved>),
}

impl Seen {
    pub fn at(self, target: impl Into<String>) -> Observation {
        Observation { target: target.into(), seen: self }
    }
}

/// `HOST:PORT`, `[ADDRESS]:PORT` or a host alone.
pub fn split_port(address: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, Some(port.parse().ok().filter(|port| *port > 0)?))
        }
        _ => (address, None),
    };
    let host = host.trim_matches(['[', ']']);
    (!host.is_empty() && !host.contains([' ', '/'])).then_some((host, port))
}

/// What `tcp` takes: a host and a port, or a port of the machine itself.
pub fn endpoint(address: &str) -> Option<(&str, u16)> {
    match address.parse() {
        Ok(port @ 1..) => Some(("127.0.0.1", port)),
        _ => split_port(address).and_then(|(host, port)| Some((host, port?))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_endpoint_has_a_port() {
        for (address, expected) in [
            ("22", Some(("127.0.0.1", 22))),
            ("db:5432", Some(("db", 5432))),
            ("[::1]:80", Some(("::1", 80))),
            ("::1", None),
            ("db", None),
            (":80", None),
            ("0", None),
            ("db:70000", None),
            ("tcp://db:1", None),
        ] {
            assert_eq!(super::endpoint(address), expected, "{address}");
        }
    }
}

//! Talks to the server, and keeps reports while it is away.

mod access;
mod http;
mod parts;
mod spool;
pub mod tls;

use std::fmt;

pub use access::Access;
pub use http::{Client, escape, is_loopback};
pub use spool::{Flushed, Spool};

#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// The fault is on this machine.
    Local(String),
    /// Trying again later may work.
    Away(String),
    Refused {
        status: u16,
        message: String,
    },
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Local(message) => f.write_str(message),
            Error::Away(cause) => write!(f, "the server cannot be reached: {cause}"),
            Error::Refused { message, .. } => write!(f, "the server refused: {message}"),
        }
    }
}

impl std::error::Error for Error {}

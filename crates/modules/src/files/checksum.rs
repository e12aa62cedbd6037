//! The hashes that modules return. Comparing uses none of them.

use std::io::{self, BufRead};
use std::path::Path;

use sha2::Digest;

use crate::host::files::Result;
use crate::{Host, choices};

choices! {
    pub enum Algorithm { Md5 = "md5", Sha1 = "sha1", Sha224 = "sha224", Sha256 = "sha256", Sha384 = "sha384", Sha512 = "sha512" }
}

impl Algorithm {
    /// In hexadecimal.
    pub fn of_file(self, path: &Path, host: &mut Host) -> Result<String> {
        let hash = match self {
            Algorithm::Md5 => hash::<md5::Md5>,
            Algorithm::Sha1 => hash::<sha1::Sha1>,
            Algorithm::Sha224 => hash::<sha2::Sha224>,
            Algorithm::Sha256 => hash::<sha2::Sha256>,
            Algorithm::Sha384 => hash::<sha2::Sha384>,
            Algorithm::Sha512 => hash::<sha2::Sha512>,
        };
        host.scan(path, |reader| hash(reader))
    }
}

fn hash<D: Digest>(reader: &mut dyn BufRead) -> io::Result<String> {
    let mut hasher = D::new();
    loop {
        let piece = reader.fill_buf()?;
        let length = piece.len();
        if length == 0 {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(piece);
        reader.consume(length);
    }
}

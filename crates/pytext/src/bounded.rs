//! Reading a file or a program's output whole, up to one limit.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::process::{Command, Output, Stdio};

const MAX_BYTES: u64 = 256 << 20;

fn too_large(what: &str) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, format!("{what} more than {} MiB", MAX_BYTES >> 20))
}

fn up_to_limit(source: impl Read, expected: u64, what: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected as usize);
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES { Err(too_large(what)) } else { Ok(bytes) }
}

pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    match file.metadata()?.len() {
        size @ ..=MAX_BYTES => up_to_limit(file, size, "it holds"),
        _ => Err(too_large("it holds")),
    }
}

pub fn read_to_string(path: impl AsRef<Path>) -> io::Result<String> {
    String::from_utf8(read(path)?).map_err(|_| io::Error::new(ErrorKind::InvalidData, "it is not UTF-8"))
}

pub fn read_stream(source: impl Read) -> io::Result<Vec<u8>> {
    up_to_limit(source, 0, "it holds")
}

/// Like [`Command::output`], but standard input and error are inherited unless `command` says otherwise.
pub fn output(command: &mut Command) -> io::Result<Output> {
    fn printed(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
        pipe.map_or(Ok(Vec::new()), |pipe| up_to_limit(pipe, 0, "it prints"))
    }
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let stderr = child.stderr.take().map(|pipe| std::thread::spawn(|| printed(Some(pipe))));
    let stdout = printed(child.stdout.take());
    if stdout.is_err() {
        child.kill()?;
    }
    let (status, stdout) = (child.wait()?, stdout?);
    let stderr = stderr.and_then(|reader| reader.join().ok()).transpose()?.unwrap_or_default();
    Ok(Output { status, stdout, stderr })
}

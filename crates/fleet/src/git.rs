//! What the repository's history says, through the `git` program.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use aplomb_protocol::Digest;

/// How far back a file's versions are looked through.
const MAX_VERSIONS: &str = "200";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub id: String,
    /// Seconds since 1970.
    pub time: i64,
    pub subject: String,
}

/// The top of the checkout that holds `folder`.
pub fn checkout_of(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned)
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.arg("--literal-pathspecs").current_dir(folder).stdin(Stdio::null()).stderr(Stdio::null());
    command
}

fn output(command: &mut Command) -> Option<Vec<u8>> {
    command.output().ok().filter(|output| output.status.success()).map(|output| output.stdout)
}

fn text(command: &mut Command) -> Option<String> {
    output(command).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub fn head(folder: &Path) -> Option<String> {
    Some(text(git(&checkout_of(folder)?).args(["rev-parse", "HEAD"]))?.trim().to_owned())
}

fn parse_commit(line: &str) -> Option<Commit> {
    let mut parts = line.splitn(3, ' ');
    Some(Commit {
        id: parts.next()?.to_owned(),
        time: parts.next()?.parse().ok()?,
        subject: parts.next()?.to_owned(),
    })
}

/// `id` comes from a host's ledger, so only a commit's own spelling is let through.
pub fn commit(folder: &Path, id: &str) -> Option<Commit> {
    let id = Some(id).filter(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    parse_commit(
        text(git(folder).args(["log", "-1", "--no-show-signature", "--format=%H %ct %s", id, "--"]))?
            .trim_end(),
    )
}

/// The commits that changed a file, newest first, each with the digest of what it left.
pub fn versions(folder: &Path, file: &str) -> Vec<(Commit, Digest)> {
    let format = [
        "log",
        "--follow",
        "--no-show-signature",
        "--raw",
        "--no-abbrev",
        "--format=%H %ct %s",
        "-n",
        MAX_VERSIONS,
    ];
    let log = text(git(folder).args(format).args(["--", file])).unwrap_or_default();
    let (mut blobs, mut current) = (Vec::new(), None);
    for line in log.lines().filter(|line| !line.is_empty()) {
        match line.strip_prefix(':') {
            Some(change) => blobs.extend(current.take().zip(change.split(' ').nth(3))),
            None => current = parse_commit(line),
        }
    }
    let digests = digests(folder, &blobs.iter().map(|(_, blob)| format!("{blob}\n")).collect::<String>());
    blobs
        .into_iter()
        .zip(digests.unwrap_or_default())
        .filter_map(|((commit, _), digest)| Some((commit, digest?)))
        .collect()
}

/// The digest of each object in a list, or `None` for one that is missing.
fn digests(folder: &Path, ids: &str) -> std::io::Result<Vec<Option<Digest>>> {
    use std::io::{BufRead, BufReader, Read, Write};

    let mut child =
        git(folder).args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    // The list is shorter than a pipe's buffer, so writing it cannot wait on the reading.
    child.stdin.take().into_iter().try_for_each(|mut input| input.write_all(ids.as_bytes()))?;
    let mut digests = Vec::new();
    if let Some(mut objects) = child.stdout.take().map(BufReader::new) {
        let mut header = String::new();
        while objects.read_line(&mut header)? > 0 {
            let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
            digests.push(size.map(|size| Digest::of_reader(objects.by_ref().take(size))).transpose()?);
            if size.is_some() {
                objects.skip_until(b'\n')?;
            }
            header.clear();
        }
    }
    child.wait()?;
    Ok(digests)
}

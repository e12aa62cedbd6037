//! What the repository's history says, through the `git` program.

mod past;

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use aplomb_protocol::Digest;
use aplomb_template::{Error, Result};

pub use self::past::{MAX_COMMITS, Past};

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
    // A partial clone would otherwise ask its remote for what it lacks.
    command.env("GIT_NO_LAZY_FETCH", "1");
    // A hook may inherit these, and Git would then take any folder for the top of the checkout.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    command
}

/// For a question that must be answered.
pub fn ask(folder: &Path, words: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let output = git(folder).args(words).stderr(Stdio::piped()).output();
    let output =
        output.map_err(|error| Error::invalid(format!("cannot run git in {}: {error}", folder.display())))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Error::invalid(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
}

/// Its lines are those that [`parse_commit`] reads.
fn log(folder: &Path) -> Command {
    let mut command = git(folder);
    command.args([
        "log",
        "--no-show-signature",
        "--no-color",
        "--encoding=UTF-8",
        "--root",
        "--format=%H %ct %s",
    ]);
    command
}

fn text(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn head(folder: &Path) -> Option<String> {
    Some(text(git(&checkout_of(folder)?).args(["rev-parse", "HEAD"]))?.trim().to_owned())
}

/// The address that Git would give a commit made here.
pub fn own_address(folder: &Path) -> Option<String> {
    Some(text(git(&checkout_of(folder)?).args(["config", "user.email"]))?.trim().to_owned())
}

/// Those under `folder`. None outside a checkout.
pub fn tracked_files(folder: &Path) -> Vec<PathBuf> {
    let listed = checkout_of(folder).and_then(|_| text(git(folder).args(["ls-files", "-z"])));
    listed.unwrap_or_default().split_terminator('\0').map(|name| folder.join(name)).collect()
}

/// The id of the commit that a branch, a tag or the like stands for.
pub fn resolve(folder: &Path, revision: &str) -> Option<String> {
    let words = ["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")];
    Some(text(git(folder).args(words))?.trim().to_owned())
}

/// In the whole checkout: what differs from a commit, and what is new and not ignored.
pub fn changed_files(folder: &Path, id: &str) -> Option<Vec<PathBuf>> {
    let top = checkout_of(folder)?;
    let changed = text(git(&top).args([
        "diff",
        "--name-only",
        "--no-renames",
        "--ignore-submodules=none",
        "-z",
        id,
        "--",
    ]))?;
    let new = text(git(&top).args(["ls-files", "--others", "--exclude-standard", "-z"]))?;
    Some((changed + &new).split_terminator('\0').map(|name| top.join(name)).collect())
}

pub fn text_at(file: &Path, id: &str) -> Option<String> {
    text(git(file.parent()?).args(["cat-file", "blob", &format!("{id}:./{}", file.file_name()?.display())]))
}

/// The last part of the address of `origin`.
pub fn remote_name(folder: &Path) -> Option<String> {
    let address = text(git(folder).args(["config", "--get", "remote.origin.url"]))?;
    let name = address.trim().trim_end_matches('/').rsplit(['/', ':']).next()?;
    Some(name.trim_end_matches(".git").to_owned()).filter(|name| !name.is_empty() && !name.contains('@'))
}

fn parse_commit(line: &str) -> Option<Commit> {
    let mut parts = line.splitn(3, ' ');
    Some(Commit {
        id: parts.next()?.to_owned(),
        time: parts.next()?.parse().ok()?,
        subject: parts.next().unwrap_or_default().to_owned(),
    })
}

/// `id` comes from a host's ledger, so only a commit's own spelling is let through.
pub fn commit(folder: &Path, id: &str) -> Option<Commit> {
    let id = Some(id).filter(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    parse_commit(text(log(folder).args(["-1", id, "--"]))?.trim_end())
}

/// The commits that changed a file, newest first, each with the digest of what it left.
pub fn versions(folder: &Path, file: &str) -> Vec<(Commit, Digest)> {
    let flags = ["--follow", "--raw", "--no-abbrev", "-n", MAX_VERSIONS, "--", file];
    let log = text(log(folder).args(flags)).unwrap_or_default();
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
fn digests(folder: &Path, ids: &str) -> io::Result<Vec<Option<Digest>>> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn commit_all(folder: &Path, subject: &str) {
        let commit =
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "--allow-empty-message"];
        for words in [&["init"][..], &["add", "-A"], &[&commit[..], &["-m", subject]].concat()] {
            let mut command = git(folder);
            command
                .args(words)
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .env("GIT_COMMITTER_DATE", "@1700000000 +0000");
            text(&mut command).unwrap();
        }
    }

    #[test]
    fn versions_follow_a_file_through_a_rename_and_a_deletion() {
        let checkout = tempfile::tempdir().unwrap();
        let folder = checkout.path().join("project");
        let (old, new) = (folder.join("old"), folder.join("-é *"));
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(&old, "one\n").unwrap();
        commit_all(checkout.path(), "Add: it");
        std::fs::rename(&old, &new).unwrap();
        commit_all(checkout.path(), "");
        std::fs::remove_file(&new).unwrap();
        commit_all(checkout.path(), "Remove it");
        std::fs::write(&new, "two\n\nno end").unwrap();
        commit_all(checkout.path(), "Bring it back");

        for setting in [["log.showRoot", "false"], ["i18n.logOutputEncoding", "UTF-16"]] {
            text(git(&folder).arg("config").args(setting)).unwrap();
        }
        let found = versions(&folder, "-é *");
        let found: Vec<_> = found.iter().map(|(commit, digest)| (commit.subject.as_str(), *digest)).collect();
        let [one, two] = ["one\n", "two\n\nno end"].map(|text| Digest::of(text.as_bytes()));
        assert_eq!(found, [("Bring it back", two), ("", one), ("Add: it", one)]);
        assert_eq!(versions(&folder, "*"), []);
    }

    #[test]
    fn only_an_id_names_a_commit() {
        let checkout = tempfile::tempdir().unwrap();
        let folder = checkout.path();
        std::fs::write(folder.join("file"), "").unwrap();
        commit_all(folder, "Start");
        let id = head(folder).unwrap();
        assert_eq!(commit(folder, &id), Some(Commit { id, time: 1_700_000_000, subject: "Start".into() }));
        for name in ["", "HEAD", "--output=file", "0123456789abcdef"] {
            assert_eq!(commit(folder, name), None);
        }
    }
}

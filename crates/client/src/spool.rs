//! Keeps reports until the server has acknowledged them.
//!
//! Each is one private file, put in place by a rename. There is no lock: a report that two processes send counts once.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use aplomb_api::{BrokenGlass, Receipt, Report};
use aplomb_pytext::numbered::{self, Unreadable};
use aplomb_pytext::whole;
use jiff::Timestamp;

use crate::{Client, Error, Result, parts};

/// The endings of files. Notices of broken glass are never dropped to make room.
const REPORT: &str = "json";
const GLASS: &str = "glass";
const GLASS_FORMAT: u32 = 1;
const MOST_FILES: usize = 1000;
const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct Spool {
    folder: PathBuf,
    client: Client,
    route: String,
}

/// What came of sending. Each part of a split report counts.
#[derive(Debug, Default, PartialEq)]
pub struct Flushed {
    pub sent: usize,
    pub waiting: usize,
    /// The spool was full, or the server will never take them.
    pub dropped: usize,
    pub fault: Option<Error>,
}

impl Spool {
    /// In a folder of `home` that is this server's and tenant's alone. Nothing is made until a report is kept.
    pub fn new(home: &Path, client: Client) -> Spool {
        let access = client.access();
        // With no tenant known, only the token says whose reports these are.
        let owner = access.known_tenant().unwrap_or(&access.token);
        let binding = blake3::hash(format!("{}\n{owner}", access.url.trim_end_matches('/')).as_bytes());
        Spool { folder: home.join(&binding.to_hex()[..32]), route: client.in_tenant("/reports"), client }
    }

    /// For an agent's credential.
    pub fn of_agent(home: &Path, client: Client) -> Spool {
        Spool { route: "/api/v1/agent/reports".to_owned(), ..Spool::new(home, client) }
    }

    /// Keeps the report, then sends all that is kept, for at most `patience`.
    pub fn deliver(&self, report: Report, patience: Duration) -> Flushed {
        let (deadline, parts) = (Instant::now() + patience, parts::split(report));
        let cause = match self.store(&parts) {
            Ok(dropped) => {
                let flushed = self.flush(patience);
                return Flushed { dropped: dropped + flushed.dropped, ..flushed };
            }
            Err(cause) => cause,
        };
        let sent = parts.iter().take_while(|part| self.post((*part).clone(), deadline).is_ok()).count();
        Flushed {
            sent,
            waiting: 0,
            dropped: parts.len() - sent,
            fault: (sent < parts.len()).then_some(cause),
        }
    }

    /// Keeps the notice, and sends all such notices. A later report takes along those that are left.
    pub fn confess(&self, notice: &BrokenGlass, patience: Duration) -> Result<()> {
        let mut document = serde_json::json!(notice);
        document["format"] = GLASS_FORMAT.into();
        let name = format!("{}.{GLASS}", crate::escape(&notice.id));
        match self.put(&name, document.to_string().as_bytes()) {
            Ok(()) => self.send_notices(patience),
            Err(_) => self.post_notice(notice, patience),
        }
    }

    fn send_notices(&self, patience: Duration) -> Result<()> {
        for (path, _) in self.files_ending(GLASS).map_err(|error| self.fault(error))? {
            // One that cannot be read is left for a newer release, or for a person.
            let Some(notice) = fs::read(&path).ok().and_then(|bytes| decode_notice(&bytes)) else { continue };
            self.post_notice(&notice, patience)?;
            remove(&path).map_err(|error| self.fault(error))?;
        }
        Ok(())
    }

    fn post_notice(&self, notice: &BrokenGlass, patience: Duration) -> Result<()> {
        self.client.clone().with_patience(patience).post(&self.client.in_tenant("/broken-glass"), notice)
    }

    /// Sends nothing. Gives how many old reports were dropped to make room.
    pub fn keep(&self, report: Report) -> Result<usize> {
        self.store(&parts::split(report))
    }

    /// For a report that the next one makes needless. It is not kept.
    pub fn send_once(&self, report: Report, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        parts::split(report).into_iter().try_for_each(|part| self.post(part, deadline))
    }

    /// Oldest first, for at most `patience`.
    pub fn flush(&self, patience: Duration) -> Flushed {
        let (deadline, mut flushed, mut refused) =
            (Instant::now() + patience, Flushed::default(), HashSet::new());
        flushed.fault = self.send_notices(patience).err();
        let files = match self.files() {
            Ok(files) => files,
            Err(error) => return Flushed { fault: Some(self.fault(error)), ..flushed },
        };
        for (path, _) in &files {
            let Err(fault) = self.send_file(path, deadline, &mut refused, &mut flushed) else { continue };
            flushed.fault = Some(fault);
            break;
        }
        Flushed { waiting: self.files().map_or(0, |files| files.len()), ..flushed }
    }

    /// Fails if the next file would fare no better. `refused` are projects that this credential is not good for.
    fn send_file(
        &self,
        path: &Path,
        deadline: Instant,
        refused: &mut HashSet<String>,
        flushed: &mut Flushed,
    ) -> Result<()> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.map_err(|error| self.fault(error))?,
        };
        match decode(&bytes) {
            Err(cause) => flushed.lose(Error::Local(format!("{} {cause}", path.display()))),
            Ok(Some(report)) if !refused.contains(&report.project) => {
                let project = report.project.clone();
                match self.post(report, deadline) {
                    Ok(()) => flushed.sent += 1,
                    // The fault is in the report itself.
                    Err(fault @ Error::Refused { status: 409 | 413 | 422, .. }) => flushed.lose(fault),
                    Err(fault @ Error::Refused { status: 403, .. }) => {
                        refused.insert(project);
                        flushed.fault = Some(fault);
                        return Ok(());
                    }
                    Err(fault) => return Err(fault),
                }
            }
            Ok(_) => return Ok(()),
        }
        remove(path).map_err(|error| self.fault(error))
    }

    fn post(&self, report: Report, deadline: Instant) -> Result<()> {
        let patience = deadline.checked_duration_since(Instant::now());
        let patience = patience.ok_or_else(|| Error::Away("it is too slow".to_owned()))?;
        let report = Report { sent: Some(Timestamp::now()), ..report };
        self.client.clone().with_patience(patience).post::<Receipt>(&self.route, &report).map(drop)
    }

    fn store(&self, parts: &[Report]) -> Result<usize> {
        let stored = || {
            for part in parts {
                let name = format!(
                    "{:020}-{}-{:05}.{REPORT}",
                    part.time.as_microsecond(),
                    crate::escape(&part.id),
                    part.part
                );
                self.put(&name, &serde_json::to_vec(part)?)?;
            }
            self.make_room()
        };
        stored().map_err(|error| self.fault(error))
    }

    fn put(&self, name: &str, content: &[u8]) -> io::Result<()> {
        whole::make_private_folder(&self.folder)?;
        whole::write_durably(&self.folder.join(name), content, whole::PRIVATE)
    }

    fn make_room(&self) -> io::Result<usize> {
        let (files, mut bytes) = (self.files()?, 0);
        let fits = |(_, length): &&(PathBuf, u64)| {
            bytes += length;
            bytes <= MOST_BYTES
        };
        let excess = files.len() - files.iter().rev().take(MOST_FILES).take_while(fits).count();
        files[..excess].iter().try_for_each(|(path, _)| remove(path)).map(|()| excess)
    }

    /// Oldest first, with their lengths.
    fn files(&self) -> io::Result<Vec<(PathBuf, u64)>> {
        self.files_ending(REPORT)
    }

    fn files_ending(&self, wanted: &str) -> io::Result<Vec<(PathBuf, u64)>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.flatten(),
        };
        let mut files: Vec<_> =
            entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.len()))).collect();
        files.retain(|(path, _)| path.extension().is_some_and(|ending| ending == wanted));
        files.sort();
        Ok(files)
    }

    fn fault(&self, error: io::Error) -> Error {
        Error::Local(format!("cannot use the spool {}: {error}", self.folder.display()))
    }
}

/// `None` for a newer release's report, which is left for that release.
fn decode(bytes: &[u8]) -> std::result::Result<Option<Report>, Unreadable> {
    match numbered::parse(bytes, Report::FORMAT) {
        Err(Unreadable::OtherFormat { found, known }) if found > known.into() => Ok(None),
        read => read.map(Some),
    }
}

fn decode_notice(bytes: &[u8]) -> Option<BrokenGlass> {
    numbered::parse(bytes, GLASS_FORMAT).ok()
}

/// Another process may have been first.
fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Flushed {
    fn lose(&mut self, fault: Error) {
        (self.dropped, self.fault) = (self.dropped + 1, Some(fault));
    }

    /// One line, unless all went well.
    pub fn complaint(&self) -> Option<String> {
        let count = |count: usize, what: &str| match count {
            0 => None,
            1 => Some(format!("1 report is {what}")),
            _ => Some(format!("{count} reports are {what}")),
        };
        let fault = self.fault.as_ref().map(ToString::to_string);
        let waiting = count(self.waiting, "kept for later").filter(|_| fault.is_some());
        let clauses: Vec<String> =
            [fault, waiting, count(self.dropped, "dropped")].into_iter().flatten().collect();
        (!clauses.is_empty()).then(|| clauses.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use aplomb_api::{Origin, Verdict};

    use super::*;
    use crate::Access;

    fn spool(home: &Path, port: u16, token: &str, tenant: Option<&str>) -> Spool {
        let (url, tenant) = (format!("http://127.0.0.1:{port}"), tenant.map(str::to_owned));
        Spool::new(home, Client::new(Access { url, token: token.into(), tenant, authority: None }).unwrap())
    }

    #[test]
    fn format_1_is_read_and_a_newer_one_is_left() {
        let report = decode(include_bytes!("../fixtures/report-format-1.json")).unwrap().unwrap();
        assert_eq!((&*report.project, report.verdict()), ("shop", Verdict::Drift));
        assert_eq!(decode(br#"{"format": 2}"#).unwrap(), None);
        assert!(decode(br#"{"format": 1"#).is_err());
        let notice = decode_notice(include_bytes!("../fixtures/notice-format-1.glass")).unwrap();
        assert_eq!(notice.reason, "The shop is down");
    }

    #[test]
    fn it_is_bound_to_its_server_and_tenant() {
        let folder = |port, token, tenant| spool(Path::new("/spool"), port, token, tenant).folder;
        assert_eq!(folder(1, "old", Some("a")), folder(1, "new", Some("a")));
        assert_eq!(folder(1, "aplomb_1_2_a", None), folder(1, "aplomb_3_4_a", None));
        assert_ne!(folder(1, "aplomb_1_2_a", None), folder(1, "aplomb_1_2_b", None));
        let others = [
            (1, "old", Some("a")),
            (2, "old", Some("a")),
            (1, "old", Some("b")),
            (1, "old", None),
            (1, "new", None),
        ];
        assert_eq!(HashSet::from(others.map(|(port, token, tenant)| folder(port, token, tenant))).len(), 5);
    }

    #[test]
    fn it_is_private_and_drops_the_oldest_when_full() {
        let home = tempfile::tempdir().unwrap();
        let (spool, report) =
            (spool(home.path(), 1, "token", None), || Report::new(None, Origin::Ci, "drift", "me"));
        assert_eq!(spool.keep(report()), Ok(0));
        let own = spool.files().unwrap().remove(0).0;
        let modes = [&spool.folder, &own].map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [0o700, 0o600]);
        let old = |at: usize| spool.folder.join(format!("{at:020}.json"));
        (1..MOST_FILES).for_each(|at| fs::write(old(at), "").unwrap());
        assert_eq!((spool.keep(report()), old(1).exists(), old(2).exists()), (Ok(1), false, true));
        fs::File::create(old(500)).unwrap().set_len(MOST_BYTES).unwrap();
        assert_eq!((spool.keep(report()), old(501).exists(), own.exists()), (Ok(499), true, true));
    }
}

//! The content that a ledger keeps: what runs replaced, and the text that they applied.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use aplomb_modules::host::files::folder_of;
use aplomb_protocol::ledger::Key;
use aplomb_protocol::{DiffSide, Digest};
use aplomb_pytext::whole::make_private_folder;

use crate::book::Change;
use crate::{Result, cannot, image};

/// The most old content that one run keeps.
pub const RUN_BYTES: u64 = 256 << 20;
pub const SECRET_SUFFIX: &str = ".secret";
pub const APPLIED: &str = "applied";
pub const RUNS: &str = "runs";
/// Beyond so many files, syncing their file system is quicker than syncing each.
const FEW: usize = 16;

pub struct Shelf {
    key: Key,
    folder: PathBuf,
    /// Laid out like `folder`, for content that came from memory and must not reach a disk.
    volatile: PathBuf,
}

impl Shelf {
    pub fn new(folder: &Path, key: Key) -> Shelf {
        let volatile = format!("/dev/shm/aplomb-{}", key.digest("volatile")).into();
        Shelf { key, folder: folder.to_owned(), volatile }
    }

    fn run_name(&self, run: &str) -> PathBuf {
        Path::new(RUNS).join(self.key.digest(run))
    }

    pub fn history(&self, run: &str) -> PathBuf {
        self.folder.join(self.run_name(run)).join("history")
    }

    pub fn report(&self, run: &str) -> PathBuf {
        self.history(run).with_file_name("report")
    }

    /// Anyone can make a folder in `/dev/shm`.
    fn bases(&self) -> impl Iterator<Item = &PathBuf> {
        let is_ours = |volatile: &&PathBuf| {
            let own = rustix::process::geteuid().as_raw();
            let found = fs::symlink_metadata(volatile);
            found.is_ok_and(|found| found.is_dir() && found.uid() == own && found.mode() & 0o077 == 0)
        };
        [&self.folder].into_iter().chain([&self.volatile].into_iter().filter(is_ours))
    }

    fn find(&self, name: &Path) -> Option<PathBuf> {
        self.bases().map(|base| base.join(name)).find(|path| path.exists())
    }

    /// Where something of `original` goes. Its folder is made.
    fn place(&self, name: &Path, original: &Path) -> io::Result<PathBuf> {
        let mut base = &self.folder;
        if is_in_memory(folder_of(original)) && !is_in_memory(&self.folder) {
            make_private_folder(&self.volatile)?;
            base = self.bases().nth(1).filter(|base| is_in_memory(base)).ok_or(ErrorKind::Unsupported)?;
        }
        let path = base.join(name);
        make_private_folder(folder_of(&path))?;
        Ok(path)
    }

    /// Keeps the file of `change` under its `kept` name. Gives the copy, if a link would not do.
    pub fn keep(
        &self,
        run: &str,
        change: &Change,
        may_link: bool,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Option<PathBuf>> {
        let Some(name) = &change.kept else { return Ok(None) };
        let place = self.place(&self.run_name(run).join(name), &change.path)?;
        let is_sole_name = || fs::symlink_metadata(&change.path).is_ok_and(|found| found.nlink() == 1);
        if may_link && is_sole_name() && fs::hard_link(&change.path, &place).is_ok() {
            return Ok(None);
        }
        io::copy(&mut open()?.take(RUN_BYTES), &mut create(&place)?)?;
        Ok(Some(place))
    }

    pub fn make_durable(&self, copies: &[PathBuf]) -> Result<()> {
        let synced = match copies.len() {
            ..=FEW => copies.iter().try_for_each(|copy| File::open(copy)?.sync_all()),
            _ => File::open(&self.folder).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)),
        };
        synced.map_err(cannot("keep the old content in", &self.folder))
    }

    pub fn kept(&self, run: &str, change: &Change) -> Option<PathBuf> {
        self.find(&self.run_name(run).join(change.kept.as_ref()?))
    }

    pub fn discard(&self, run: &str, change: &Change) {
        self.kept(run, change).iter().for_each(remove);
    }

    /// The bytes of a kept file, if they are those of `content`.
    pub fn read(&self, kept: &Path, content: &str) -> Option<Vec<u8>> {
        let bytes = image::read(kept, RUN_BYTES).ok()?;
        (image::keyed(&self.key, Digest::of(&bytes)) == content).then_some(bytes)
    }

    pub fn has_applied(&self, content: &str) -> bool {
        self.find(&Path::new(APPLIED).join(content)).is_some()
    }

    pub fn applied(&self, content: &str) -> Option<DiffSide> {
        Some(DiffSide::of(&self.applied_bytes(content)?))
    }

    pub fn applied_bytes(&self, content: &str) -> Option<Vec<u8>> {
        self.read(&self.find(&Path::new(APPLIED).join(content))?, content)
    }

    /// Only diffs need it, so a failure is no fault.
    pub fn keep_applied(&self, content: &str, original: &Path, bytes: &[u8]) {
        if bytes.len() as u64 <= DiffSide::MAX_BYTES
            && image::keyed(&self.key, Digest::of(bytes)) == content
            && let Ok(place) = self.place(&Path::new(APPLIED).join(content), original)
            && create(&place).and_then(|mut file| file.write_all(bytes)).is_err()
        {
            remove(&place);
        }
    }

    /// Lets applied text outlive its record for as long as `run` can be undone.
    pub fn lend_applied(&self, content: &str, run: &str) {
        self.link(&Path::new(APPLIED).join(content), &self.run_name(run).join(content));
    }

    pub fn return_applied(&self, content: &str, run: &str) {
        self.link(&self.run_name(run).join(content), &Path::new(APPLIED).join(content));
    }

    fn link(&self, from: &Path, to: &Path) {
        for base in self.bases().filter(|base| base.join(from).exists()) {
            let to = base.join(to);
            let _ = make_private_folder(folder_of(&to)).and_then(|()| fs::hard_link(base.join(from), &to));
        }
    }

    pub fn drop_secrets(&self, run: &str) {
        self.remove_from(&self.run_name(run), |name| name.ends_with(SECRET_SUFFIX));
    }

    /// Removes all but these runs and texts.
    pub fn sweep<'a>(&self, runs: impl Iterator<Item = &'a str>, applied: &HashSet<&str>) {
        let runs: HashSet<String> = runs.map(|run| self.key.digest(run)).collect();
        self.remove_from(Path::new(RUNS), |name| !runs.contains(name));
        self.remove_from(Path::new(APPLIED), |name| !applied.contains(name));
    }

    fn remove_from(&self, folder: &Path, goes: impl Fn(&str) -> bool) {
        let entries = self.bases().flat_map(|base| base.join(folder).read_dir()).flatten().flatten();
        entries
            .filter(|entry| goes(&entry.file_name().to_string_lossy()))
            .for_each(|entry| remove(&entry.path()));
    }
}

/// What stays is removed by the next sweep.
fn remove(path: &PathBuf) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

fn is_in_memory(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    rustix::fs::statfs(folder).is_ok_and(|found| matches!(found.f_type as u32, TMPFS | RAMFS))
}

//! The file system as modules see it. No module reads it any other way.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use aplomb_protocol::Digest;
use rustix::fs::{Access, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::digests;
use crate::{Failure, Host};

/// The most that [`Host::read`] holds in memory.
pub const MAX_READ_BYTES: u64 = 256 << 20;
pub(crate) const LABEL_XATTR: &str = "security.selinux";
/// As many as Linux follows in one path.
pub(crate) const MAX_LINKS: usize = 40;

pub type Result<T> = std::result::Result<T, FileError>;

/// Turns into a [`Failure`] that names the path and the cause.
#[derive(Debug)]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    pub cause: io::Error,
}

impl FileError {
    fn new<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> FileError {
        move |cause| FileError { action, path: path.to_owned(), cause: cause.into() }
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Failure {
        Failure::cannot_io(error.action, &error.path, error.cause)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    File,
    Folder,
    Link,
    BlockDevice,
    CharacterDevice,
    Pipe,
    Socket,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Kind::File => "file",
            Kind::Folder => "directory",
            Kind::Link => "link",
            Kind::BlockDevice => "block device",
            Kind::CharacterDevice => "character device",
            Kind::Pipe => "pipe",
            Kind::Socket => "socket",
        }
    }
}

/// Since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Time {
    pub seconds: i64,
    pub nanoseconds: i64,
}

impl Time {
    pub fn as_f64(self) -> f64 {
        self.seconds as f64 + self.nanoseconds as f64 * 1e-9
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub kind: Kind,
    /// The twelve permission bits.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub device: u64,
    pub inode: u64,
    pub links: u64,
    /// Which device a device file stands for.
    pub device_type: u64,
    pub blocks: u64,
    pub block_size: u64,
    pub accessed: Time,
    pub modified: Time,
    pub changed: Time,
}

impl Stat {
    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

impl From<Metadata> for Stat {
    fn from(metadata: Metadata) -> Stat {
        Stat {
            kind: match FileType::from_raw_mode(metadata.mode()) {
                FileType::Directory => Kind::Folder,
                FileType::Symlink => Kind::Link,
                FileType::BlockDevice => Kind::BlockDevice,
                FileType::CharacterDevice => Kind::CharacterDevice,
                FileType::Fifo => Kind::Pipe,
                FileType::Socket => Kind::Socket,
                FileType::RegularFile | FileType::Unknown => Kind::File,
            },
            mode: metadata.mode() & 0o7777,
            uid: metadata.uid(),
            gid: metadata.gid(),
            size: metadata.size(),
            device: metadata.dev(),
            inode: metadata.ino(),
            links: metadata.nlink(),
            device_type: metadata.rdev(),
            blocks: metadata.blocks(),
            block_size: metadata.blksize(),
            accessed: Time { seconds: metadata.atime(), nanoseconds: metadata.atime_nsec() },
            modified: Time { seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() },
            changed: Time { seconds: metadata.ctime(), nanoseconds: metadata.ctime_nsec() },
        }
    }
}

/// What `lsattr -v` shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InodeFlags {
    pub bits: u32,
    pub generation: Option<u32>,
}

impl Host<'_> {
    /// Follows links. `None` means that nothing is there; not being allowed to look is an error.
    pub fn stat(&mut self, path: &Path) -> Result<Option<Stat>> {
        self.look_at(path, true)
    }

    /// Like [`Host::stat`], and describes a link itself.
    pub fn lstat(&mut self, path: &Path) -> Result<Option<Stat>> {
        self.look_at(path, false)
    }

    fn look_at(&self, path: &Path, follow: bool) -> Result<Option<Stat>> {
        let stat = match follow {
            _ if self.is_overlaid(path) => self.place_of(path, follow).and_then(|place| place.existing()),
            true => fs::metadata(path).map(Stat::from),
            false => fs::symlink_metadata(path).map(Stat::from),
        };
        if_present(stat, path)
    }

    /// The names in a folder, in the file system's own order.
    pub fn list(&mut self, folder: &Path) -> Result<Vec<OsString>> {
        self.progress()
            .and_then(
                |()| if self.is_overlaid(folder) { self.list_overlaid(folder) } else { names_in(folder) },
            )
            .map_err(FileError::new("list", folder))
    }

    pub fn read_link(&mut self, path: &Path) -> Result<PathBuf> {
        let target = match self.is_overlaid(path) {
            true => self.place_of(path, false).and_then(|place| self.target_at(&place)),
            false => fs::read_link(path),
        };
        target.map_err(FileError::new("read the link", path))
    }

    /// Streams a file's content through `consume`.
    pub fn scan<T>(
        &mut self,
        path: &Path,
        consume: impl FnOnce(&mut BufReader<Reader>) -> io::Result<T>,
    ) -> Result<T> {
        let source = if self.is_overlaid(path) {
            self.open_overlaid(path)
        } else {
            File::open(path).map(Source::Disk)
        };
        let source = source.map_err(FileError::new("read", path))?;
        consume(&mut BufReader::with_capacity(1 << 16, Reader { source, host: self }))
            .map_err(FileError::new("read", path))
    }

    /// A whole file, up to [`MAX_READ_BYTES`].
    pub fn read(&mut self, path: &Path) -> Result<Vec<u8>> {
        self.scan(path, |reader| {
            let mut bytes = Vec::new();
            // Files in /proc and devices have more than their size says.
            let size = match &reader.get_ref().source {
                Source::Disk(file) => file.metadata()?.len(),
                Source::Memory(bytes) => bytes.get_ref().len() as u64,
            };
            if size <= MAX_READ_BYTES {
                bytes.reserve(size as usize);
                reader.take(MAX_READ_BYTES + 1).read_to_end(&mut bytes)?;
            }
            if size.max(bytes.len() as u64) > MAX_READ_BYTES {
                let limit = format!("it is larger than the limit of {} MiB", MAX_READ_BYTES >> 20);
                return Err(io::Error::new(ErrorKind::FileTooLarge, limit));
            }
            Ok(bytes)
        })
    }

    pub fn digest(&mut self, path: &Path) -> Result<Digest> {
        if let Some(Some(digest)) = self.withheld_digest(path) {
            return Ok(digest);
        }
        let began = digests::stamp();
        self.scan(path, |reader| {
            let Source::Disk(file) = &reader.get_ref().source else { return Digest::of_reader(reader) };
            let stat = Stat::from(file.metadata()?);
            match digests::recall(&stat) {
                Some(digest) => Ok(digest),
                None => Digest::of_reader(reader).inspect(|digest| digests::remember(&stat, began, *digest)),
            }
        })
    }

    /// Whether the worker's user may do that to the file.
    pub fn may(&mut self, access: Access, path: &Path) -> bool {
        if self.is_overlaid(path) {
            self.may_overlaid(access, path)
        } else {
            rustix::fs::access(path, access).is_ok()
        }
    }

    /// `None` where the file system has none, or the file cannot be opened. Only for files and folders.
    pub fn inode_flags(&mut self, path: &Path) -> Option<InodeFlags> {
        if let Some(bits) = self.pretended_flags(path) {
            return Some(InodeFlags { bits, generation: None });
        }
        let file = open_for_flags(path).ok()?;
        let bits = rustix::fs::ioctl_getflags(&file).ok()?.bits();
        Some(InodeFlags { bits, generation: generation(&file) })
    }

    /// The SELinux context of the path itself. `None` where SELinux is off.
    pub fn label(&mut self, path: &Path) -> Option<String> {
        if let Some(label) = selinux_is_on().then(|| self.pretended_label(path))? {
            return Some(label);
        }
        let mut buffer = [0; 1024];
        let length = rustix::fs::lgetxattr(path, LABEL_XATTR, &mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).trim_end_matches('\0').to_owned())
    }

    /// The absolute path without links, `.` or `..`. Parts that do not exist are kept as written.
    pub fn real_path(&mut self, path: &Path) -> Result<PathBuf> {
        let mut rest = std::path::absolute(path).map_err(FileError::new("resolve", path))?;
        let mut real = PathBuf::new();
        let mut links = 0;
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return Ok(real) };
            let mut next = parts.as_path().to_owned();
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                _ => real.push(part),
            }
            // In a loop of links, the one that closes it stands for itself.
            if links < MAX_LINKS && self.lstat(&real)?.is_some_and(|stat| stat.kind == Kind::Link) {
                links += 1;
                next = self.read_link(&real)?.join(next);
                real.pop();
            }
            rest = next;
        }
    }

    /// To be called in long loops: tells the controller that work is moving, and enforces the task's timeout.
    pub(crate) fn progress(&mut self) -> io::Result<()> {
        self.controller.keep_alive();
        match self.deadline {
            Some(deadline) if Instant::now() > deadline => {
                Err(io::Error::new(ErrorKind::TimedOut, "the task's timeout passed"))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) enum Source {
    Disk(File),
    Memory(Cursor<Arc<[u8]>>),
}

/// An open file that reports progress as it is read.
pub struct Reader<'h, 'c> {
    source: Source,
    pub(crate) host: &'h mut Host<'c>,
}

impl Read for Reader<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.host.progress()?;
        match &mut self.source {
            Source::Disk(file) => file.read(buffer),
            Source::Memory(bytes) => bytes.read(buffer),
        }
    }
}

pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

fn if_present(stat: io::Result<Stat>, path: &Path) -> Result<Option<Stat>> {
    use rustix::io::Errno;
    match stat {
        Ok(stat) => Ok(Some(stat)),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            _ => Err(FileError::new("look at", path)(error)),
        },
    }
}

pub(crate) fn open_for_flags(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

fn generation(file: &File) -> Option<u32> {
    use rustix::ioctl::{Getter, Opcode, ioctl, opcode};
    const FS_IOC_GETVERSION: Opcode = opcode::read::<std::ffi::c_long>(b'v', 1);
    // SAFETY: despite the size in its opcode, this request writes one 32-bit integer and reads nothing.
    unsafe { ioctl(file, Getter::<FS_IOC_GETVERSION, u32>::new()) }.ok()
}

pub fn selinux_is_on() -> bool {
    static ON: OnceLock<bool> = OnceLock::new();
    *ON.get_or_init(|| Path::new("/sys/fs/selinux/enforce").exists())
}

pub fn umask() -> u32 {
    static UMASK: OnceLock<u32> = OnceLock::new();
    // Setting it is the only way to ask.
    *UMASK.get_or_init(|| {
        let current = rustix::process::umask(Mode::WGRP | Mode::WOTH);
        rustix::process::umask(current);
        current.bits()
    })
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(path),
    }
}

pub fn ends_with_slash(path: &Path) -> bool {
    matches!(path.as_os_str().as_bytes(), [.., b'/'] | [.., b'/', b'.'])
}

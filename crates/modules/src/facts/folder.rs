//! Cheap reads of the many small files that facts come from. What cannot be read is simply not known.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::str::FromStr;

use rustix::buffer::spare_capacity;
use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, Stat, openat, readlinkat, statat};

const PAGE: usize = 4096;
/// Does not wait for a writer, should a pipe stand where a file is expected.
const READING: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK);

/// An open folder, so that the kernel walks the path to it once. Every path is taken as relative to it,
/// which lets tests put a tree of their own in place of the root.
pub struct Folder(Option<OwnedFd>);

impl Folder {
    pub fn root() -> Folder {
        Folder::open(Path::new("/"))
    }

    pub fn open(path: &Path) -> Folder {
        Folder(openat(CWD, path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok())
    }

    fn open_inside(&self, path: &str, flags: OFlags) -> Option<OwnedFd> {
        openat(self.0.as_ref()?, relative(path), flags | OFlags::CLOEXEC, Mode::empty()).ok()
    }

    pub fn folder(&self, path: &str) -> Folder {
        Folder(self.open_inside(path, OFlags::DIRECTORY))
    }

    /// In the file system's own order.
    pub fn listing(&self) -> impl Iterator<Item = String> {
        let entries = self.0.iter().flat_map(Dir::read_from).flatten().map_while(Result::ok);
        let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| name != "." && name != "..")
    }

    /// Sorted.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.listing().collect();
        names.sort_unstable();
        names
    }

    /// What one read gives, which is all of a file that holds a single value.
    pub fn head(&self, path: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(PAGE);
        rustix::io::read(self.open_inside(path, READING)?, spare_capacity(&mut bytes)).ok()?;
        Some(bytes)
    }

    pub fn text(&self, path: &str) -> Option<String> {
        let file = self.open_inside(path, READING)?;
        let mut bytes = Vec::with_capacity(PAGE);
        while rustix::io::read(&file, spare_capacity(&mut bytes)).ok()? > 0 {
            bytes.reserve(PAGE / 2);
        }
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A short file's content without the space around it, unless nothing else is there.
    pub fn value(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.head(path)?).trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn number<N: FromStr>(&self, path: &str) -> Option<N> {
        self.value(path)?.parse().ok()
    }

    pub fn stat(&self, path: &str) -> Option<Stat> {
        statat(self.0.as_ref()?, relative(path), AtFlags::empty()).ok()
    }

    pub fn has(&self, path: &str) -> bool {
        self.stat(path).is_some()
    }

    pub fn link(&self, path: &str) -> Option<String> {
        Some(readlinkat(self.0.as_ref()?, relative(path), Vec::new()).ok()?.to_string_lossy().into_owned())
    }

    /// The last part of a link's target.
    pub fn link_name(&self, path: &str) -> Option<String> {
        self.link(path)?.rsplit('/').next().map(str::to_owned)
    }
}

fn relative(path: &str) -> &str {
    path.trim_start_matches('/')
}

#[cfg(test)]
pub type Files = &'static [(&'static str, &'static str)];

/// A temporary root with these files. Content that starts with `-> ` makes a link.
#[cfg(test)]
pub fn tree(files: &[(&str, &str)]) -> (Folder, tempfile::TempDir) {
    let top = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = top.path().join(relative(path));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content.strip_prefix("-> ") {
            Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
            None => std::fs::write(path, content).unwrap(),
        }
    }
    (Folder::open(top.path()), top)
}

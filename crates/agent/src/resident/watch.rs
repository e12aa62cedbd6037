//! Folders under inotify. A notice only raises suspicion: a comparison decides.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// Entries come and go.
pub const NAMES: WatchFlags =
    WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVED_FROM).union(WatchFlags::MOVED_TO);
/// Anything that can change what a file is.
pub const FILES: WatchFlags =
    NAMES.union(WatchFlags::MODIFY).union(WatchFlags::CLOSE_WRITE).union(WatchFlags::ATTRIB);
/// So that a storm cannot keep the agent from all else.
const MOST_AT_ONCE: usize = 50_000;

pub struct Watcher {
    inotify: OwnedFd,
    /// One folder can be mounted in several places.
    folders: HashMap<i32, Vec<String>>,
}

pub enum Notice<'a> {
    Entry {
        folder: &'a str,
        name: &'a str,
        how: ReadFlags,
    },
    /// The queue has overflowed, or a file system is gone.
    Lost,
}

impl Watcher {
    pub fn new() -> io::Result<Watcher> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Watcher { inotify, folders: HashMap::new() })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// Watches these and no others. One that is missing is no fault, since its parent tells when it comes.
    pub fn arm(&mut self, wanted: &BTreeMap<String, WatchFlags>) -> Result<(), String> {
        let (old, mut fault) = (std::mem::take(&mut self.folders), Ok(()));
        for (folder, flags) in wanted {
            match inotify::add_watch(
                &self.inotify,
                folder,
                *flags | WatchFlags::ONLYDIR | WatchFlags::MASK_ADD,
            ) {
                Ok(watch) => self.folders.entry(watch).or_default().push(folder.clone()),
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(Errno::ACCESS) if *flags == NAMES => {}
                Err(Errno::NOSPC) => {
                    fault = Err(format!("{folder} cannot be watched: raise fs.inotify.max_user_watches"))
                }
                Err(error) => fault = Err(format!("{folder} cannot be watched: {error}")),
            }
        }
        for watch in old.keys().filter(|watch| !self.folders.contains_key(watch)) {
            let _ = inotify::remove_watch(&self.inotify, *watch);
        }
        fault
    }

    pub fn read(&self, mut hear: impl FnMut(Notice)) {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let (mut reader, mut count) = (inotify::Reader::new(&self.inotify, &mut buffer), 0);
        while (count < MOST_AT_ONCE || !reader.is_buffer_empty())
            && let Ok(event) = reader.next()
        {
            count += 1;
            let how = event.events();
            if how.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
                hear(Notice::Lost);
            }
            let Some(name) = event.file_name().and_then(|name| name.to_str().ok()) else { continue };
            self.folders
                .get(&event.wd())
                .into_iter()
                .flatten()
                .for_each(|folder| hear(Notice::Entry { folder, name, how }));
        }
    }
}

//! `file_watch`: changes under a folder, from inotify.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use aplomb_pytext::{Flags, Regex};
use aplomb_template::{Dict, Error, Result, Text, dict};
use foldhash::HashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;

use super::{Kind, Running, cannot};
use crate::Variables;
use crate::reactor::Feed;
use crate::rulebook::{Entry, Options};

const WATCHED: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MOVE_SELF);
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone)]
struct FileWatch {
    root: Text,
    is_recursive: bool,
    ignored: Vec<Regex>,
}

pub fn read(entry: &Entry, _: &Variables) -> Result<Box<dyn Kind>> {
    let options = entry.options(&["path", "recursive", "ignore_regexes"])?;
    let compile = |pattern: &Text| {
        let bad =
            |error| options.fault("ignore_regexes", &format!("has a pattern that is not valid: {error}"));
        Regex::new(pattern, Flags::IGNORE_CASE).map_err(bad)
    };
    Ok(Box::new(FileWatch {
        root: options.required("path", Options::text)?,
        is_recursive: options.flag("recursive")?.unwrap_or(false),
        ignored: options.texts("ignore_regexes")?.iter().map(compile).collect::<Result<_>>()?,
    }))
}

impl Kind for FileWatch {
    fn start(&self, feed: Feed) -> Result<Running> {
        let failed = cannot::<std::io::Error>("watch files");
        let descriptor = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)
            .map_err(|error| failed(error.into()))?;
        // SAFETY: it owns the descriptor, which nothing else can close.
        let descriptor = unsafe { AsyncFd::register(descriptor) }.map_err(|error| failed(error.into()))?;
        let mut watcher = Watcher { options: self.clone(), descriptor, paths: HashMap::default() };
        watcher.watch(Path::new(&*self.root))?;
        Ok(Box::pin(async move {
            loop {
                let notes = watcher.wait().await.map_err(&failed)?;
                for change in watcher.changes(notes)? {
                    if change.what == "overflow" {
                        feed.warn(Error::invalid(
                            "files changed faster than rules took the events, and some were lost",
                        ));
                    }
                    feed.send(watcher.event(&change)).await?;
                }
                if !watcher.paths.values().any(|path| path == watcher.root()) {
                    return Err(Error::invalid(format!("{} was removed or moved", watcher.options.root)));
                }
            }
        }))
    }
}

struct Watcher {
    options: FileWatch,
    descriptor: AsyncFd<OwnedFd>,
    paths: HashMap<i32, PathBuf>,
}

/// What the kernel said.
struct Note {
    watch: i32,
    flags: ReadFlags,
    cookie: u32,
    name: Option<PathBuf>,
}

#[derive(PartialEq)]
struct Change {
    what: &'static str,
    path: PathBuf,
    is_folder: bool,
    destination: Option<PathBuf>,
}

impl Watcher {
    fn root(&self) -> &Path {
        Path::new(&*self.options.root)
    }

    /// Gives what it finds inside, which may have come before the watch.
    fn watch(&mut self, top: &Path) -> Result<Vec<Change>> {
        let (mut waiting, mut found) = (vec![top.to_owned()], Vec::new());
        while let Some(path) = waiting.pop() {
            match inotify::add_watch(self.descriptor.get_ref(), &path, WATCHED) {
                Ok(watch) => self.paths.insert(watch, path.clone()),
                Err(Errno::NOENT) if path != self.root() => continue,
                Err(Errno::NOSPC) => {
                    return Err(Error::invalid("fs.inotify.max_user_watches allows no more watches"));
                }
                Err(error) => return Err(cannot(format!("watch {}", path.display()))(error)),
            };
            for entry in path.read_dir().into_iter().flatten().flatten().filter(|_| self.options.is_recursive)
            {
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                waiting.extend(is_folder.then(|| entry.path()));
                found.push(Change { what: "created", path: entry.path(), is_folder, destination: None });
            }
        }
        Ok(found)
    }

    fn unwatch(&mut self, top: &Path) {
        for (watch, _) in self.paths.extract_if(|_, path| path.starts_with(top)) {
            // It fails only for a watch that is gone already.
            let _ = inotify::remove_watch(self.descriptor.get_ref(), watch);
        }
    }

    async fn wait(&self) -> std::io::Result<Vec<Note>> {
        let mut ready = self.descriptor.readable().await?;
        let mut buffer = vec![MaybeUninit::uninit(); BUFFER_BYTES];
        let (mut reader, mut notes) =
            (inotify::Reader::new(self.descriptor.get_ref(), &mut buffer), Vec::new());
        while notes.is_empty() || !reader.is_buffer_empty() {
            match reader.next() {
                Ok(note) => {
                    let name = note.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).into());
                    notes.push(Note { watch: note.wd(), flags: note.events(), cookie: note.cookie(), name });
                }
                Err(Errno::AGAIN) => {
                    ready.clear_ready();
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(notes)
    }

    fn path_of(&self, note: &Note) -> Option<PathBuf> {
        let watched = self.paths.get(&note.watch)?;
        Some(note.name.as_ref().map_or_else(|| watched.clone(), |name| watched.join(name)))
    }

    fn changes(&mut self, notes: Vec<Note>) -> Result<Vec<Change>> {
        let (mut changes, mut notes) = (Vec::new(), notes.into_iter().peekable());
        while let Some(note) = notes.next() {
            let arrival = notes
                .next_if(|next| note.flags.contains(ReadFlags::MOVED_FROM) && next.cookie == note.cookie);
            let destination = arrival.and_then(|arrival| self.path_of(&arrival));
            changes.extend(self.changes_of(&note, destination)?);
        }
        let is_ignored = |path: &Path| {
            let matches =
                |regex: &Regex| regex.match_start(&path.to_string_lossy()).is_ok_and(|found| found.is_some());
            self.options.ignored.iter().any(matches)
        };
        changes.retain(|change| {
            !is_ignored(&change.path) || change.destination.as_deref().is_some_and(|it| !is_ignored(it))
        });
        changes.dedup();
        Ok(changes)
    }

    fn changes_of(&mut self, note: &Note, destination: Option<PathBuf>) -> Result<Vec<Change>> {
        let (has, root) = (|flags| note.flags.intersects(flags), self.root().to_owned());
        if has(ReadFlags::QUEUE_OVERFLOW) {
            self.watch(&root)?;
            return Ok(vec![Change { what: "overflow", path: root, is_folder: true, destination }]);
        }
        let Some(path) = self.path_of(note) else { return Ok(Vec::new()) };
        let what = match () {
            () if has(ReadFlags::IGNORED | ReadFlags::MOVE_SELF) => {
                if has(ReadFlags::IGNORED) || path == root {
                    self.paths.remove(&note.watch);
                }
                return Ok(Vec::new());
            }
            // The folder above reports it too.
            () if note.name.is_none() && path != root => return Ok(Vec::new()),
            () if destination.is_some() => "moved",
            () if has(ReadFlags::CREATE | ReadFlags::MOVED_TO) => "created",
            () if has(ReadFlags::DELETE | ReadFlags::MOVED_FROM) => "deleted",
            () => "modified",
        };
        let (is_folder, mut inside) = (has(ReadFlags::ISDIR), Vec::new());
        if is_folder && self.options.is_recursive {
            match (what, &destination) {
                (_, Some(destination)) => _ = self.watch(destination)?,
                ("created", _) => inside = self.watch(&path)?,
                _ if has(ReadFlags::MOVED_FROM) => self.unwatch(&path),
                _ => {}
            }
        }
        Ok([Change { what, path, is_folder, destination }].into_iter().chain(inside).collect())
    }

    fn event(&self, Change { what, path, is_folder, destination }: &Change) -> Dict {
        let kind = format!(
            "{}{}{}Event",
            if *is_folder { "Dir" } else { "File" },
            what[..1].to_uppercase(),
            &what[1..]
        );
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut event = dict! { "change" => *what, "src_path" => text(path), "type" => kind, "root_path" => text(self.root()) };
        event.extend(destination.as_deref().map(|path| ("dest_path".into(), text(path).into())));
        event
    }
}

//! The project's files as tasks use them: found on the search path, read and hashed once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aplomb_project::Loader;
use aplomb_protocol::Blob;
use aplomb_secrets::Vault;
use aplomb_template::{Error, Origin, Result, Text};
use aplomb_transport::Content;
use sha1::{Digest as _, Sha1};

use crate::ledger::Draft;

/// A file changed this recently could change again without its times moving.
const SETTLING_TIME: Duration = Duration::from_millis(50);

/// Content with what identifies it.
#[derive(Clone)]
pub struct Source {
    pub blob: Blob,
    pub content: Content,
    pub secret: bool,
}

impl Source {
    pub fn of_bytes(bytes: &[u8], secret: bool) -> Source {
        let mut hashes = Hashes::default();
        hashes.update(bytes);
        Source { blob: hashes.finish(), content: Content::Bytes(bytes.into()), secret }
    }
}

#[derive(Default)]
struct Hashes {
    digest: blake3::Hasher,
    sha1: Sha1,
}

impl Hashes {
    fn update(&mut self, bytes: &[u8]) {
        self.digest.update(bytes);
        self.sha1.update(bytes);
    }

    fn finish(self) -> Blob {
        Blob {
            digest: self.digest.finalize().into(),
            sha1: self.sha1.finalize().into(),
            size: self.digest.count(),
        }
    }
}

pub fn hash(reader: impl BufRead) -> io::Result<Blob> {
    let mut hashes = Hashes::default();
    each_chunk(reader, |chunk| hashes.update(chunk)).map(|()| hashes.finish())
}

pub fn each_chunk(mut reader: impl BufRead, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(());
        }
        take(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
}

/// A file that exists.
pub struct Found {
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Found {
    pub fn at(path: PathBuf) -> Option<Found> {
        Some(Found { metadata: path.metadata().ok()?, path })
    }

    pub fn mode(&self) -> u32 {
        self.metadata.mode() & 0o7777
    }

    fn stamp(&self) -> Stamp {
        (self.metadata.ino(), self.metadata.len(), self.metadata.ctime(), self.metadata.ctime_nsec())
    }
}

type Stamp = (u64, u64, i64, i64);

/// Results that hold for as long as their file stays the same. A run may rewrite a file that it reads later.
struct ByFile<T>(RefCell<HashMap<PathBuf, (Stamp, T), foldhash::fast::RandomState>>);

impl<T> Default for ByFile<T> {
    fn default() -> Self {
        ByFile(RefCell::default())
    }
}

impl<T: Clone> ByFile<T> {
    fn get(&self, file: &Found, read: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some((_, known)) = self.0.borrow().get(&file.path).filter(|(stamp, _)| *stamp == file.stamp())
        {
            return Ok(known.clone());
        }
        let age = file.metadata.modified().ok().and_then(|time| time.elapsed().ok());
        let fresh = read()?;
        if age.is_none_or(|age| age > SETTLING_TIME) {
            self.0.borrow_mut().insert(file.path.clone(), (file.stamp(), fresh.clone()));
        }
        Ok(fresh)
    }
}

pub struct Sources {
    files: ByFile<Source>,
    templates: ByFile<Text>,
    draft: Option<(Found, Arc<[u8]>)>,
}

impl Sources {
    pub fn new(draft: Option<&Draft>) -> Sources {
        let draft = draft.and_then(|draft| Some((Found::at(draft.path.clone())?, draft.content.clone())));
        Sources { files: ByFile::default(), templates: ByFile::default(), draft }
    }

    /// By whichever path the file was found.
    fn draft_of(&self, file: &Found) -> Option<&[u8]> {
        let identity = |file: &Found| (file.metadata.dev(), file.metadata.ino());
        self.draft
            .as_ref()
            .filter(|(drafted, _)| identity(drafted) == identity(file))
            .map(|(_, content)| &**content)
    }

    /// The file's content, decrypted if it is vaulted and `decrypt` holds.
    pub fn file(&self, file: &Found, decrypt: bool, loader: &Loader) -> Result<Source> {
        if let Some(draft) = self.draft_of(file) {
            return Ok(Source::of_bytes(draft, false));
        }
        let read = || {
            loader.note_read(&file.path);
            let mut reader =
                BufReader::with_capacity(1 << 16, File::open(&file.path).map_err(unreadable(&file.path))?);
            if decrypt && Vault::is_sealed(reader.fill_buf().map_err(unreadable(&file.path))?) {
                return Ok(Source::of_bytes(&loader.bytes(&file.path)?.0, true));
            }
            let blob = hash(reader).map_err(unreadable(&file.path))?;
            Ok(Source { blob, content: Content::File(file.path.clone()), secret: false })
        };
        if decrypt { self.files.get(file, read) } else { read() }
    }

    /// The file as a template. The same text comes back each time, so it is parsed once.
    pub fn template(&self, file: &Found, loader: &Loader) -> Result<Text> {
        self.templates.get(file, || {
            let (text, vaulted) = match self.draft_of(file) {
                Some(draft) => (String::from_utf8_lossy(draft).into_owned(), false),
                None => read_text(&file.path, loader)?,
            };
            let text = Text::trusted(text, Some(Origin { file: Arc::from(&*file.path), line: 1, column: 1 }));
            Ok(if vaulted { text.into_secret() } else { text })
        })
    }
}

/// A text file's content, and whether it was vaulted.
pub fn read_text(path: &Path, loader: &Loader) -> Result<(String, bool)> {
    let (bytes, vaulted) = loader.bytes(path)?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.iter().filter(|byte| **byte == b'\n').count() + 1;
        Error::invalid(format!("{} is not UTF-8 text at line {line}", path.display()))
            .with_hint("save it as UTF-8")
    })?;
    Ok((text, vaulted))
}

pub fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::invalid(format!("cannot read {}: {error}", path.display()))
}

/// Where a relative name may be: in each folder, first under `kind` (such as `files`), then beside it.
pub fn candidates<'a>(
    folders: &'a [&Path],
    kind: &'a str,
    name: &'a str,
) -> impl Iterator<Item = PathBuf> + 'a {
    let names_kind = name.split('/').next() == Some(kind);
    folders.iter().flat_map(move |folder| {
        let under = (!names_kind).then(|| [folder, Path::new(kind), Path::new(name)].iter().collect());
        under.into_iter().chain(std::iter::once_with(move || folder.join(name)))
    })
}

//! Replacing a file so that no reader sees half of it, and the private folders and locks around such files.

use std::fs::{DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

pub const PRIVATE: u32 = 0o600;
/// As the umask has it.
pub const ORDINARY: u32 = 0o666;
const LOCK_POLL: Duration = Duration::from_millis(20);

pub fn write(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    Ok(staged(path, content.as_ref(), mode)?.persist(path).map(drop)?)
}

/// The content is on disk before it takes the name.
pub fn write_durably(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    let file = staged(path, content.as_ref(), mode)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

fn staged(path: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    file.write_all(content)?;
    Ok(file)
}

/// With any that are missing above it.
pub fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The lock lasts as long as the file is open. `None` if another process still has it after `patience`.
pub fn lock(path: &Path, patience: Duration) -> io::Result<Option<File>> {
    let file = File::options().write(true).create(true).truncate(false).mode(PRIVATE).open(path)?;
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if began.elapsed() >= patience => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gets_its_new_content_and_mode_and_nothing_is_left_beside_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        write(&path, "the first", ORDINARY).unwrap();
        write_durably(&path, "next", PRIVATE).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "next");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, PRIVATE);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

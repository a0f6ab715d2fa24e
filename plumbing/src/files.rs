//! Bounded reading, locking and crash-safe writing.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use mockingbird_schema::LARGEST_BUNDLE;

/// Who may read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only its owner.
    Owner,
    /// Anyone.
    Public,
}

/// Reads one byte past the largest bundle at most, so that an endless file is refused as too large.
pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_BUNDLE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Waits for the lock at `path`, which is held until the file is dropped or the process dies.
pub fn lock_file(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = File::options().append(true).create(true).open(path)?;
    file.lock().map(|()| file)
}

/// Replaces a file so that a crash or a full disk leaves the old bytes or the new, and no mix.
///
/// The caller must be the only writer in the folder. The temporary file has a fixed name, so
/// that crashes cannot pile them up.
pub fn replace_file(path: &Path, bytes: &[u8], access: Access) -> io::Result<()> {
    const TEMPORARY: &str = ".incomplete";
    // A leftover may have looser permissions, or be open elsewhere.
    let _ = fs::remove_file(path.with_file_name(TEMPORARY));
    let (folder, mut builder) = (path.with_file_name("."), tempfile::Builder::new());
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(match access {
        Access::Owner => 0o600,
        Access::Public => 0o644,
    }));
    let mut file = builder.prefix(TEMPORARY).rand_bytes(0).tempfile_in(&folder)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // The rename lasts through a power cut only once the folder is synced.
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(())
}

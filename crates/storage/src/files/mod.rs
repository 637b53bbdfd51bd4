//! The few file operations that durability rests on, behind traits so that tests can make each one fail.

#[cfg(test)]
pub(crate) mod simulated;
mod system;

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

pub use system::SystemFiles;

pub trait Files: Send + Sync {
    /// Makes an empty file that only its owner may read, and any folders on its way.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;

    fn open(&self, path: &Path, for_writing: bool) -> io::Result<Arc<dyn File>>;

    /// The names in a folder. One that does not exist has none.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes the names in a folder outlast a loss of power.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;

    /// On an error, any part of `bytes` may have been written.
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;

    /// Sets space aside for a range, without changing the file's size.
    fn reserve(&self, from: u64, to: u64) -> io::Result<()>;

    /// Also gives back the space that was set aside beyond `size`.
    fn truncate(&self, size: u64) -> io::Result<()>;

    fn sync(&self) -> io::Result<()>;
}

/// Reads or writes a file in order.
pub struct Cursor {
    file: Arc<dyn File>,
    position: u64,
}

impl Cursor {
    pub fn new(file: Arc<dyn File>, position: u64) -> Self {
        Self { file, position }
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|&bytes| self.position += bytes as u64)
    }
}

impl Write for Cursor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        /// Left to pile up, a snapshot's unwritten pages would hold up the next sync of every journal.
        const SYNC_BYTES: u64 = 16 << 20;
        self.file.write_at(bytes, self.position)?;
        let start = self.position;
        self.position += bytes.len() as u64;
        if start / SYNC_BYTES != self.position / SYNC_BYTES {
            self.file.sync()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

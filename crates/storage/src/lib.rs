//! What moonshard keeps in files, and the formats that it shares with Redis. Knows nothing of
//! sockets or Lua.
//!
//! | Module | Job |
//! |---|---|
//! | `journal` | Takes a tenant's commits, writes and syncs them, and says when they are safe to show |
//! | `folder`, `load`, `replay` | One tenant's files: saving a snapshot, and reading everything back |
//! | `disk`, `files` | The threads that all journals share, and the file operations that tests replace |
//! | `rdb`, `aof`, `import` | Redis's formats, and taking over another server's files |

pub mod aof;
mod disk;
mod files;
mod folder;
mod import;
mod journal;
mod load;
pub mod rdb;
mod replay;
#[cfg(test)]
mod tests;

pub use disk::{Disk, Pool, Timings};
pub use folder::{DirLock, Folder, SNAPSHOT};
pub use import::Omissions;
pub use journal::{End, Fault, Journal, SyncPolicy};
pub use load::{Contents, Findings, LoadError, Loaded, Progress, Torn};
pub use replay::{Replayer, library_name};

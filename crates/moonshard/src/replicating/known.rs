//! The nodes that an operator has vouched for, kept in one small file of `--dir`.
//!
//! A replica sends `masterauth` to whichever primary it is given. If that login opens more than the tenant, a
//! user with `failover` must not be able to name a host of its own and so learn it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use replication::Address;

use crate::state_file;

const HEADER: &str = "# Written by moonshard: nodes that an operator has named, or that have followed this one as an operator.\n";

#[derive(Default)]
pub(super) struct KnownNodes {
    path: PathBuf,
    lines: Mutex<BTreeSet<String>>,
    /// Held while the file is written.
    writing: Mutex<()>,
}

impl KnownNodes {
    pub(super) fn load(dir: &Path) -> io::Result<Self> {
        let path = dir.join("nodes");
        let text = state_file::read(&path)
            .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?
            .unwrap_or_default();
        let lines = text.lines().filter_map(|line| line.parse::<Address>().ok()).map(|node| node.to_string());
        Ok(Self { path, lines: Mutex::new(lines.collect()), writing: Mutex::default() })
    }

    pub(super) fn contains(&self, node: &Address) -> bool {
        self.lines.lock().contains(&node.to_string())
    }

    /// Returns whether it is new, and so is to be [stored](Self::store).
    pub(super) fn add(&self, node: &Address) -> bool {
        self.lines.lock().insert(node.to_string())
    }

    pub(super) fn store(&self) {
        let _writing = self.writing.lock();
        let lines: String = self.lines.lock().iter().map(|line| format!("{line}\n")).collect();
        if let Err(error) = state_file::replace(&self.path, &[HEADER, &lines].concat()) {
            tracing::error!("cannot store the known nodes: {error}");
        }
    }
}

//! One tenant's files: their names, and how a snapshot takes the place of the last.
//!
//! Invariant: the snapshot names the journal offset that it reaches, and appears whole by one rename. Segments
//! are removed only after that is on disk, so a crash at any step leaves a snapshot and all that follows it.

use std::borrow::Borrow;
use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use keyspace::{Code, Record};

use crate::files::{Cursor, File, Files, SystemFiles};
use crate::journal::format::VERSION;
use crate::rdb::{Version, Writer};

pub const SNAPSHOT: &str = "dump.rdb";
pub(crate) const DRAFT: &str = "dump.rdb.partial";

/// A process that has been killed keeps its lock until its memory is freed.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// The snapshot's aux fields.
pub(crate) mod field {
    pub(crate) const FORMAT: &str = "moonshard-format";
    pub(crate) const OFFSET: &str = "moonshard-journal-offset";
    /// A script that `EVAL` has cached, and that may be evicted.
    pub(crate) const CACHED_SCRIPT: &str = "moonshard-cached-script";
    /// The database that the replication stream has selected, by Redis's name.
    pub(crate) const STREAM_DATABASE: &str = "repl-stream-db";
    pub(crate) const TIME: &str = "ctime";
}

/// Keeps other processes out of a `--dir`, until it is dropped or the process ends.
pub struct DirLock(#[expect(dead_code, reason = "held only to be dropped")] fs::File);

impl DirLock {
    /// Makes the folder if need be.
    pub fn take(dir: &Path) -> io::Result<Self> {
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(dir.join("lock"))?;
            let deadline = Instant::now() + LOCK_PATIENCE;
            while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
            match file.try_lock() {
                Ok(()) => Ok(Self(file)),
                Err(TryLockError::WouldBlock) => {
                    Err(io::Error::other("it is locked, and in use by another moonshard"))
                }
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        lock().map_err(|error| io::Error::new(error.kind(), format!("the folder {}: {error}", dir.display())))
    }
}

/// It need not exist until something is written to it.
#[derive(Clone)]
pub struct Folder {
    pub(crate) files: Arc<dyn Files>,
    pub path: PathBuf,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self { files: Arc::new(SystemFiles), path }
    }

    /// Whether it has neither a snapshot nor a journal.
    pub fn is_empty(&self) -> io::Result<bool> {
        Ok(!self.files.list(&self.path)?.iter().any(|name| name == SNAPSHOT || segment_start(name).is_some()))
    }

    pub(crate) fn segment_path(&self, start: u64) -> PathBuf {
        self.path.join(format!("journal-{start:020}.log"))
    }

    /// Where each segment starts, in order.
    pub(crate) fn segments(&self) -> io::Result<Vec<u64>> {
        let mut starts: Vec<_> =
            self.files.list(&self.path)?.iter().filter_map(|name| segment_start(name)).collect();
        starts.sort_unstable();
        Ok(starts)
    }

    pub(crate) fn remove_segments_before(&self, offset: u64) -> io::Result<()> {
        let mut needless = self.segments()?.into_iter().filter(|&start| start < offset);
        needless.try_for_each(|start| self.files.remove(&self.segment_path(start)))
    }

    /// Makes the names of its files, its own and its parent's outlast a loss of power.
    pub fn sync_names(&self) -> io::Result<()> {
        let mut folders = self.path.ancestors().take(3).filter(|folder| !folder.as_os_str().is_empty());
        folders.try_for_each(|folder| self.files.sync_folder(folder))
    }

    /// Replaces the snapshot with one that reaches the journal's `offset`, and returns its size. `batches`
    /// has the records by database, or an error to give up with.
    pub fn save<B: IntoIterator<Item: Borrow<Record>>>(
        &self,
        code: &Code,
        offset: u64,
        batches: impl IntoIterator<Item = io::Result<(u8, B)>>,
    ) -> io::Result<u64> {
        self.save_for_replicas(code, offset, 0, batches)
    }

    /// The same, from an instant at which the replication stream has this database selected.
    pub fn save_for_replicas<B: IntoIterator<Item: Borrow<Record>>>(
        &self,
        code: &Code,
        offset: u64,
        stream_database: u8,
        batches: impl IntoIterator<Item = io::Result<(u8, B)>>,
    ) -> io::Result<u64> {
        let file = self.files.create(&self.path.join(DRAFT))?;
        let written =
            write_snapshot(&file, code, offset, stream_database, batches).and_then(|()| file.sync());
        written.and_then(|()| self.publish_draft()).inspect_err(|_| self.discard_draft())?;
        file.size()
    }

    /// Copies an RDB file in, to become the snapshot once it is [published](Self::publish_draft).
    pub fn draft_copy(&self, source: &Path) -> io::Result<()> {
        self.copy_in(source, DRAFT).inspect_err(|_| self.discard_draft())
    }

    pub fn copy_in(&self, source: &Path, name: &str) -> io::Result<()> {
        let mut source =
            io::BufReader::with_capacity(1 << 20, Cursor::new(self.files.open(source, false)?, 0));
        let file = self.files.create(&self.path.join(name))?;
        io::copy(&mut source, &mut Cursor::new(file.clone(), 0)).and_then(|_| file.sync())
    }

    pub fn publish_draft(&self) -> io::Result<()> {
        self.files.rename(&self.path.join(DRAFT), &self.path.join(SNAPSHOT))?;
        self.sync_names()
    }

    /// One that cannot be removed does no harm, and the next draft takes its place.
    pub fn discard_draft(&self) {
        _ = self.files.remove(&self.path.join(DRAFT));
    }

    /// Makes a snapshot the folder's whole contents, whatever it held, while no journal is open on it.
    pub fn replace<B: IntoIterator<Item: Borrow<Record>>>(
        &self,
        code: &Code,
        batches: impl IntoIterator<Item = io::Result<(u8, B)>>,
    ) -> io::Result<u64> {
        let beyond = |start| Ok(start + self.files.open(&self.segment_path(start), false)?.size()?);
        let ends: io::Result<Vec<u64>> = self.segments()?.into_iter().map(beyond).collect();
        let offset = ends?.into_iter().max().unwrap_or(0);
        let size = self.save(code, offset, batches)?;
        self.remove_segments_before(u64::MAX).map(|()| size)
    }

    /// The snapshot's size and bytes, which stay the same whatever is saved meanwhile.
    pub fn open_snapshot(&self) -> io::Result<(u64, impl Read + Send + use<>)> {
        let file = self.files.open(&self.path.join(SNAPSHOT), false)?;
        Ok((file.size()?, Cursor::new(file, 0)))
    }
}

fn segment_start(name: &str) -> Option<u64> {
    name.strip_prefix("journal-")?.strip_suffix(".log").filter(|digits| digits.len() == 20)?.parse().ok()
}

fn write_snapshot<B: IntoIterator<Item: Borrow<Record>>>(
    file: &Arc<dyn File>,
    code: &Code,
    offset: u64,
    stream_database: u8,
    batches: impl IntoIterator<Item = io::Result<(u8, B)>>,
) -> io::Result<()> {
    let mut writer = Writer::new(Cursor::new(file.clone(), 0), Version::V11)?;
    let now_seconds = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
    for (name, number) in
        [(field::FORMAT, VERSION.into()), (field::OFFSET, offset), (field::TIME, now_seconds)]
    {
        writer.aux(name, number.to_string().as_bytes())?;
    }
    if stream_database != 0 {
        writer.aux(field::STREAM_DATABASE, stream_database.to_string().as_bytes())?;
    }
    code.libraries.values().try_for_each(|source| writer.library(source))?;
    for (body, &is_pinned) in &code.scripts {
        if is_pinned { writer.script(body) } else { writer.aux(field::CACHED_SCRIPT, body) }?;
    }
    let mut version = Version::V11;
    for batch in batches {
        let (database, records) = batch?;
        for record in records {
            version = version.max(Version::needed_for([record.borrow()]));
            writer.allow(version);
            writer.record(database, record.borrow())?;
        }
    }
    writer.finish()?;
    if version == Version::V11 { Ok(()) } else { restamp(file, Version::V11, version) }
}

/// Changes the version of a whole RDB file. Which one it needs shows only as its records go by.
fn restamp(file: &Arc<dyn File>, old: Version, new: Version) -> io::Result<()> {
    let mut checksum = [0; 8];
    let body_bytes = file.size()? - checksum.len() as u64;
    Cursor::new(file.clone(), body_bytes).read_exact(&mut checksum)?;
    let checksum = u64::from_le_bytes(checksum) ^ old.checksum_difference(new, body_bytes);
    file.write_at(new.header().as_bytes(), 0)?;
    file.write_at(&checksum.to_le_bytes(), body_bytes)
}

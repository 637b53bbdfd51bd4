//! What the journals of all tenants share: a few threads, a bound on open files, and the disk's record.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use rustix::process::{Resource, getrlimit};

use crate::files::File;

const WRITING_THREADS: usize = 2;
const SYNCING_THREADS: usize = 4;
/// Journals keep open one in this many of the files that the process may have. The rest are for sockets.
const OPEN_FILE_SHARE: u64 = 4;
/// After a write that takes this long, shard threads leave writing to the pool,
const SLOW_WRITE: Duration = Duration::from_millis(5);
/// until this many in a row have been quick.
const QUICK_WRITES: u32 = 16;

type Job = Box<dyn FnOnce() + Send>;

/// Threads that run jobs in order of arrival, and end when it is dropped. Those who send jobs bound them.
pub struct Pool(Sender<Job>);

impl Pool {
    pub fn new(name: &str, threads: usize) -> io::Result<Self> {
        /// Enough for Lua to load a function library.
        const STACK_BYTES: usize = 16 << 20;
        let (sender, receiver) = crossbeam_channel::unbounded::<Job>();
        for _ in 0..threads {
            let (jobs, thread) = (receiver.clone(), std::thread::Builder::new().stack_size(STACK_BYTES));
            thread.name(name.into()).spawn(move || jobs.iter().for_each(|job| job()))?;
        }
        Ok(Self(sender))
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(job)).expect("its threads last as long as the pool");
    }
}

/// How long one kind of call has taken.
#[derive(Default)]
pub struct Timings {
    counts: [AtomicU64; Self::BOUNDS_US.len() + 1],
    total_nanos: AtomicU64,
}

impl Timings {
    pub const BOUNDS_US: [u64; 10] = [10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 1_000_000];

    /// How many calls took up to each bound and more than the one before, and last how many took longer.
    pub fn counts(&self) -> [u64; Self::BOUNDS_US.len() + 1] {
        self.counts.each_ref().map(|count| count.load(Relaxed))
    }

    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.total_nanos.load(Relaxed))
    }

    fn time<T>(&self, call: impl FnOnce() -> T) -> (T, Duration) {
        let started = Instant::now();
        let (outcome, time) = (call(), started.elapsed());
        let nanos = time.as_nanos() as u64;
        self.counts[Self::BOUNDS_US.partition_point(|&bound| bound * 1000 < nanos)].fetch_add(1, Relaxed);
        self.total_nanos.fetch_add(nanos, Relaxed);
        (outcome, time)
    }
}

pub struct Disk {
    /// Apart from the syncers, so that no write waits in line behind a sync.
    pub(crate) writers: Pool,
    pub(crate) syncers: Pool,
    pub write_times: Timings,
    pub sync_times: Timings,
    quick_writes_owed: AtomicU32,
    open_files: AtomicU64,
}

impl Disk {
    pub fn new() -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            writers: Pool::new("journal-write", WRITING_THREADS)?,
            syncers: Pool::new("journal-sync", SYNCING_THREADS)?,
            write_times: Timings::default(),
            sync_times: Timings::default(),
            quick_writes_owed: AtomicU32::new(0),
            open_files: AtomicU64::new(0),
        }))
    }

    /// Whether a shard thread may write for itself.
    pub(crate) fn is_quick(&self) -> bool {
        self.quick_writes_owed.load(Relaxed) == 0
    }

    pub(crate) fn write(&self, file: &dyn File, bytes: &[u8], position: u64) -> io::Result<()> {
        let (outcome, time) = self.write_times.time(|| file.write_at(bytes, position));
        if time > SLOW_WRITE {
            self.quick_writes_owed.store(QUICK_WRITES, Relaxed);
        } else {
            _ = self.quick_writes_owed.fetch_update(Relaxed, Relaxed, |owed| owed.checked_sub(1));
        }
        outcome
    }

    pub(crate) fn sync(&self, file: &dyn File) -> io::Result<()> {
        self.sync_times.time(|| file.sync()).0
    }

    /// Counts a file as kept open, unless too many are. Its journal then closes it after each use.
    pub(crate) fn keep_open(self: &Arc<Self>, file: &Arc<dyn File>) -> Option<KeptFile> {
        let most = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / OPEN_FILE_SHARE;
        let one_more = |open| (open < most).then_some(open + 1);
        self.open_files.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(KeptFile { file: file.clone(), disk: self.clone() })
    }
}

pub(crate) struct KeptFile {
    pub(crate) file: Arc<dyn File>,
    disk: Arc<Disk>,
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        self.disk.open_files.fetch_sub(1, Relaxed);
    }
}

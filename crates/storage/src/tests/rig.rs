//! A tenant on simulated files, whose every commit counts in two keys, so that a half of one shows.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use keyspace::{Consumer, Router, Settings, Targets};
use resp::{Reply, RespWriter};

use crate::files::simulated::Simulated;
use crate::{Disk, Folder, Journal, LoadError, Loaded, Replayer, SyncPolicy};

pub(super) type Contents = BTreeMap<PathBuf, Vec<u8>>;

static DISK: LazyLock<Arc<Disk>> = LazyLock::new(|| Disk::new().unwrap());

pub(super) fn folder(files: &Simulated) -> Folder {
    Folder { files: Arc::new(files.clone()), path: "tenant".into() }
}

pub(super) fn load(files: &Simulated) -> Result<Loaded, LoadError> {
    let mut loaded = Loaded::empty(Router::new(2, 0), Settings::default());
    folder(files).load(&mut loaded, &|_| true).map(|()| loaded)
}

/// How many commits the data has, all of which are whole.
pub(super) fn commits_in(loaded: &mut Loaded) -> usize {
    let [first, second] = [0, 12]
        .map(|database| loaded.db.within(database, |db| db.string(b"tally").unwrap().map_or(0, <[u8]>::len)));
    assert_eq!(first, second, "a commit is half applied");
    first / PADDING.len()
}

/// Makes a few records span a sector.
const PADDING: &[u8] = &[b'x'; 60];

/// Polls until `poll` is ready, or gives `None` once `gives_up`.
pub(super) fn wait<T>(
    mut poll: impl FnMut(u32, &Context<'_>) -> Poll<T>,
    gives_up: impl Fn() -> bool,
) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(60);
    for attempt in 0.. {
        match poll(attempt, &Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => return Some(outcome),
            Poll::Pending if gives_up() => break,
            Poll::Pending => std::thread::yield_now(),
        }
        assert!(Instant::now() < deadline, "the journal is stuck");
    }
    None
}

pub(super) struct Rig {
    pub(super) files: Simulated,
    pub(super) journal: Arc<Journal>,
    pub(super) data: Loaded,
    replayer: Replayer,
    /// How many commits clients have been told of.
    pub(super) acknowledged: usize,
}

impl Rig {
    /// Starts as a daemon does.
    pub(super) fn start(contents: Contents, policy: SyncPolicy) -> Self {
        let files = Simulated::holding(contents);
        let mut data = load(&files).unwrap();
        folder(&files).tidy(&data.findings).unwrap();
        let journal = Journal::new(folder(&files), DISK.clone(), data.findings.end, policy);
        data.db.set_effect_targets(Targets::DISK);
        Self { acknowledged: commits_in(&mut data), files, journal, data, replayer: Replayer::default() }
    }

    /// Makes a change, and returns its record.
    pub(super) fn change(&mut self) -> Vec<u8> {
        let (mut commands, mut record) = (RespWriter::default(), Vec::new());
        for words in [
            &[b"APPEND", b"tally".as_slice(), PADDING][..],
            &[b"SELECT", b"12"],
            &[b"APPEND", b"tally", PADDING],
        ] {
            commands.array(words.len());
            words.iter().for_each(|word| commands.bulk(word));
        }
        self.replayer.apply(commands.as_bytes(), &mut self.data.db, &mut self.data.code).unwrap();
        self.journal.encode(&mut self.data.db.effects(), &mut record);
        self.data.db.commit();
        record
    }

    /// Commits as an executor does, and waits as a connection does, for as long as the journal is sound.
    pub(super) fn commit(&mut self) -> Result<(), String> {
        let journal = self.journal.clone();
        let leased = wait(|_, context| journal.poll_lease(400, context), || false).unwrap()?;
        let record = self.change();
        journal.append(&record);
        journal.end_lease(leased - record.len());
        self.acknowledge()
    }

    pub(super) fn acknowledge(&mut self) -> Result<(), String> {
        let (journal, offset) = (&self.journal, self.journal.offset());
        wait(|attempt, context| journal.poll_safe(offset, attempt, context), || journal.fault().is_some())
            .ok_or("no reply")?;
        self.acknowledged = commits_in(&mut self.data);
        Ok(())
    }

    /// Saves a snapshot after `prepare`, with a commit between its instant and its end.
    pub(super) fn snapshot(
        &mut self,
        prepare: fn(&Journal) -> io::Result<()>,
        is_busy: bool,
    ) -> io::Result<()> {
        prepare(&self.journal)?;
        if is_busy {
            self.commit().map_err(io::Error::other)?;
        }
        let (offset, db) = (self.journal.offset(), &mut self.data.db);
        db.begin_snapshot();
        let mut batches = Vec::new();
        (0..2).for_each(|slice| batches.extend(std::iter::from_fn(|| db.walk_snapshot(slice, 100).map(Ok))));
        if is_busy {
            self.commit().map_err(io::Error::other)?;
        }
        folder(&self.files).save(&self.data.code, offset, batches)?;
        self.journal.saved(offset)
    }
}

pub(super) fn restart(journal: &Journal) -> io::Result<()> {
    journal.restart();
    Ok(())
}

//! Reads a tenant's snapshot and the journal after it. Reading changes no file: what a crash has left is
//! [tidied](Folder::tidy) only once all the rest has proved sound.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use keyspace::{Code, DATABASES, Db, Intake, Router, Settings, Slice};

use crate::files::Cursor;
use crate::folder::{DRAFT, Folder, SNAPSHOT, field};
use crate::journal::End;
use crate::journal::format::{Flaw, HEADER_BYTES, SegmentReader, VERSION};
use crate::rdb::{self, Item};
use crate::replay::{Replayer, library_name};

/// Why a folder cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{} is damaged at offset {position}: {problem}", path.display())]
    Journal { path: PathBuf, position: u64, problem: String },
    #[error("{} cannot be loaded {source}", path.display())]
    Snapshot { path: PathBuf, source: rdb::Error },
    #[error("{} cannot be read: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("loading was called off")]
    CalledOff,
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> LoadError {
    move |source| LoadError::Unreadable { path: path.into(), source }
}

/// The start of a record that a crash cut short.
#[derive(Debug, thiserror::Error)]
#[error("{} ends in a torn record of {bytes} bytes at offset {position}", path.display())]
pub struct Torn {
    pub path: PathBuf,
    pub position: u64,
    pub bytes: u64,
}

/// What loading found, apart from the contents.
#[derive(Debug, Default)]
pub struct Findings {
    pub snapshot_bytes: u64,
    /// The journal offset that the snapshot reaches.
    pub snapshot_offset: u64,
    /// When the snapshot was made, in Unix seconds.
    pub snapshot_time: Option<u64>,
    /// What a replication stream that goes on from the snapshot has selected.
    pub stream_database: u8,
    pub records: u64,
    pub failed_effects: u64,
    pub end: End,
    pub torn: Option<Torn>,
    /// Segments that never came to count, since the snapshot that they build on was not finished.
    pub unfounded: Vec<PathBuf>,
    /// Files with nothing of use in them.
    leftovers: Vec<PathBuf>,
}

pub struct Loaded {
    /// It has every slice, and what has expired is still in it.
    pub db: Db,
    pub code: Code,
    pub findings: Findings,
}

/// What was loaded, in a form that can go to another thread.
pub struct Contents {
    pub slices: Vec<Box<Slice>>,
    pub code: Code,
    pub stream_database: u8,
}

impl From<Loaded> for Contents {
    fn from(Loaded { mut db, code, findings }: Loaded) -> Self {
        Self { slices: db.detach_all(), code, stream_database: findings.stream_database }
    }
}

/// Told from time to time how many bytes have been read. Loading goes on while it returns true.
pub type Progress<'a> = &'a dyn Fn(u64) -> bool;

/// How many keys or records are loaded between two reports of progress.
const STRIDE: u64 = 256;

impl Loaded {
    pub fn empty(router: Router, settings: Settings) -> Self {
        let (mut db, now_us) =
            (Db::standalone(router, 0), UNIX_EPOCH.elapsed().unwrap_or_default().as_micros());
        // What was allowed when it was written must be allowed again.
        db.set_settings(Settings {
            proto_max_bulk_len: resp::Limits::MAX_REQUEST_BYTES,
            notify_keyspace_events: Default::default(),
            ..settings
        });
        db.begin(0, now_us as i64);
        db.suspend_expiry();
        Self { db, code: Code::default(), findings: Findings::default() }
    }

    pub fn key_count(&mut self) -> usize {
        (0..DATABASES as u8).map(|database| self.db.within(database, |db| db.key_count())).sum()
    }

    /// Takes in a whole RDB file, which errors call `path`.
    pub fn read_rdb(
        &mut self,
        input: impl BufRead,
        path: &Path,
        progress: Progress<'_>,
    ) -> Result<(), LoadError> {
        let bad_rdb = |source| LoadError::Snapshot { path: path.into(), source };
        let bad =
            |offset, problem: &'static str| bad_rdb(rdb::Error { offset, key: None, fault: problem.into() });
        let mut reader = rdb::Reader::new(input, *self.db.settings()).map_err(bad_rdb)?;
        let (mut keys, mut intake) = (0, Intake::default());
        while let Some(item) = reader.next_item().map_err(bad_rdb)? {
            keys += u64::from(matches!(item, Item::Key(_)));
            self.take(item, &mut intake).map_err(|problem| bad(reader.offset(), problem))?;
            if keys % STRIDE == 0 && !progress(reader.offset()) {
                return Err(LoadError::CalledOff);
            }
        }
        intake.flush(&mut self.db);
        if keys != self.key_count() as u64 {
            return Err(bad(reader.offset(), "some key occurs twice"));
        }
        Ok(())
    }

    /// Takes in one item of an RDB file.
    #[inline]
    pub(crate) fn take(&mut self, item: Item<'_>, intake: &mut Intake) -> Result<(), &'static str> {
        let number = |text| resp::number::parse_i64(text).and_then(|number| u64::try_from(number).ok());
        match item {
            Item::Key(key) => intake.add(&mut self.db, key.database, key.name, key.value, key.deadline),
            Item::Script(body) => _ = self.code.scripts.insert(body.into(), true),
            Item::Library(source) => {
                self.code
                    .libraries
                    .insert(library_name(source).ok_or("a library has no name")?, source.into());
            }
            Item::Aux { name, value } => match str::from_utf8(name).unwrap_or_default() {
                field::FORMAT if number(value).is_none_or(|version| version > VERSION.into()) => {
                    return Err("its format version is newer than this moonshard");
                }
                field::OFFSET => {
                    self.findings.snapshot_offset = number(value).ok_or("its journal offset is no number")?;
                }
                field::STREAM_DATABASE => {
                    let database = number(value).filter(|&database| database < DATABASES as u64);
                    self.findings.stream_database = database.unwrap_or(0) as u8;
                }
                field::TIME => self.findings.snapshot_time = number(value),
                field::CACHED_SCRIPT => _ = self.code.scripts.entry(value.into()).or_insert(false),
                _ => {}
            },
        }
        Ok(())
    }
}

impl Folder {
    /// Reads all that it holds into `loaded`, which is empty.
    pub fn load(&self, loaded: &mut Loaded, progress: Progress<'_>) -> Result<(), LoadError> {
        let names = self.files.list(&self.path).map_err(unreadable(&self.path))?;
        if names.iter().any(|name| name == DRAFT) {
            loaded.findings.leftovers.push(self.path.join(DRAFT));
        }
        if names.iter().any(|name| name == SNAPSHOT) {
            self.load_snapshot(loaded, progress)?;
        }
        self.load_journal(loaded, progress)
    }

    /// Reads the snapshot alone.
    pub fn load_snapshot(&self, loaded: &mut Loaded, progress: Progress<'_>) -> Result<(), LoadError> {
        let path = self.path.join(SNAPSHOT);
        let file = self.files.open(&path, false).map_err(unreadable(&path))?;
        let size = file.size().map_err(unreadable(&path))?;
        let input = BufReader::with_capacity(size.min(256 << 10) as usize, Cursor::new(file, 0));
        loaded.read_rdb(input, &path, progress)?;
        loaded.findings.snapshot_bytes = size;
        loaded.findings.end.offset = loaded.findings.snapshot_offset;
        Ok(())
    }

    fn load_journal(&self, loaded: &mut Loaded, progress: Progress<'_>) -> Result<(), LoadError> {
        let (mut replayer, reached) = (None, loaded.findings.snapshot_offset);
        let starts = self.segments().map_err(unreadable(&self.path))?;
        for start in starts {
            let path = self.segment_path(start);
            let mut reader =
                self.files.open(&path, false).and_then(SegmentReader::new).map_err(unreadable(&path))?;
            let end = start.saturating_add(reader.size.saturating_sub(HEADER_BYTES));
            if end <= reached {
                loaded.findings.leftovers.push(path);
                continue;
            }
            if !loaded.findings.unfounded.is_empty() {
                loaded.findings.unfounded.push(path);
                continue;
            }
            match replay_segment(&mut reader, start, loaded, &mut replayer, progress) {
                Ok(Ending::Whole) => {}
                Ok(Ending::Empty) => loaded.findings.leftovers.push(path),
                Ok(Ending::Unfounded) => loaded.findings.unfounded.push(path),
                Ok(Ending::CalledOff) => return Err(LoadError::CalledOff),
                // Whatever follows a torn segment is found not to follow on.
                Err(Flaw::Torn) if reader.position == 0 => loaded.findings.leftovers.push(path),
                Err(Flaw::Torn) => {
                    let (position, bytes) = (reader.position, reader.size - reader.position);
                    loaded.findings.torn = Some(Torn { path, position, bytes });
                }
                Err(Flaw::Unreadable(source)) => return Err(LoadError::Unreadable { path, source }),
                Err(Flaw::Damaged(problem)) => {
                    return Err(match loaded.findings.torn.take() {
                        Some(Torn { path, position, .. }) => {
                            LoadError::Journal { path, position, problem: "a record is cut short".into() }
                        }
                        None => LoadError::Journal { path, position: reader.position, problem },
                    });
                }
            }
        }
        loaded.findings.failed_effects = replayer.map_or(0, |replayer| replayer.failures);
        Ok(())
    }

    /// Drops a torn record, and removes the files that loading had no use for.
    pub fn tidy(&self, findings: &Findings) -> io::Result<()> {
        if let Some(torn) = &findings.torn {
            self.cut(&torn.path, torn.position)?;
        }
        // Newest first, so that a crash leaves none without the mark of the first.
        let mut needless = findings.unfounded.iter().rev().chain(&findings.leftovers);
        needless
            .try_for_each(|path| self.files.remove(path).and_then(|()| self.files.sync_folder(&self.path)))
    }

    /// Gives up all of the journal from the damage at `position` of a segment on.
    pub fn cut_journal(&self, segment: &Path, position: u64) -> io::Result<()> {
        let paths = self.segments()?.into_iter().rev().map(|start| self.segment_path(start));
        paths.take_while(|path| path != segment).try_for_each(|path| self.files.remove(&path))?;
        self.files.sync_folder(&self.path)?;
        self.cut(segment, position)
    }

    fn cut(&self, segment: &Path, position: u64) -> io::Result<()> {
        let file = self.files.open(segment, true)?;
        file.truncate(position).and_then(|()| file.sync())
    }
}

enum Ending {
    Whole,
    Empty,
    Unfounded,
    CalledOff,
}

fn replay_segment(
    reader: &mut SegmentReader,
    start: u64,
    Loaded { db, code, findings }: &mut Loaded,
    replayer: &mut Option<Replayer>,
    progress: Progress<'_>,
) -> Result<Ending, Flaw> {
    let (header, reached) = (reader.header()?, findings.end.offset);
    let misplaced = |reader: &mut SegmentReader, problem: String| {
        reader.position = 0;
        Err(Flaw::Damaged(problem))
    };
    if header.start != start {
        return misplaced(reader, format!("its header says that it starts at {}", header.start));
    } else if header.needs_snapshot && start > findings.snapshot_offset {
        return Ok(Ending::Unfounded);
    } else if start > reached {
        return misplaced(
            reader,
            format!("the files before it end at journal offset {reached}, so some are missing"),
        );
    } else if reader.size == HEADER_BYTES {
        return Ok(Ending::Empty);
    } else if findings.torn.is_some() || findings.end.segment.is_some() && start != reached {
        return misplaced(reader, "it overlaps the segment before it".into());
    }
    reader.skip_to(HEADER_BYTES + reached - start);
    findings.end.segment = Some(start);
    // A table of commands is too dear to build for each of many empty tenants.
    let replayer = replayer.get_or_insert_default();
    loop {
        let position = reader.position;
        let Some(record) = reader.record()? else { return Ok(Ending::Whole) };
        if let Err(problem) = replayer.apply(record, db, code) {
            reader.position = position;
            return Err(Flaw::Damaged(problem));
        }
        db.commit();
        findings.records += 1;
        findings.end.offset = start + reader.position - HEADER_BYTES;
        let bytes = findings.snapshot_bytes + findings.end.offset - findings.snapshot_offset;
        if findings.records % STRIDE == 0 && !progress(bytes) {
            return Ok(Ending::CalledOff);
        }
    }
}

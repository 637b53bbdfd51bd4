//! Files in memory that fill up, stall, fail at a chosen call, and lose what was not synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, RwLock};

use super::{File, Files};

#[derive(Clone, Default)]
struct Contents {
    current: Vec<u8>,
    synced: Vec<u8>,
    /// A failed sync gave these bytes up, and no later one writes them.
    given_up: Range<usize>,
}

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    calls: usize,
    failing_calls: Range<usize>,
    is_full: bool,
}

impl State {
    /// Counts a call that changes something.
    fn call(&mut self) -> io::Result<()> {
        self.calls += 1;
        if self.failing_calls.contains(&(self.calls - 1)) {
            Err(io::Error::other("injected"))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Simulated {
    state: Arc<Mutex<State>>,
    /// Writes wait while a test holds it.
    pub(crate) stall: Arc<RwLock<()>>,
}

impl Simulated {
    pub(crate) fn holding(files: BTreeMap<PathBuf, Vec<u8>>) -> Self {
        let names: BTreeMap<_, _> = files.keys().cloned().zip(0..).collect();
        let contents = |bytes: Vec<u8>| Contents { current: bytes.clone(), synced: bytes, given_up: 0..0 };
        let files = files.into_values().map(contents).collect();
        let state = State { files, synced_names: names.clone(), names, ..State::default() };
        Self { state: Arc::new(state.into()), stall: Arc::default() }
    }

    pub(crate) fn calls(&self) -> usize {
        self.state.lock().calls
    }

    pub(crate) fn fail(&self, calls: Range<usize>) {
        self.state.lock().failing_calls = calls;
    }

    pub(crate) fn set_full(&self, is_full: bool) {
        self.state.lock().is_full = is_full;
    }

    /// What a process that is killed now leaves.
    pub(crate) fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.state.lock();
        state.names.iter().map(|(path, &index)| (path.clone(), state.files[index].current.clone())).collect()
    }

    /// What a loss of power may leave: of unsynced data some first part, perhaps with zeros after it.
    pub(crate) fn after_power_loss(&self, rng: &mut Rng) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.state.lock();
        let names = if rng.bool() { &state.names } else { &state.synced_names };
        let mut survivor = |Contents { current, synced, given_up }: &Contents| {
            if !current.starts_with(synced) || !given_up.is_empty() {
                return synced.clone();
            }
            let mut bytes = current[..rng.usize(synced.len()..=current.len())].to_vec();
            if rng.bool() {
                bytes.truncate(synced.len().max(bytes.len() / 512 * 512));
                bytes.resize(current.len(), 0);
            }
            bytes
        };
        names.iter().map(|(path, &index)| (path.clone(), survivor(&state.files[index]))).collect()
    }
}

impl Files for Simulated {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut state = self.state.lock();
        state.call()?;
        let index = state.files.len();
        state.files.push(Contents::default());
        state.names.insert(path.into(), index);
        Ok(Arc::new(Handle(self.clone(), index)))
    }

    fn open(&self, path: &Path, _: bool) -> io::Result<Arc<dyn File>> {
        let mut state = self.state.lock();
        state.call()?;
        Ok(Arc::new(Handle(self.clone(), *state.names.get(path).ok_or(ErrorKind::NotFound)?)))
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        let mut state = self.state.lock();
        state.call()?;
        Ok(state.names.keys().map(|path| path.file_name().unwrap().to_str().unwrap().into()).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state.lock();
        state.call()?;
        let index = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.into(), index);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state.lock();
        state.call()?;
        // A removal may reach the disk ahead of what came before it.
        state.synced_names.remove(path);
        state.names.remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        let mut state = self.state.lock();
        state.call().map(|()| state.synced_names = state.names.clone())
    }
}

struct Handle(Simulated, usize);

impl Handle {
    fn change(&self, change: impl FnOnce(&mut Contents, bool)) -> io::Result<()> {
        let mut state = self.0.state.lock();
        let (is_dead, outcome) = (state.failing_calls.start < state.calls, state.call());
        if outcome.is_ok() || !is_dead {
            change(&mut state.files[self.1], outcome.is_ok());
        }
        outcome
    }
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.state.lock().files[self.1].current.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let state = self.0.state.lock();
        io::Read::read(&mut state.files[self.1].current.get(position as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        let _turn = self.0.stall.read();
        self.change(|Contents { current, .. }, succeeds| {
            let bytes = if succeeds { bytes } else { &bytes[..bytes.len() / 2] };
            current.resize(current.len().max(position as usize + bytes.len()), 0);
            current[position as usize..][..bytes.len()].copy_from_slice(bytes);
        })
    }

    fn reserve(&self, _: u64, _: u64) -> io::Result<()> {
        let mut state = self.0.state.lock();
        if state.is_full { Err(ErrorKind::StorageFull.into()) } else { state.call() }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.change(|contents, succeeds| {
            contents.current.truncate(if succeeds { size as usize } else { usize::MAX })
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.change(|contents, succeeds| {
            if succeeds {
                contents.synced = contents.current.clone();
                contents.synced[contents.given_up.clone()].fill(0);
            } else {
                contents.given_up = contents.synced.len()..contents.current.len();
            }
        })
    }
}

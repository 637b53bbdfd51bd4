//! One tenant's libraries. A change is made to a copy, which then takes effect everywhere at once.
//! Copies share their maps, so a change costs little however many libraries there are.

use std::sync::Arc;

use parking_lot::Mutex;
use rpds::{HashTrieMapSync, RedBlackTreeMapSync};
use smallvec::SmallVec;

use super::{OVERHEAD_BYTES, Usage};
use crate::{Library, Vm};

pub struct Loaded {
    pub library: Library,
    /// For each of its functions.
    pub usage: Box<[Usage]>,
    /// The one Lua state of a stateful library, between calls.
    pub state: Mutex<Option<Box<Vm>>>,
}

impl Loaded {
    /// Short code can make a long description, or capture a long string.
    fn charge_bytes(&self) -> usize {
        (self.library.code().len() + self.usage.len() * OVERHEAD_BYTES).max(self.library.kept_bytes())
    }

    fn names(&self) -> impl Iterator<Item = Vec<u8>> {
        self.library.functions().iter().map(|function| function.name.as_bytes().to_ascii_lowercase())
    }
}

#[derive(Clone, Default)]
pub struct Functions {
    libraries: RedBlackTreeMapSync<Vec<u8>, Arc<Loaded>>,
    /// By name in lower case: the library, and the function's index in it.
    by_name: HashTrieMapSync<Vec<u8>, (Arc<Loaded>, usize), ahash::RandomState>,
    bytes: usize,
}

impl Functions {
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<(&Loaded, usize)> {
        let lowercase = || name.iter().map(u8::to_ascii_lowercase).collect::<SmallVec<[u8; 64]>>();
        let (loaded, index) = self.by_name.get(name).or_else(|| self.by_name.get(&lowercase()[..]))?;
        Some((loaded, *index))
    }

    /// In order of name.
    pub fn libraries(&self) -> impl ExactSizeIterator<Item = &Loaded> {
        self.libraries.values().map(|loaded| &**loaded)
    }

    pub fn has_library(&self, name: &[u8]) -> bool {
        self.libraries.contains_key(name)
    }

    pub fn function_count(&self) -> usize {
        self.by_name.size()
    }

    /// What its libraries are charged.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds a library, or gives the error line that says why it cannot.
    pub fn add(&mut self, library: Library, threads: usize) -> Result<Arc<Loaded>, String> {
        if self.has_library(library.name().as_bytes()) {
            return Err(format!("ERR Library '{}' already exists", library.name()));
        }
        if let Some(taken) =
            library.functions().iter().find(|function| self.find(function.name.as_bytes()).is_some())
        {
            return Err(format!("ERR Function {} already exists", taken.name));
        }
        let usage = library.functions().iter().map(|_| Usage::new(threads, 0)).collect();
        let loaded = Arc::new(Loaded { library, usage, state: Mutex::default() });
        self.bytes += loaded.charge_bytes();
        for (index, name) in loaded.names().enumerate() {
            self.by_name.insert_mut(name, (loaded.clone(), index));
        }
        self.libraries.insert_mut(loaded.library.name().into(), loaded.clone());
        Ok(loaded)
    }

    /// Returns whether there was such a library.
    pub fn remove(&mut self, library: &[u8]) -> bool {
        let Some(loaded) = self.libraries.get(library) else { return false };
        self.bytes -= loaded.charge_bytes();
        loaded.names().for_each(|name| _ = self.by_name.remove_mut(&name));
        self.libraries.remove_mut(library)
    }
}

//! One tenant's libraries. A change is made to a copy, which then takes effect everywhere at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;
use parking_lot::Mutex;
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
    fn charge_bytes(&self) -> usize {
        self.library.code().len() + self.usage.len() * OVERHEAD_BYTES
    }

    fn names(&self) -> impl Iterator<Item = Vec<u8>> {
        self.library.functions().iter().map(|function| function.name.as_bytes().to_ascii_lowercase())
    }
}

#[derive(Clone, Default)]
pub struct Functions {
    libraries: BTreeMap<String, Arc<Loaded>>,
    /// By name in lower case: the library, and the function's index in it.
    by_name: AHashMap<Vec<u8>, (Arc<Loaded>, usize)>,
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
    pub fn libraries(&self) -> impl ExactSizeIterator<Item = &Loaded> + Clone {
        self.libraries.values().map(|loaded| &**loaded)
    }

    /// Its libraries that `other` lacks, or has from another load.
    pub fn libraries_not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Library> {
        let is_shared = |name, loaded| other.libraries.get(name).is_some_and(|it| Arc::ptr_eq(it, loaded));
        let own = self.libraries.iter().filter(move |&(name, loaded)| !is_shared(name, loaded));
        own.map(|(_, loaded)| &loaded.library)
    }

    pub fn function_count(&self) -> usize {
        self.by_name.len()
    }

    /// What its libraries are charged.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// These with one more library, or the error line that says why it cannot be added.
    pub fn with(mut self, library: Library, replaces: bool, threads: usize) -> Result<Self, String> {
        if self.remove(library.name().as_bytes()) && !replaces {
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
        self.by_name.extend(loaded.names().enumerate().map(|(index, name)| (name, (loaded.clone(), index))));
        self.libraries.insert(loaded.library.name().into(), loaded);
        Ok(self)
    }

    /// Returns whether there was such a library.
    pub fn remove(&mut self, library: &[u8]) -> bool {
        let Some(loaded) = str::from_utf8(library).ok().and_then(|name| self.libraries.remove(name)) else {
            return false;
        };
        self.bytes -= loaded.charge_bytes();
        loaded.names().for_each(|name| _ = self.by_name.remove(&name));
        true
    }
}

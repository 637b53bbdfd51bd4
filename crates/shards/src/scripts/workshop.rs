//! One thread's Lua states for one tenant, and its shortcuts into the registry.

use std::rc::Rc;
use std::sync::Arc;

use ahash::RandomState;
use commands::Spec;
use hashbrown::HashTable;
use scripting::{Digest, Registered, Script, ScriptFlags, Vm};

use crate::clock::Moment;
use crate::executor::Executor;
use crate::local::Local;
use crate::schedule::turns::TIME_SLICE;
use crate::shard::Shard;

/// More exist while scripts are suspended.
const SPARE_STATES: usize = 2;

/// A registry entry whose count of references is the thread's own.
pub(crate) type Known = Rc<Arc<Registered>>;

pub(crate) struct Workshop {
    /// The [code epoch](crate::tenant::State::code_epoch) that all of this belongs to.
    epoch: u64,
    #[expect(clippy::vec_box, reason = "one is taken out and put back for every call")]
    states: Vec<Box<Vm>>,
    /// By the digest in lower-case hexadecimal, so that `EVALSHA` need not decode it.
    by_name: HashTable<([u8; 40], Known)>,
    /// Spares a repeated `EVAL` its SHA-1.
    by_body: HashTable<(u64, Known)>,
    hasher: RandomState,
}

impl Workshop {
    pub(crate) fn new(epoch: u64) -> Self {
        Self {
            epoch,
            states: Vec::new(),
            by_name: HashTable::new(),
            by_body: HashTable::new(),
            hasher: RandomState::new(),
        }
    }

    #[inline]
    fn find(&self, name: &[u8; 40]) -> Option<Known> {
        self.by_name
            .find(hash_name(&self.hasher, name), |entry| entry.0 == *name)
            .map(|entry| entry.1.clone())
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.states.iter().map(|vm| vm.heap_bytes()).sum()
    }

    /// The part that can be slow to free.
    pub(crate) fn into_states(self) -> impl Send {
        self.states
    }
}

/// Sixteen digits of a SHA-1 tell enough.
#[inline]
fn hash_name(hasher: &RandomState, name: &[u8; 40]) -> u64 {
    hasher.hash_one(u128::from_ne_bytes(std::array::from_fn(|at| name[at])))
}

/// A Lua state that is out of its workshop.
pub(crate) struct Lent {
    pub(crate) vm: Box<Vm>,
    epoch: u64,
}

impl Executor {
    /// The script whose digest is spelled so, in either case.
    #[inline]
    pub(super) fn script_by_name(&self, name: &[u8]) -> Option<Known> {
        let exact = self.local.workshop.borrow().find(name.try_into().ok()?);
        exact.or_else(|| self.script_by_digest(Digest::from_hex(name)?))
    }

    #[inline(never)]
    pub(super) fn script_by_digest(&self, digest: Digest) -> Option<Known> {
        let (workshop, name) = (&mut *self.local.workshop.borrow_mut(), digest.hex());
        if let Some(known) = workshop.find(&name) {
            return Some(known);
        }
        let preloaded = self.view.preloaded.get(&digest).cloned();
        let known =
            Rc::new(preloaded.or_else(|| self.shard.engine().registry.get(self.local.tenant.id, digest))?);
        let hash = |name: &[u8; 40]| hash_name(&workshop.hasher, name);
        workshop.by_name.insert_unique(hash(&name), (name, known.clone()), |(name, _)| hash(name));
        Some(known)
    }

    /// The script with this body, or its digest if the registry lacks it.
    #[inline]
    pub(super) fn script_by_body(&self, body: &[u8]) -> Result<Known, Digest> {
        let workshop = &self.local.workshop;
        let hash = workshop.borrow().hasher.hash_one(body);
        if let Some((_, known)) =
            workshop.borrow().by_body.find(hash, |(_, known)| known.script.body() == body)
        {
            return Ok(known.clone());
        }
        let digest = Digest::of(body);
        let known = self.script_by_digest(digest).ok_or(digest)?;
        workshop.borrow_mut().by_body.insert_unique(hash, (hash, known.clone()), |(hash, _)| *hash);
        Ok(known)
    }

    /// Whether the request calls a script or function that has the flag `no-writes`.
    pub(crate) fn declares_no_writes(&self, spec: &Spec, args: &[&[u8]]) -> bool {
        let flags = match spec.name {
            "eval" => Script::parse(Digest::of(args[1]), args[1]).ok().map(|script| script.flags()),
            "evalsha" => self.script_by_name(args[1]).map(|known| known.script.flags()),
            "fcall" => (self.view.functions.find(args[1]))
                .map(|(loaded, index)| loaded.library.functions()[index].flags),
            _ => None,
        };
        flags.is_some_and(|flags| flags.contains(ScriptFlags::NO_WRITES))
    }

    #[inline]
    pub(super) fn borrow_state(&self) -> Lent {
        let mut workshop = self.local.workshop.borrow_mut();
        Lent { vm: workshop.states.pop().unwrap_or_default(), epoch: workshop.epoch }
    }

    #[inline]
    pub(super) fn return_state(&self, lent: Lent) {
        let mut workshop = self.local.workshop.borrow_mut();
        if lent.epoch != workshop.epoch || workshop.states.len() >= SPARE_STATES {
            return self.shard.engine().dispose(lent.vm);
        }
        if lent.vm.has_garbage() {
            tokio::task::spawn_local(free_garbage(self.shard.clone(), self.local.clone()));
        }
        workshop.states.push(lent.vm);
    }
}

/// Frees what a large run has left, after its reply has gone and in the tenant's own turns. A state stays
/// on offer meanwhile, and a run that takes it finishes the job, so garbage cannot pile up.
async fn free_garbage(shard: Rc<Shard>, local: Rc<Local>) {
    loop {
        shard.turns.wait(&local.account).await;
        let mut workshop = local.workshop.borrow_mut();
        let Some(vm) = workshop.states.iter_mut().find(|vm| vm.has_garbage()) else { return };
        let started = Moment::now();
        while vm.has_garbage() && Moment::now() < started + TIME_SLICE {
            vm.free_garbage();
        }
        local.account.charge(Moment::now().nanos_since(started));
    }
}

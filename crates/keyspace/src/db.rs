//! The view of a tenant's keyspace that one request works on.
//!
//! Invariant: the slice of every key that a command touches is attached before the command runs.
//! Slices are detached only once their changes are committed or rolled back.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fastrand::Rng;

use crate::edit::Edit;
use crate::effects::Effects;
use crate::events::{Event, Events};
use crate::locate::Locator;
use crate::record::Record;
use crate::router::{Router, SliceSet};
use crate::settings::Settings;
use crate::slice::{DATABASES, Slice};
use crate::table::Table;
use crate::undo::{Log, Site};
use crate::value::Kind;

/// Steps of work, each roughly one element, between two offers to give way.
const STEPS_PER_PAUSE: usize = 1024;

/// The key holds a value of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

/// Lets others use the thread in the middle of long work. The slices stay held.
pub trait Pacer {
    fn give_way(&self);

    /// Whether the running command is to be rolled back, with its reply, whatever it goes on to do.
    fn is_called_off(&self) -> bool;
}

/// What has happened since the counts were last [taken](Db::take_counts).
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub hits: Cell<u64>,
    pub misses: Cell<u64>,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
    pub changes: u64,
}

pub struct Db {
    pub(crate) slices: Vec<Option<Box<Slice>>>,
    router: Router,
    locator: Locator,
    attached: SliceSet,
    touched: Cell<SliceSet>,
    pub(crate) database: u8,
    now_us: i64,
    now_ms: i64,
    /// Deadlines before this have passed.
    pub(crate) horizon_ms: i64,
    pub(crate) settings: Settings,
    max_value_bytes: usize,
    pub(crate) log: Log,
    pub(crate) effects: Effects,
    pub(crate) events: RefCell<Vec<Event>>,
    /// Keys in which readers have met something expired, to be removed when the command ends.
    pub(crate) lapsed: RefCell<Vec<(u8, Box<[u8]>)>>,
    pub(crate) keeps_expired: bool,
    has_met_deadline: Cell<bool>,
    pub(crate) counts: Counts,
    pub(crate) rng: RefCell<Rng>,
    steps: Cell<usize>,
    /// As of the last pause, until the rollback that it promises.
    pub(crate) is_called_off: Cell<bool>,
    pacer: Option<Rc<dyn Pacer>>,
}

impl Db {
    /// A view with no slices. `seed` drives every random choice.
    pub fn new(router: Router, seed: u64, pacer: Option<Rc<dyn Pacer>>) -> Self {
        Self {
            slices: std::iter::repeat_with(|| None).take(router.slices()).collect(),
            router,
            locator: Locator::default(),
            attached: SliceSet::EMPTY,
            touched: Cell::default(),
            database: 0,
            now_us: 0,
            now_ms: 0,
            horizon_ms: 0,
            settings: Settings::default(),
            max_value_bytes: usize::MAX,
            log: Log::default(),
            effects: Effects::default(),
            events: RefCell::default(),
            lapsed: RefCell::default(),
            keeps_expired: false,
            has_met_deadline: Cell::new(false),
            counts: Counts::default(),
            rng: RefCell::new(Rng::with_seed(seed)),
            steps: Cell::new(0),
            is_called_off: Cell::new(false),
            pacer,
        }
    }

    /// A view of a whole new keyspace.
    pub fn standalone(router: Router, seed: u64) -> Self {
        let mut db = Self::new(router, seed, None);
        router.all().iter().for_each(|index| db.attach(index, Box::default()));
        db
    }

    /// Turns an unused view to another tenant with as many slices.
    pub fn set_router(&mut self, router: Router) {
        assert!(self.attached.is_empty() && router.slices() == self.slices.len());
        self.router = router;
        self.locator.forget();
    }

    #[inline]
    pub fn router(&self) -> Router {
        self.router
    }

    /// What the router says, and quicker if the key is about to be used.
    #[inline]
    pub fn slice_of(&self, key: &[u8]) -> usize {
        self.locator.locate(self.router, key).0
    }

    #[inline]
    pub fn attach(&mut self, index: usize, slice: Box<Slice>) {
        self.slices[index] = Some(slice);
        self.attached |= SliceSet::only(index);
    }

    #[inline]
    pub fn detach(&mut self, index: usize) -> Box<Slice> {
        self.attached = self.attached.without(SliceSet::only(index));
        self.slices[index].take().expect("the slice is attached")
    }

    pub fn detach_all(&mut self) -> Vec<Box<Slice>> {
        self.attached.iter().map(|index| self.detach(index)).collect()
    }

    #[inline]
    pub fn attached(&self) -> SliceSet {
        self.attached
    }

    /// What the attached slices take.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.slices.iter().flatten().map(|slice| slice.memory_bytes()).sum()
    }

    /// The slices that have been read or written since [`Self::begin`].
    #[inline]
    pub fn touched(&self) -> SliceSet {
        self.touched.get()
    }

    /// Starts a request, which sees one frozen clock throughout.
    #[inline]
    pub fn begin(&mut self, database: u8, now_us: i64) {
        self.select(database);
        self.touched.set(SliceSet::EMPTY);
        self.now_us = now_us;
        self.now_ms = now_us / 1000;
        self.horizon_ms = self.now_ms;
    }

    /// Whether reads leave in place what has expired. They do not see it either way.
    #[inline]
    pub fn keep_expired(&mut self, keeps: bool) {
        self.keeps_expired = keeps;
    }

    /// Whether reads must leave the data exactly as it is.
    pub fn keeps_expired(&self) -> bool {
        self.keeps_expired
    }

    /// Whether the clock has been compared with any deadline since the last call.
    #[inline]
    pub fn take_has_met_deadline(&self) -> bool {
        self.has_met_deadline.take()
    }

    /// Makes nothing expire in this request, as replaying effects requires: they name every expiry.
    pub fn suspend_expiry(&mut self) {
        self.horizon_ms = i64::MIN;
    }

    /// Whether expiry is [suspended](Self::suspend_expiry), which means that the commands are effects.
    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.horizon_ms == i64::MIN
    }

    #[inline]
    pub fn select(&mut self, database: u8) {
        assert!(usize::from(database) < DATABASES);
        self.database = database;
    }

    #[inline]
    pub fn database(&self) -> u8 {
        self.database
    }

    #[inline]
    pub fn now_us(&self) -> i64 {
        self.now_us
    }

    #[inline]
    pub fn now_ms(&self) -> i64 {
        self.now_ms
    }

    /// Whether something that has this deadline is gone. It lasts through its last millisecond.
    #[inline]
    pub fn is_expired(&self, deadline: Option<i64>) -> bool {
        deadline
            .inspect(|_| self.has_met_deadline.set(true))
            .is_some_and(|deadline| deadline < self.horizon_ms)
    }

    /// Whether giving something this deadline removes it at once.
    #[inline]
    pub fn has_passed(&self, deadline_ms: i64) -> bool {
        self.has_met_deadline.set(true);
        deadline_ms <= self.horizon_ms && !self.is_replaying()
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn set_settings(&mut self, settings: Settings) {
        self.settings = settings;
    }

    /// A value larger than this would be rolled back, so a command need not build it. Effects have no bound.
    #[inline]
    pub fn max_value_bytes(&self) -> usize {
        if self.is_replaying() { usize::MAX } else { self.max_value_bytes }
    }

    #[inline]
    pub fn set_max_value_bytes(&mut self, bytes: usize) {
        self.max_value_bytes = bytes;
    }

    pub fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }

    /// A generator for one command's random choices.
    pub fn rng(&self) -> Rng {
        self.rng.borrow_mut().fork()
    }

    /// Reports work, in elements handled. Loops over a collection or the keyspace call it as they go.
    #[inline]
    pub fn pace(&self, steps: usize) {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() >= STEPS_PER_PAUSE {
            self.steps.set(0);
            if let Some(pacer) = &self.pacer {
                pacer.give_way();
                self.is_called_off.set(pacer.is_called_off());
            }
        }
    }

    /// Like [`Self::pace`], for loops that a caller can make run far longer than the data is large. Once
    /// this gives false, the loop may end with any result: the command will be rolled back.
    #[inline]
    pub fn goes_on(&self, steps: usize) -> bool {
        self.pace(steps);
        !self.is_called_off.get()
    }

    /// Ends a command that ran with `args`: removes the expired keys that it met and, unless it
    /// described its own [effects](Self::effect), records it as the effect of whatever it changed.
    #[inline]
    pub fn end_command(&mut self, args: &[&[u8]]) {
        let changed = std::mem::take(&mut self.log.command_changed);
        if !self.lapsed.get_mut().is_empty() {
            self.remove_lapsed();
        }
        self.counts.changes += u64::from(changed);
        self.log.has_own_changes |= changed;
        self.effects.end_command(self.database, args, changed);
    }

    #[inline]
    pub(crate) fn slice(&self, index: usize) -> &Slice {
        self.touched.set(self.touched.get() | SliceSet::only(index));
        self.slices[index].as_deref().expect("dispatch holds the slice")
    }

    #[inline]
    pub(crate) fn slice_mut(&mut self, index: usize) -> &mut Slice {
        *self.touched.get_mut() |= SliceSet::only(index);
        self.slices[index].as_deref_mut().expect("dispatch holds the slice")
    }

    /// The selected database's table in every slice.
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table> + Clone {
        (0..self.slices.len()).map(|index| self.slice(index).table(self.database))
    }

    /// Looks a key up without counting it as a use.
    #[inline]
    pub fn peek(&self, key: &[u8]) -> Option<&Record> {
        let (slice, hash) = self.locator.locate(self.router, key);
        let record = self.slice(slice).table(self.database).get(hash, key)?;
        self.unless_expired(record)
    }

    #[inline]
    pub(crate) fn unless_expired<'a>(&self, record: &'a Record) -> Option<&'a Record> {
        if self.is_expired(record.deadline()) {
            self.note_lapsed(record.key());
            return None;
        }
        Some(record)
    }

    /// Looks a key up for reading. Commands that write use [`Self::peek`], or open the key for editing.
    #[inline]
    pub fn read(&self, key: &[u8]) -> Option<&Record> {
        self.inspect(key).inspect(|record| self.note_use(record))
    }

    /// Counts a hit or a miss as [`Self::read`] does, but leaves the key as idle as it was.
    #[inline]
    pub fn inspect(&self, key: &[u8]) -> Option<&Record> {
        let record = self.peek(key);
        match record {
            Some(_) => self.counts.hits.update(|hits| hits + 1),
            None => {
                self.counts.misses.update(|misses| misses + 1);
                self.notify(Events::KEY_MISS, "keymiss", key);
            }
        }
        record
    }

    #[inline]
    pub(crate) fn read_kind(&self, key: &[u8], kind: Kind) -> Result<Option<&Record>, WrongType> {
        match self.read(key) {
            Some(record) => record.expect_kind(kind).map(|()| Some(record)),
            None => Ok(None),
        }
    }

    /// Opens a key, present or not, for changes.
    #[inline]
    pub(crate) fn edit<'a>(&'a mut self, key: &'a [u8]) -> Edit<'a> {
        let (slice, hash) = self.locator.locate(self.router, key);
        let site = Site { slice: slice as u8, database: self.database };
        Edit::open_hashed(self, site, key, hash)
    }

    #[inline]
    pub(crate) fn edit_kind<'a>(&'a mut self, key: &'a [u8], kind: Kind) -> Result<Edit<'a>, WrongType> {
        let edit = self.edit(key);
        edit.record().map_or(Ok(()), |record| record.expect_kind(kind)).map(|()| edit)
    }
}

//! What one thread keeps for one tenant, so that a request touches no memory that threads share.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use crate::engine::Engine;
use crate::schedule::lane::Lane;
use crate::schedule::turns::Account;
use crate::scripts::Workshop;
use crate::stats::Stats;
use crate::tenant::{State, Tenant};

/// A thread's copy of the tenant's [`State`].
pub(crate) struct View {
    pub(crate) version: u64,
    state: State,
}

impl View {
    /// The same, for what a primary has already allowed.
    #[cold]
    pub(crate) fn without_limits(&self) -> Self {
        let mut state = self.state.clone();
        let settings = &mut state.settings;
        (settings.maxmemory, settings.lua_memory, settings.lua_memory_total) = (0, usize::MAX / 4, 0);
        (settings.deterministic_scripts, settings.script_rollback_on_error) = (true, false);
        settings.data.proto_max_bulk_len = resp::Limits::MAX_REQUEST_BYTES;
        Self { version: self.version, state }
    }
}

impl Deref for View {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.state
    }
}

pub(crate) struct Local {
    engine: Arc<Engine>,
    pub(crate) tenant: Arc<Tenant>,
    view: RefCell<Rc<View>>,
    pub(crate) workshop: RefCell<Workshop>,
    pub(crate) lane: Lane,
    pub(crate) account: Rc<Account>,
    pub(crate) stats: Arc<Stats>,
    /// A moving average of how long its requests take.
    pub(crate) request_nanos: Cell<u64>,
    pub(crate) was_used: Cell<bool>,
    /// What the thread may still run before it asks the tenant's bucket for more.
    pub(crate) leased_requests: Cell<u64>,
}

impl Local {
    pub(crate) fn new(engine: Arc<Engine>, tenant: Arc<Tenant>) -> Self {
        let (version, state) = tenant.copy_state();
        let stats = tenant.ledger.lock().open(engine.catalog().commands().len());
        let account = Rc::<Account>::default();
        account.weight.set(state.settings.cpu_weight);
        let workshop = RefCell::new(Workshop::new(state.code_epoch));
        let view = RefCell::new(Rc::new(View { version, state }));
        Self {
            engine,
            tenant,
            view,
            workshop,
            lane: Lane::default(),
            account,
            stats,
            request_nanos: Cell::new(0),
            was_used: Cell::new(true),
            leased_requests: Cell::new(0),
        }
    }

    /// The current state.
    pub(crate) fn view(&self) -> Rc<View> {
        let mut view = self.view.borrow_mut();
        if view.version != self.tenant.version() {
            let (version, state) = self.tenant.copy_state();
            self.account.weight.set(state.settings.cpu_weight);
            if state.code_epoch != view.code_epoch {
                self.engine.dispose(self.workshop.replace(Workshop::new(state.code_epoch)).into_states());
            }
            *view = Rc::new(View { version, state });
        }
        view.clone()
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.tenant.ledger.lock().close(&self.stats);
        self.engine.dispose(self.workshop.replace(Workshop::new(0)).into_states());
    }
}

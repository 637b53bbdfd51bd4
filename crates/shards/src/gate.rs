//! Holds a connection's replies back until a crash could not take back what they show.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use keyspace::{Consumer, Targets};

use crate::session::Caller;
use crate::tenant::Tenant;

/// How far a journal must have come before a connection's output may leave.
#[derive(Default)]
pub(crate) struct Gate {
    /// That of the tenant whose data the output shows, which the connection may have left since.
    journal: Option<Arc<dyn Consumer>>,
    offset: u64,
    attempts: u32,
}

impl Gate {
    #[inline]
    pub(crate) fn close(&mut self, tenant: &Tenant) {
        if let Some(journal) = tenant.consumer(Targets::DISK) {
            if !self.journal.as_ref().is_some_and(|known| Arc::ptr_eq(known, journal)) {
                self.journal = Some(journal.clone());
            }
            self.offset = journal.offset();
        }
    }
}

impl Caller {
    /// Notes that its output, which was [safe](Self::poll_output_safe), may now show any commit so far.
    #[inline]
    pub fn note_output(&mut self) {
        self.gate.close(&self.tenant);
    }

    /// Ready once its output shows nothing that a crash could take back.
    #[inline]
    pub fn poll_output_safe(&mut self, context: &Context<'_>) -> Poll<()> {
        if let Gate { journal: Some(journal), offset: offset @ 1.., attempts } = &mut self.gate {
            let attempt = std::mem::replace(attempts, attempts.saturating_add(1));
            ready!(journal.poll_safe(*offset, attempt, context));
            (*offset, *attempts) = (0, 0);
        }
        Poll::Ready(())
    }
}

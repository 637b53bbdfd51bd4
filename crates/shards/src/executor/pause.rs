//! Holds requests back during a pause, so that the data stands still.

use std::sync::atomic::Ordering::Relaxed;

use commands::Spec;
use commands::flags::*;
use resp::RespWriter;

use super::Executor;
use crate::clock::Moment;
use crate::pauses::Pause;
use crate::session::{Caller, Wait};

impl Executor {
    /// What to wait for, if a pause holds this command back.
    #[inline]
    pub(super) fn pause_for(&mut self, caller: &Caller, spec: &Spec, args: &[&[u8]]) -> Option<Wait> {
        let is_paused = self.view.pauses.is_on(self.turn.now());
        self.db.keep_expired(is_paused | self.view.is_replica);
        if !is_paused {
            return None;
        }
        let pause = self.view.pauses.strictest(self.turn.now());
        let pause =
            pause.filter(|pause| !pause.allows_reads || self.request_may_write(caller, spec, args))?;
        Some(wait_out(pause, caller))
    }

    #[cold]
    fn request_may_write(&self, caller: &Caller, spec: &Spec, args: &[&[u8]]) -> bool {
        let rows = self.shard.engine().catalog().commands();
        match &caller.transaction {
            Some(queued) if spec.name == "exec" => {
                queued.iter().any(|(index, args)| self.may_write(&rows[index].spec, &args))
            }
            _ => self.may_write(spec, args),
        }
    }

    fn may_write(&self, spec: &Spec, args: &[&[u8]]) -> bool {
        spec.flags.intersects(WRITE | REPLICATES) && !self.declares_no_writes(spec, args)
    }
}

#[cold]
fn wait_out(pause: Pause, caller: &Caller) -> Wait {
    let (tenant, client) = (caller.tenant.clone(), caller.client.clone());
    Box::pin(async move {
        let changed = tenant.state_changed.notified();
        if tenant.pauses().strictest(Moment::now()) == Some(pause) {
            client.is_paused.store(true, Relaxed);
            _ = tokio::time::timeout(pause.until - Moment::now(), changed).await;
            client.is_paused.store(false, Relaxed);
        }
        RespWriter::default()
    })
}

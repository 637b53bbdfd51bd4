//! Puts a primary's full copy in the place of a tenant's contents.
//!
//! Invariant: the journal breaks with its past before any commit follows the copy. So a crash leaves the old
//! contents or the new ones, and never the old snapshot with the new changes.

use std::io;

use storage::Contents;

use super::Store;

impl Store {
    /// Nothing may write to the tenant until this returns. Blocks.
    pub(crate) fn replace(&self, contents: Contents) -> io::Result<()> {
        let _work = self.work.lock();
        if self.is_called_off() {
            return Err(io::Error::other("the tenant is closing"));
        }
        self.engine.install(&self.tenant, contents.slices, &contents.code).map_err(io::Error::other)?;
        let mut status = self.status();
        (status.is_journaling, status.is_switching) = (false, true);
        drop(status);
        // The snapshot is then still owed, and is tried again as time passes.
        if let Err(error) = self.save(Vec::new()) {
            tracing::error!(tenant = self.tenant.name(), "cannot save the full copy: {error}");
        }
        self.timekeeper.wake_by_ref();
        Ok(())
    }
}

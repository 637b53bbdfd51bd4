//! Brings a tenant from its files into service, or leaves it offline with the reason.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use keyspace::Targets;
use shards::Unavailable;
use storage::{Findings, Folder, Journal, LoadError, Loaded, SNAPSHOT};

use super::Store;

impl Store {
    /// A tenant with no files of its own adopts the `dump.rdb` in `seed_dir`, if there is one.
    pub(super) fn open(self: Arc<Self>, seed_dir: Option<&Path>) {
        let is_empty = self.folder.is_empty().unwrap_or(false);
        let seed_dir = seed_dir.filter(|dir| is_empty && dir.join(SNAPSHOT).exists()).map(PathBuf::from);
        if is_empty && seed_dir.is_none() {
            self.open_journal(&Findings::default());
            return self.mark_loaded();
        }
        self.tenant.set_unavailable(Some(Unavailable::Loading));
        self.workers.clone().run(move || {
            let _work = self.work.lock();
            match self.load(seed_dir) {
                Ok(()) => {
                    self.mark_loaded();
                    self.tenant.set_unavailable(None);
                }
                Err(_) if self.is_called_off() => {}
                Err(error) => {
                    tracing::error!(tenant = self.tenant.name(), "offline: {error}; see moonshard check");
                    let line = format!("MISCONF this tenant is offline: {error}");
                    self.tenant.set_unavailable(Some(Unavailable::Offline(line.into())));
                }
            }
        });
    }

    fn mark_loaded(&self) {
        self.status().is_loaded = true;
        self.timekeeper.wake_by_ref();
    }

    fn load(&self, seed_dir: Option<PathBuf>) -> Result<(), Box<dyn Error>> {
        let (tenant, started) = (self.tenant.name(), Instant::now());
        let mut loaded = Loaded::empty(self.tenant.router(), self.tenant.settings().data);
        let progress = |bytes| {
            self.loaded_bytes.store(bytes, Relaxed);
            !self.is_called_off()
        };
        let in_folder = |error| format!("{} cannot be written: {error}", self.folder.path.display());
        match seed_dir {
            _ if self.is_called_off() => Err(LoadError::CalledOff)?,
            None => self.folder.load(&mut loaded, &progress)?,
            // The journal needs a snapshot of the tenant's own to build on.
            Some(dir) => {
                let source = dir.join(SNAPSHOT);
                let (outcome, copied) = std::thread::scope(|scope| {
                    let copier = scope.spawn(|| self.folder.draft_copy(&source));
                    (Folder::new(dir).load_snapshot(&mut loaded, &progress), copier.join())
                });
                outcome.inspect_err(|_| self.folder.discard_draft())?;
                copied
                    .expect("copying does not panic")
                    .and_then(|()| self.folder.publish_draft())
                    .map_err(in_folder)?;
                tracing::info!(tenant, "adopted {}", source.display());
            }
        }
        let (keys, Loaded { mut db, code, findings }) = (loaded.key_count(), loaded);
        if let Some(torn) = &findings.torn {
            tracing::warn!(tenant, "{torn}, which is dropped");
        }
        for path in &findings.unfounded {
            tracing::warn!(
                tenant,
                "{} is dropped, since the snapshot before it was not finished",
                path.display()
            );
        }
        if findings.failed_effects > 0 {
            tracing::warn!(tenant, "{} commands of the journal gave an error", findings.failed_effects);
        }
        self.folder.tidy(&findings).map_err(in_folder)?;
        self.open_journal(&findings);
        self.engine.install(&self.tenant, db.detach_all(), &code)?;
        tracing::info!(tenant, "loaded {keys} keys in {:.3?}", started.elapsed());
        Ok(())
    }

    fn open_journal(&self, findings: &Findings) {
        let mut status = self.status();
        let journal =
            Journal::new(self.folder.clone(), self.disk.clone(), findings.end, status.settings.appendfsync);
        status.is_journaling = status.settings.appendonly;
        (status.saved_bytes, status.saved_offset) = (findings.snapshot_bytes, findings.snapshot_offset);
        self.tenant.set_consumer(
            Targets::DISK,
            self.journal.get_or_init(|| journal).clone(),
            status.is_journaling,
        );
    }
}

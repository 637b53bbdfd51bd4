//! A replica's link to its primary: the handshake, catching up, and applying the stream.
//!
//! Invariant: the offset counts only whole transactions that have been committed here. So a link may be cut at
//! any byte, and the next one asks for exactly what is missing.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keyspace::{Batch, Placing, Trouble};
use resp::Args;
use tokio::time::{sleep, sleep_until};

use crate::inbox::Inbox;
use crate::wire::{HEARTBEAT, Wire, unexpected};
use crate::{Address, Applier, Host, LinkState, OWN_CAPABILITY, Replicator, copy};

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LAST_RETRY: Duration = Duration::from_secs(1);
/// A Valkey sends the deadlines of hash fields only to a replica that claims to be this new.
const VALKEY_VERSION: &str = "9.1.0";

/// One spell of following one primary. Another role or another primary ends it.
pub(crate) struct Spell<H> {
    pub(crate) replicator: Arc<Replicator<H>>,
    pub(crate) primary: Address,
    pub(crate) tenure: u64,
}

impl<H: Host> Spell<H> {
    pub(crate) async fn run(self) {
        let (spell, mut delay, mut last_complaint) = (Arc::new(self), FIRST_RETRY, String::new());
        let Self { replicator, primary, .. } = &*spell;
        while !replicator.host.is_loaded() {
            sleep(FIRST_RETRY).await;
        }
        loop {
            let (offset, started) = (replicator.stream.state().offset(), Instant::now());
            let Err(error) = spell.follow().await;
            let was_up = spell.set_state(LinkState::Connect);
            replicator.end_handover(Err(error.to_string()));
            if was_up && (replicator.stream.state().offset() != offset || started.elapsed() > LAST_RETRY) {
                delay = FIRST_RETRY;
            }
            if std::mem::replace(&mut last_complaint, error.to_string()) != last_complaint || was_up {
                tracing::warn!(
                    tenant = replicator.host.tenant_name(),
                    "no link to the primary {primary}: {error}"
                );
            }
            sleep(delay).await;
            delay = LAST_RETRY.min(delay * 2);
        }
    }

    /// Returns whether the link was up.
    fn set_state(&self, state: LinkState) -> bool {
        self.replicator.with_upstream(self.tenure, |upstream| upstream.set_state(state)).unwrap_or(false)
    }

    async fn follow(self: &Arc<Self>) -> io::Result<std::convert::Infallible> {
        let Replicator { host, stream, .. } = &*self.replicator;
        self.set_state(LinkState::Connecting);
        let mut wire = Wire::open(host.connect(&self.primary), &stream.settings()).await?;
        self.introduce(&mut wire).await?;
        self.catch_up(&mut wire).await?;
        let mut applier = host.applier(&self.primary).await;
        let database = stream.state().database.unwrap_or(0);
        let mut batch = Delivery { spell: self.clone(), inbox: Inbox::new(database), confirmed: 0 };
        self.set_state(LinkState::Connected);
        let (mut ack_at, mut heard_at) = (Instant::now(), Instant::now());
        loop {
            if std::mem::take(&mut batch.inbox.wants_ack) || Instant::now() >= ack_at {
                wire.during(applier.secure()).await;
                self.acknowledge(&mut wire).await?;
                ack_at = Instant::now() + HEARTBEAT;
            }
            let (buffer, most) = batch.inbox.room();
            tokio::select! {
                biased;
                () = applier.killed() => return Err(io::Error::other("it was closed here")),
                read = wire.read(buffer, most) => drop(read?),
                () = sleep_until(ack_at.into()) => {
                    if heard_at.elapsed() > stream.settings().timeout() {
                        return Err(io::Error::other("it has been silent for too long (repl-timeout)"));
                    }
                    continue;
                }
            }
            if batch.inbox.split()? {
                batch = self.apply(&mut wire, &mut applier, batch).await?;
            }
            heard_at = Instant::now();
            self.replicator.with_upstream(self.tenure, |upstream| upstream.heard_at = heard_at);
        }
    }

    /// A server that lacks an option refuses it, which does no harm.
    async fn introduce(&self, wire: &mut Wire<H::Socket>) -> io::Result<()> {
        let (host, settings) = (&self.replicator.host, self.replicator.stream.settings());
        let port = if settings.announced_port == 0 { host.port() } else { settings.announced_port };
        let answer = wire.ask(&["REPLCONF", "listening-port", &port.to_string()]).await?;
        if answer.starts_with("-NO") {
            return Err(unexpected("REPLCONF", &answer));
        }
        if !settings.announced_ip.is_empty() {
            wire.ask(&["REPLCONF", "ip-address", &settings.announced_ip]).await?;
        }
        wire.ask(&["REPLCONF", "capa", "eof", "capa", "psync2", "capa", OWN_CAPABILITY]).await?;
        wire.ask(&["REPLCONF", "version", VALKEY_VERSION]).await?;
        let answer = wire.ask(&["REPLCONF", "tenant", host.tenant_name()]).await?;
        let name = answer.strip_prefix('+').unwrap_or("default");
        if !answer.starts_with("-NOTENANT") && host.may_copy(&self.primary, name) {
            return Ok(());
        }
        // No copy is to be expected, so the node is not held to be waiting for one.
        self.replicator.with_upstream(self.tenure, |upstream| upstream.awaits_first_copy = false);
        Err(io::Error::other(format!("it lacks this tenant, or the login reaches another ({answer:?})")))
    }

    async fn catch_up(self: &Arc<Self>, wire: &mut Wire<H::Socket>) -> io::Result<()> {
        let Replicator { host, stream, .. } = &*self.replicator;
        let (id, next) = match &*stream.state() {
            state if state.is_live => (state.id.clone(), (state.offset() + 1).to_string()),
            _ => ("?".into(), "-1".into()),
        };
        let request = ["PSYNC", &id, &next, "FAILOVER"];
        let answer = wire.ask(&request[..3 + usize::from(self.replicator.is_handing_over())]).await?;
        let is_id = |id: &str| id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let (tenant, primary) = (host.tenant_name(), &self.primary);
        match answer.split(' ').collect::<Vec<_>>()[..] {
            ["+CONTINUE", ref new @ ..] if id != "?" && new.iter().all(|new| is_id(new)) => {
                self.replicator.end_handover(Ok(()));
                if let Some(&new) = new.first().filter(|&&new| new != id) {
                    self.replicator
                        .with_upstream(self.tenure, |_| stream.change(|state| state.branch(new.into())));
                }
                tracing::info!(tenant, "going on from the backlog of the primary {primary}");
            }
            ["+FULLRESYNC", id, offset] if is_id(id) => {
                let offset = offset.parse().ok().filter(|&offset| offset < u64::MAX / 4);
                let (id, offset) = (id.to_owned(), offset.ok_or_else(|| unexpected("PSYNC", &answer))?);
                self.replicator.end_handover(Ok(()));
                self.set_state(LinkState::Sync);
                let (loaded, spell) = (copy::receive(host, wire).await?, self.clone());
                wire.during(tokio::task::spawn_blocking(move || spell.install(loaded, id, offset))).await??;
                tracing::info!(tenant, "took a full copy from the primary {primary}");
            }
            _ => return Err(unexpected("PSYNC", &answer)),
        }
        Ok(())
    }

    /// The role cannot change meanwhile, so no write is taken before the files have the new data.
    fn install(&self, loaded: H::Loaded, id: String, offset: u64) -> io::Result<()> {
        let change = self.replicator.begin_change().ok().filter(|_| self.is_current());
        let _change = change.ok_or_else(|| io::Error::other("the role is changing"))?;
        self.replicator.stream.change(|state| state.forget());
        let database = self.replicator.host.install(loaded)?;
        self.replicator.stream.change(|state| state.adopt(id, offset, database));
        Ok(())
    }

    fn is_current(&self) -> bool {
        self.replicator.with_upstream(self.tenure, |_| ()).is_some()
    }

    async fn acknowledge(&self, wire: &mut Wire<H::Socket>) -> io::Result<()> {
        let (offset, has_strangers) = {
            let state = self.replicator.stream.state();
            (state.offset().to_string(), state.links.iter().any(|link| !link.takes_scripts))
        };
        wire.send(&["REPLCONF", "ACK", &offset, "SCRIPTS", "no"][..if has_strangers { 5 } else { 3 }]).await
    }

    async fn apply(
        &self,
        wire: &mut Wire<H::Socket>,
        applier: &mut H::Applier,
        batch: Delivery<H>,
    ) -> io::Result<Delivery<H>> {
        let (mut batch, outcome) = wire.during(applier.apply(batch)).await;
        match outcome {
            Ok(()) => {}
            Err(Trouble::Refused(line)) => return Err(io::Error::other(line)),
            Err(Trouble::Diverged(line)) => {
                let stream = &self.replicator.stream;
                self.replicator.with_upstream(self.tenure, |_| stream.change(|state| state.forget()));
                return Err(io::Error::other(format!("a full copy is needed: {line}")));
            }
        }
        batch.inbox.discard_whole();
        batch.confirmed = 0;
        Ok(batch)
    }
}

/// The commands that have arrived, on their way through the engine.
struct Delivery<H> {
    spell: Arc<Spell<H>>,
    inbox: Inbox,
    confirmed: usize,
}

impl<H: Host> Batch for Delivery<H> {
    fn is_current(&self) -> bool {
        self.spell.is_current()
    }

    #[inline]
    fn command<'a>(&'a self, ahead: usize, args: &mut Args<'a>) -> Option<Placing> {
        self.inbox.command(self.confirmed + ahead, args)
    }

    fn confirm(&mut self, count: usize) {
        let (bytes, database) = self.inbox.raw(self.confirmed..self.confirmed + count);
        self.spell.replicator.stream.state().relay(bytes, database, self.inbox.has_script);
        self.confirmed += count;
    }
}

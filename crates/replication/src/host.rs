//! What replication needs of the daemon, for one tenant.

use std::io::{self, BufRead, Read};

use keyspace::{Batch, Trouble};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Address, Role};

/// An RDB file that has all of the stream up to `offset`.
pub struct FullCopy {
    pub offset: u64,
    pub bytes: u64,
    pub file: Box<dyn Read + Send>,
}

/// The methods that are said to block are called on threads that serve nothing else.
pub trait Host: Send + Sync + 'static {
    type Socket: AsyncRead + AsyncWrite + Send + Unpin;
    type Applier: Applier;
    /// A full copy that has been read, and is not yet in use.
    type Loaded: Send;

    fn tenant_name(&self) -> &str;

    /// Whether the tenant's own files have been read.
    fn is_loaded(&self) -> bool;

    /// Where the tenant's clients reach this node.
    fn port(&self) -> u16;

    /// Whether what the login at `primary` leads to, a tenant called `name`, may be copied into this one.
    fn may_copy(&self, primary: &Address, name: &str) -> bool;

    fn connect(&self, primary: &Address) -> impl Future<Output = io::Result<Self::Socket>> + Send;

    /// Takes a snapshot, and at that instant has a primary's commits start to go to its stream.
    fn make_copy(&self) -> impl Future<Output = io::Result<FullCopy>> + Send;

    /// Reads an RDB file. Blocks.
    fn load(&self, file: &mut dyn BufRead) -> io::Result<Self::Loaded>;

    /// Replaces the tenant's contents, on disk too. Returns the database that the stream has selected. Blocks.
    fn install(&self, loaded: Self::Loaded) -> io::Result<u8>;

    fn applier(&self, primary: &Address) -> impl Future<Output = Self::Applier> + Send;

    /// Has writes refused for `min-replicas-to-write`, or no longer.
    fn set_lacks_replicas(&self, lacks: bool);

    /// Has writes wait, or no longer.
    fn pause_writes(&self, pauses: bool);

    /// Makes a role outlast a restart. Blocks.
    fn store_role(&self, role: &Role) -> io::Result<()>;

    /// Calls `decide` while no request is under way. It may say whether the tenant is a replica from then on.
    /// Returns whether it has. Blocks.
    fn switch_role(&self, decide: impl FnOnce() -> Option<bool> + Send + 'static) -> bool;

    /// Calls `agrees` while no request is under way and, if it does, keeps commits from the stream. Blocks.
    fn end_stream(&self, agrees: impl FnOnce() -> bool + Send + 'static);
}

/// Runs what comes over one link to a primary.
pub trait Applier: Send {
    fn apply<B: Batch>(&mut self, batch: B) -> impl Future<Output = (B, Result<(), Trouble>)> + Send;

    /// Ends once what has been applied is as safe on this node as an acknowledged write is.
    fn secure(&mut self) -> impl Future<Output = ()> + Send;

    /// Ends when somebody has asked for the link to be closed.
    fn killed(&mut self) -> impl Future<Output = ()> + Send;
}

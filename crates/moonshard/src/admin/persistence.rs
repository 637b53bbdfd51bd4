//! `SAVE` and its relatives, and `SYNC`, which sends a snapshot.

use std::io::{self, Read};

use tokio::sync::mpsc;

use super::prelude::*;
use crate::persistence::{Purpose, Store};

const DOWNLOAD_PIECE_BYTES: u64 = 256 << 10;

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let row = |name, arity, flags, handler| {
        Command::new(name, arity, flags, Keys::None, with_server(server, handler))
    };
    let shared = server.clone();
    let lastsave = Action::shared(move |context, _, out| {
        out.integer(
            shared.persistence.store(context.tenant()).map_or(0, |store| store.status().saved_at as i64),
        );
        Ok(())
    });
    vec![
        row("save", Exactly(1), ADMIN | NO_MULTI, save),
        row("bgsave", AtLeast(1), ADMIN, bgsave),
        row("bgrewriteaof", Exactly(1), ADMIN, bgrewriteaof),
        row("sync", Exactly(1), ADMIN | NO_MULTI, sync),
        Command::new("lastsave", Exactly(1), FAST | RANDOM | DANGEROUS, Keys::None, lastsave),
    ]
}

fn loaded_store(server: &Server, context: &Context<'_>) -> Result<Arc<Store>, CommandError> {
    let store = server.persistence.store(context.tenant()).filter(|store| store.is_loaded());
    let reason = || context.tenant().unavailable().map(|why| why.line().to_owned());
    store.ok_or_else(|| reason().unwrap_or_else(|| DROPPED.into()).into())
}

/// Asks for a snapshot at once, whether or not anybody stays for the outcome. A failure is an error line.
fn saved(store: &Arc<Store>, purpose: Purpose) -> impl Future<Output = Result<(), String>> + use<> {
    let outcome = store.request(purpose);
    async move {
        let outcome = outcome.await.unwrap_or_else(|_| Err("it was called off".into()));
        outcome.map_err(|cause| format!("ERR the snapshot was not saved: {cause}"))
    }
}

/// Replies once a new snapshot is on disk.
fn reply_when_saved(context: &mut Context<'_>, store: Arc<Store>, purpose: Purpose) {
    let outcome = saved(&store, purpose);
    context.caller.wait = Some(Box::pin(async move {
        let mut out = RespWriter::default();
        match outcome.await {
            Ok(()) => out.ok(),
            Err(line) => out.error(line.as_bytes()),
        }
        out
    }));
}

/// Answers a `CONFIG SET` with OK, and only once `appendonly` holds if that has changed.
pub(super) fn confirm_settings(server: &Server, context: &mut Context<'_>, out: &mut RespWriter) {
    match server.persistence.store(context.tenant()) {
        Some(store) if store.is_switching() && context.may_wait() => {
            reply_when_saved(context, store, Purpose::Rewrite)
        }
        _ => out.ok(),
    }
}

fn save(server: &Server, context: &mut Context<'_>, _: &[&[u8]], _: &mut RespWriter) -> Outcome {
    let store = loaded_store(server, context)?;
    reply_when_saved(context, store, Purpose::Save);
    Ok(())
}

fn bgsave(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    if args.len() > 2 || args.get(1).is_some_and(|word| !is(word, "schedule")) {
        return Err(CommandError::Syntax.into());
    }
    let store = loaded_store(server, context)?;
    if store.status().is_under_way(Purpose::Save) {
        return Err("ERR Background save already in progress".into());
    }
    let is_next = store.status().is_under_way(Purpose::Rewrite) || !context.may_wait();
    store.request(Purpose::Save);
    out.status(if is_next { b"Background saving scheduled" } else { b"Background saving started" });
    Ok(())
}

fn bgrewriteaof(server: &Server, context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let store = loaded_store(server, context)?;
    if store.status().is_under_way(Purpose::Rewrite) {
        return Err("ERR Background append only file rewriting already in progress".into());
    }
    let is_next = store.status().is_under_way(Purpose::Save) || !context.may_wait();
    store.request(Purpose::Rewrite);
    let state = if is_next { "scheduled" } else { "started" };
    out.status(format!("Background append only file rewriting {state}").as_bytes());
    Ok(())
}

/// Sends a new snapshot, and closes the connection unless the stream of changes is to follow.
fn sync(server: &Server, context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    if super::handshake::wants_stream(context) {
        return super::handshake::enlist(server, context, replication::Request::Sync, out);
    }
    let (store, (pieces, download)) = (loaded_store(server, context)?, mpsc::channel(2));
    (context.caller.download, context.caller.is_closing) = (Some(download), true);
    tokio::spawn(async move {
        match saved(&store, Purpose::Save).await {
            Ok(()) => {
                _ = send_snapshot(store, &pieces)
                    .await
                    .inspect_err(|error| tracing::info!("a download ended early: {error}"))
            }
            Err(line) => _ = pieces.send(format!("-{line}\r\n").into()).await,
        }
    });
    Ok(())
}

/// Sends the saved snapshot after its length. No thread waits for the client.
async fn send_snapshot(store: Arc<Store>, pieces: &mpsc::Sender<Vec<u8>>) -> io::Result<()> {
    let (size, mut file) = tokio::task::spawn_blocking(move || store.folder.open_snapshot()).await??;
    let mut piece = format!("${size}\r\n").into_bytes();
    while !piece.is_empty() {
        pieces.send(piece).await.map_err(|_| io::Error::other("the client has left"))?;
        let read = move || {
            let mut piece = Vec::with_capacity(DOWNLOAD_PIECE_BYTES as usize);
            file.by_ref().take(DOWNLOAD_PIECE_BYTES).read_to_end(&mut piece).map(|_| (file, piece))
        };
        (file, piece) = tokio::task::spawn_blocking(read).await??;
    }
    Ok(())
}

/// The fields of `INFO persistence`.
pub(super) fn info(store: &Store, is_loading: bool, mut field: impl FnMut(&str, &dyn std::fmt::Display)) {
    let verdict = |has_failed| if has_failed { "err" } else { "ok" };
    let (changes, journal_bytes, journal) =
        (store.changes_since_save(), store.journal_bytes(), store.journal());
    let (is_switching, status) = (store.is_switching(), store.status());
    let seconds = status.last_duration.map_or(-1, |duration| duration.as_secs() as i64);
    field("loading", &u8::from(is_loading));
    field("async_loading", &0);
    if is_loading {
        field("loading_loaded_bytes", &store.loaded_bytes.load(std::sync::atomic::Ordering::Relaxed));
    }
    field("rdb_changes_since_last_save", &changes);
    field("rdb_bgsave_in_progress", &u8::from(status.is_under_way(Purpose::Save)));
    field("rdb_last_save_time", &status.saved_at);
    field("rdb_last_bgsave_status", &verdict(status.failed_at.is_some()));
    field("rdb_last_bgsave_time_sec", &seconds);
    field("rdb_saves", &status.saves);
    field("aof_enabled", &u8::from(status.settings.appendonly));
    field("aof_rewrite_in_progress", &u8::from(status.is_under_way(Purpose::Rewrite)));
    field("aof_rewrite_scheduled", &u8::from(is_switching && !status.is_under_way(Purpose::Rewrite)));
    field("aof_last_rewrite_time_sec", &seconds);
    field("aof_last_bgrewrite_status", &verdict(status.failed_at.is_some()));
    field("aof_rewrites", &status.rewrites);
    let is_failing = journal.is_some_and(|journal| journal.fault().is_some() || journal.is_out_of_space());
    field("aof_last_write_status", &verdict(is_failing));
    if status.settings.appendonly {
        field("aof_current_size", &(status.saved_bytes + journal_bytes));
        field("aof_base_size", &status.saved_bytes);
        field("aof_buffer_length", &journal.map_or(0, |journal| journal.unwritten_bytes()));
    }
}

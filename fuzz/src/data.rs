//! Checks that data which was accepted from a file is sound.

use std::cell::RefCell;
use std::path::Path;

use keyspace::{Router, Settings};
use moonshard_storage::Loaded;
use testkit::{Dump, Endpoint};

use crate::server::Server;

/// Commands that change a value of each type, by what its invariants say. The key follows the first word.
const CHANGES: [&str; 18] = [
    "PFADD a",
    "PFCOUNT",
    "APPEND a",
    "LINSERT BEFORE a b",
    "RPOP 2",
    "SADD a 1",
    "SPOP 2",
    "HSET a b",
    "HPERSIST FIELDS 1 a",
    "ZADD 1 a",
    "ZPOPMIN 2",
    "XADD * a b",
    "XAUTOCLAIM g c 0 0",
    "XACK g 1-1",
    "XTRIM MAXLEN ~ 1",
    "XTRIM MAXLEN 1",
    "PERSIST",
    "DUMP",
];

// Its table of commands is too dear to build for each input.
thread_local!(static SERVER: RefCell<Server> = RefCell::new(Server::new()));

/// If `load` accepts its input, the data must be readable, survive a snapshot, and bear changes.
pub fn check(load: impl FnOnce(&mut Loaded) -> bool) {
    SERVER.with_borrow_mut(|server| {
        empty(server);
        if !load(&mut server.loaded) {
            return;
        }
        let before = reload(server);
        before.compare(&testkit::dump(server), 0).unwrap_or_else(|fault| panic!("{fault}"));
        for key in server.query("KEYS *").items() {
            for change in CHANGES {
                let mut args: Vec<_> = change.split(' ').map(str::as_bytes).collect();
                args.insert(1, key.as_bytes().expect("a key is a string"));
                server.call(&args);
            }
        }
        reload(server);
    });
}

fn empty(server: &mut Server) {
    server.loaded = Loaded::empty(Router::new(2, 0), Settings::default());
    // One `SETRANGE` may rightly make a string of this size.
    server.loaded.db.set_settings(Settings { proto_max_bulk_len: 1 << 16, ..Settings::default() });
}

/// Takes the data through a snapshot, and returns what it was before.
fn reload(server: &mut Server) -> Dump {
    let (before, file) = (testkit::dump(server), server.save());
    empty(server);
    server.loaded.read_rdb(&file[..], Path::new("saved"), &|_| true).expect("our own snapshot loads");
    before
}

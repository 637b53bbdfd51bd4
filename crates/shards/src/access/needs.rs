//! What a command needs of the keys and channels that it names.

use commands::Spec;
use commands::flags::*;
use commands::parse::is;

/// Reading, writing or both. Neither means that either will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rights {
    pub(super) reads: bool,
    pub(super) writes: bool,
}

impl Rights {
    pub(super) const BOTH: Self = Self { reads: true, writes: true };
    const EITHER: Self = Self { reads: false, writes: false };
    const READING: Self = Self { reads: true, writes: false };
    const WRITING: Self = Self { reads: false, writes: true };

    pub(super) fn covers(self, need: Self) -> bool {
        self.reads >= need.reads && self.writes >= need.writes
    }
}

/// For the key at `args[index]`. A write that is not listed needs both, which is the safe side.
#[rustfmt::skip]
pub(super) fn of_key(spec: &Spec, args: &[&[u8]], index: usize) -> Rights {
    let first = |at: usize, first, others| if index == at { first } else { others };
    let has_any = |words: &[&[u8]], names: &[&str]| words.iter().any(|word| names.iter().any(|name| is(word, name)));
    match spec.name {
        "exists" | "hexists" | "hlen" | "hstrlen" | "llen" | "memory|usage" | "object|encoding"
        | "object|freq" | "object|idletime" | "object|refcount" | "scard" | "sismember" | "strlen"
        | "touch" | "type" | "watch" | "xlen" | "zcard" => Rights::EITHER,
        "append" | "del" | "delex" | "expire" | "expireat" | "geoadd" | "hdel" | "hexpire" | "hexpireat"
        | "hmset" | "hpersist" | "hpexpire" | "hpexpireat" | "hset" | "hsetex" | "hsetnx" | "linsert"
        | "lpush" | "lpushx" | "lrem" | "lset" | "ltrim" | "mset" | "msetex" | "msetnx" | "persist"
        | "pexpire" | "pexpireat" | "pfadd" | "psetex" | "restore" | "rpush" | "rpushx" | "sadd"
        | "setex" | "setnx" | "setrange" | "srem" | "unlink" | "xack" | "xackdel" | "xadd"
        | "xautoclaim" | "xclaim" | "xdel" | "xdelex" | "xgroup|create" | "xgroup|createconsumer"
        | "xgroup|delconsumer" | "xgroup|destroy" | "xgroup|setid" | "xsetid" | "xtrim" | "zadd"
        | "zrem" | "zremrangebylex" | "zremrangebyrank" | "zremrangebyscore" => Rights::WRITING,
        "set" if !has_any(&args[3..], &["get", "ifeq", "ifne"]) => Rights::WRITING,
        "bitfield" if !has_any(&args[2..], &["set", "incrby"]) => Rights::READING,
        "xreadgroup" => Rights::READING,
        "blmove" | "brpoplpush" | "lmove" | "rename" | "renamenx" | "rpoplpush" | "smove" => {
            first(1, Rights::BOTH, Rights::WRITING)
        }
        "geosearchstore" | "sdiffstore" | "sinterstore" | "sunionstore" | "zdiffstore" | "zinterstore"
        | "zrangestore" | "zunionstore" => first(1, Rights::WRITING, Rights::READING),
        "bitop" => first(2, Rights::WRITING, Rights::READING),
        "copy" | "georadius" | "georadiusbymember" | "sort" => first(1, Rights::READING, Rights::WRITING),
        "pfmerge" => first(1, Rights::BOTH, Rights::READING),
        _ if spec.flags.contains(READ) && !spec.flags.contains(WRITE) => Rights::READING,
        _ => Rights::BOTH,
    }
}

/// The channels that it uses, and whether they are patterns.
pub(super) fn channels<'w, 'a>(spec: &Spec, args: &'w [&'a [u8]]) -> (&'w [&'a [u8]], bool) {
    match spec.name {
        "publish" | "spublish" => (&args[1..2], false),
        "subscribe" | "ssubscribe" => (&args[1..], false),
        "psubscribe" => (&args[1..], true),
        _ => (&[], false),
    }
}

/// The option with which a `SORT` would read keys that it does not name.
pub(super) fn lookup(spec: &Spec, args: &[&[u8]]) -> Option<&'static [u8]> {
    let mut options = args.get(2..).filter(|_| matches!(spec.name, "sort" | "sort_ro"))?;
    loop {
        options = match options {
            [name, pattern, ..] if is(name, "by") && pattern.contains(&b'*') => return Some(b"BY"),
            [name, _, ..] if is(name, "get") => return Some(b"GET"),
            [name, _, rest @ ..] if is(name, "by") || is(name, "store") => rest,
            [_, rest @ ..] => rest,
            [] => return None,
        }
    }
}

//! Interning: every byte is hashed, and the table grows without a long pause.
//!
//! A string has two hashes. One finds it here, and is quick and keyed at random. The other decides the
//! order of `pairs`, so it is Redis's, which is slow, and is worked out only for a string that becomes a key.

use std::hash::{BuildHasher, Hasher};
use std::{ptr, slice};

use super::heap::Heap;
use super::sys::{self, BYTES_PER_STEP, LARGE_BYTES, LuaString, Thread, WHITES};

/// Longer strings are no field names, so their order need not be as on Redis.
const MAX_ORDERED_BYTES: usize = 1024;
const MIN_KEPT_BUCKETS: u32 = 1024;
/// The smallest table has this many, so they are always left.
const BUCKETS_SPLIT_AT_ONCE: u32 = 32;

type Link = *mut *mut LuaString;

#[derive(Default)]
pub(super) struct Interner {
    hasher: foldhash::fast::RandomState,
    /// After the table has doubled, each bucket below this also holds its upper twin's strings.
    unsplit_buckets: u32,
}

/// Where a string points to the next of its bucket.
#[inline]
fn link_of(string: *mut LuaString) -> Link {
    string.cast()
}

impl Heap {
    #[inline]
    fn bucket(self, hash: u32) -> Link {
        // SAFETY: the count of buckets is a power of two, so the index is below it.
        unsafe {
            let (global, unsplit) = (&*self.global(), (*self.context).interner.unsplit_buckets);
            let mut index = hash & (global.bucket_count - 1);
            if unsplit > 0 && index & (global.bucket_count / 2 - 1) < unsplit {
                index &= global.bucket_count / 2 - 1;
            }
            global.buckets.add(index as usize)
        }
    }

    /// The new string is garbage until it is stored, which must happen before the next poll.
    #[inline(never)]
    pub fn intern(self, text: &[u8]) -> *mut LuaString {
        // SAFETY: a bucket links live strings, and giving way collects nothing.
        unsafe {
            if text.len() > LARGE_BYTES {
                sys::moonshard_give_way_or_halt(self.thread);
            }
            let mut hasher = (*self.context).interner.hasher.build_hasher();
            hasher.write(text);
            let hash = hasher.finish() as u32;
            self.owe(4 + text.len() / BYTES_PER_STEP);
            let bucket = self.bucket(hash);
            let mut known = *bucket;
            while !known.is_null() {
                if (*known).bucket_hash == hash && LuaString::bytes(known) == text {
                    // One that a sweep has yet to reach is brought back.
                    if (*known).header.marked & !(*self.global()).current_white & WHITES != 0 {
                        (*known).header.marked ^= WHITES;
                    }
                    return known;
                }
                known = *link_of(known);
            }
            self.add_string(bucket, text, hash)
        }
    }

    #[inline(always)]
    fn add_string(self, bucket: Link, text: &[u8], bucket_hash: u32) -> *mut LuaString {
        let string = self.allocate(size_of::<LuaString>() + text.len() + 1).cast::<LuaString>();
        // SAFETY: the block has room for the header, the text and a zero. `text` may lie in the context, so
        // that is not borrowed as a whole.
        unsafe {
            let header = self.header::<LuaString>((*bucket).cast());
            string.write(LuaString { header, reserved: 0, hash: 0, bucket_hash, len: text.len() });
            *bucket = string;
            let (context, global) = (self.context, &mut *self.global());
            if (*context).region.is_open && !(*context).shared.has_collected {
                (*context).region.strings.push(string);
            }
            global.string_count += 1;
            if global.string_count > global.bucket_count / 2 || (*context).interner.unsplit_buckets > 0 {
                self.grow_buckets();
            }
            let bytes = string.add(1).cast::<u8>();
            bytes.add(text.len()).write(0);
            bytes.copy_from_nonoverlapping(text.as_ptr(), text.len());
        }
        string
    }

    /// Takes a string out of its bucket.
    #[inline]
    pub fn unlink(self, string: *mut LuaString) {
        // SAFETY: the string is in its bucket, so the walk ends at it.
        unsafe {
            let mut link = self.bucket((*string).bucket_hash);
            while *link != string {
                link = link_of(*link);
            }
            *link = *link_of(string);
            (*self.global()).string_count -= 1;
        }
    }

    /// # Safety
    /// No string may be in a bucket that goes, and the caller must clear those that come.
    unsafe fn resize_buckets(self, count: u32) {
        let (global, bytes) = (self.global(), |count: u32| count as usize * size_of::<Link>());
        // SAFETY: the table has this many buckets. It is older than any region, so it stays out of the arena.
        unsafe {
            let (buckets, old_bytes) = ((*global).buckets.cast(), bytes((*global).bucket_count));
            (*global).buckets =
                sys::moonshard_resize_block(self.thread, buckets, old_bytes, bytes(count)).cast();
            (*global).bucket_count = count;
        }
    }

    /// Doubles the table, or splits a few more buckets. Strings only move upwards, as does a sweep.
    #[cold]
    fn grow_buckets(self) {
        // SAFETY: all indexes are below the count of buckets, which link live strings.
        unsafe {
            let (global, unsplit) = (self.global(), &raw mut (*self.context).interner.unsplit_buckets);
            if *unsplit == 0 {
                let count = (*global).bucket_count;
                if count >= 1 << 30 {
                    return;
                }
                self.resize_buckets(2 * count);
                (*global).buckets.add(count as usize).write_bytes(0, count as usize);
                *unsplit = count;
            }
            let half = (*global).bucket_count / 2;
            *unsplit -= BUCKETS_SPLIT_AT_ONCE;
            for index in *unsplit..*unsplit + BUCKETS_SPLIT_AT_ONCE {
                let mut link = (*global).buckets.add(index as usize);
                let twin = link.add(half as usize);
                while !(*link).is_null() {
                    let string = *link;
                    self.owe(16);
                    if (*string).bucket_hash & half == 0 {
                        link = link_of(string);
                    } else {
                        *link = ptr::replace(link_of(string), ptr::replace(twin, string));
                    }
                }
            }
        }
    }

    /// Gives back the buckets that a large run has left.
    ///
    /// # Safety
    /// The collector must be between cycles.
    pub unsafe fn shrink_buckets(self) {
        // SAFETY: each string of a bucket that goes is first moved to one that stays.
        unsafe {
            let (global, buckets) = (self.global(), (*self.global()).buckets);
            let count = (*global).string_count.saturating_mul(4).min(1 << 30).next_power_of_two();
            let count = count.max(MIN_KEPT_BUCKETS);
            if count >= (*global).bucket_count {
                return;
            }
            for index in count..(*global).bucket_count {
                let (mut string, kept) =
                    (*buckets.add(index as usize), buckets.add((index % count) as usize));
                while !string.is_null() {
                    string = ptr::replace(link_of(string), ptr::replace(kept, string));
                }
            }
            self.resize_buckets(count);
            (*self.context).interner.unsplit_buckets = 0;
        }
    }
}

/// Gives a string the hash that it needs as a key, if it has none yet.
#[inline]
pub(super) fn hash_key(key: *mut LuaString) {
    const LONG_KEYS: ahash::RandomState = ahash::RandomState::with_seeds(1, 2, 3, 4);
    // SAFETY: the string is live.
    let (hash, text) = unsafe { (&mut (*key).hash, LuaString::bytes(key)) };
    if *hash == 0 {
        let mix =
            |hash: u32, &byte: &u8| hash ^ (hash << 5).wrapping_add(hash >> 2).wrapping_add(byte.into());
        *hash = match text.len() {
            len @ ..=MAX_ORDERED_BYTES => text.iter().rfold(len as u32, mix),
            _ => LONG_KEYS.hash_one(text) as u32,
        };
    }
}

#[unsafe(no_mangle)]
extern "C" fn moonshard_hash_key(key: *mut LuaString) {
    hash_key(key);
}

#[unsafe(export_name = "luaS_newlstr")]
unsafe extern "C" fn intern_for_c(thread: *mut Thread, text: *const u8, len: usize) -> *mut LuaString {
    // SAFETY: Lua passes `len` readable bytes, though the pointer to none may be null.
    unsafe { Heap::new(thread).intern(if len == 0 { &[] } else { slice::from_raw_parts(text, len) }) }
}

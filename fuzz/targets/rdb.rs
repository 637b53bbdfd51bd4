//! An RDB file or a payload is refused, or gives sound data.
//!
//! Input without a file's signature is a payload. Zeros are appended, which stand for "no checksum".
#![no_main]

use std::path::Path;

use moonshard_storage::Replayer;
use moonshard_storage::rdb::{has_signature, payload};

thread_local!(static REPLAYER: std::cell::RefCell<Replayer> = Default::default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let sealed = [input, &[0; 8]].concat();
    moonshard_fuzz::data::check(|loaded| {
        if has_signature(input) {
            return loaded.read_rdb(&sealed[..], Path::new("input"), &|_| true).is_ok();
        }
        _ = payload::to_libraries(&sealed, usize::MAX);
        let restore = testkit::encoded(&[&b"RESTORE"[..], b"k", b"0", &sealed]);
        REPLAYER
            .with_borrow_mut(|replayer| replayer.apply(&restore, &mut loaded.db, &mut loaded.code))
            .unwrap();
        loaded.db.commit();
        loaded.key_count() > 0
    });
});

//! What the journal and snapshots promise, on files that are cut, damaged, full, slow and failing.

mod rig;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};

use fastrand::Rng;
use keyspace::Consumer;

use self::rig::{Contents, Rig, commits_in, folder, load, restart, wait};
use crate::files::simulated::Simulated;
use crate::{Journal, LoadError, SyncPolicy};

const POLICIES: [SyncPolicy; 3] = [SyncPolicy::Always, SyncPolicy::EverySecond, SyncPolicy::Never];

/// A journal of a few commits, its one file, and where the header and each record end.
fn short_journal() -> (PathBuf, Vec<u8>, Vec<usize>) {
    let (mut rig, mut ends) = (Rig::start(Contents::new(), SyncPolicy::Never), vec![24]);
    for _ in 0..3 {
        rig.commit().unwrap();
        ends.push(24 + rig.journal.offset() as usize);
    }
    let (path, bytes) = rig.files.contents().pop_first().unwrap();
    (path, bytes, ends)
}

/// Starts on what a crash left, and shows that the files can be built on. Returns the commits that it found.
fn recover(contents: Contents) -> usize {
    let mut rig = Rig::start(contents, SyncPolicy::Never);
    let found = rig.acknowledged;
    rig.commit().unwrap();
    assert_eq!(commits_in(&mut load(&rig.files).unwrap()), found + 1);
    found
}

/// Commits, and compacts twice under load. After a failure it tries `mend`, and stops if that fails.
fn live(rig: &mut Rig, mend: impl Fn(&mut Rig) -> bool) {
    for step in 0..7 {
        let has_worked =
            if step % 3 == 2 { rig.snapshot(Journal::rotate, true).is_ok() } else { rig.commit().is_ok() };
        if !has_worked && !mend(rig) {
            return;
        }
    }
}

#[test]
fn a_journal_cut_anywhere_keeps_its_whole_records() {
    let (path, bytes, ends) = short_journal();
    for size in 0..=bytes.len() {
        let contents = Contents::from([(path.clone(), bytes[..size].to_vec())]);
        let torn = load(&Simulated::holding(contents.clone())).unwrap().findings.torn;
        assert_eq!(torn.is_some(), size > 24 && !ends.contains(&size), "cut at {size}");
        assert_eq!(recover(contents), ends[1..].iter().filter(|&&end| end <= size).count(), "cut at {size}");
    }
}

#[test]
fn damage_to_any_byte_is_named_and_can_be_cut_away() {
    let (path, bytes, ends) = short_journal();
    for (index, mask) in (0..bytes.len()).flat_map(|index| [(index, 0x01), (index, 0x80)]) {
        let mut damaged = Contents::from([(path.clone(), bytes.clone())]);
        damaged.get_mut(&path).unwrap()[index] ^= mask;
        let files = Simulated::holding(damaged.clone());
        let record = ends.iter().rposition(|&end| end <= index);
        match load(&files).err() {
            Some(LoadError::Journal { path: named, position, .. }) => {
                assert_eq!((&named, position as usize), (&path, record.map_or(0, |record| ends[record])));
                assert_eq!(files.contents(), damaged);
                folder(&files).cut_journal(&named, position).unwrap();
                assert_eq!(commits_in(&mut load(&files).unwrap()), record.unwrap_or(0));
            }
            other => panic!("byte {index} gave {other:?}"),
        }
    }
}

#[test]
fn a_later_format_is_refused_and_not_taken_for_damage() {
    let (path, mut bytes, _) = short_journal();
    bytes[8] = 2;
    let checksum = crc32c::crc32c(&bytes[..20]);
    bytes[20..24].copy_from_slice(&checksum.to_le_bytes());
    let error = load(&Simulated::holding([(path, bytes)].into())).err().unwrap();
    assert!(
        matches!(error, LoadError::Unreadable { .. }) && error.to_string().contains("version 2"),
        "{error}"
    );
}

#[test]
fn a_missing_file_or_a_cut_before_the_last_is_damage() {
    let mut rig = Rig::start(Contents::new(), SyncPolicy::Never);
    rig.commit().unwrap();
    rig.snapshot(Journal::rotate, true).unwrap();
    rig.journal.rotate().unwrap();
    rig.commit().unwrap();
    let whole = rig.files.contents();
    let [snapshot, first, _] = whole.keys().collect::<Vec<_>>()[..] else { panic!("{:?}", whole.keys()) };
    for (path, kept_bytes) in [(snapshot, None), (first, None), (first, Some(whole[first].len() - 1))] {
        let mut contents = whole.clone();
        let bytes = contents.remove(path).unwrap();
        contents.extend(kept_bytes.map(|kept| (path.clone(), bytes[..kept].to_vec())));
        assert!(matches!(load(&Simulated::holding(contents)), Err(LoadError::Journal { .. })), "{path:?}");
    }
}

#[test]
fn a_crash_at_any_call_loses_nothing_that_was_promised() {
    let mut rng = Rng::with_seed(6);
    for policy in POLICIES {
        for call in 0.. {
            let mut rig = Rig::start(Contents::new(), policy);
            let first = rig.files.calls() + call;
            rig.files.fail(first..usize::MAX);
            live(&mut rig, |_| false);
            assert!(recover(rig.files.contents()) >= rig.acknowledged, "{policy:?}, killed at call {call}");
            for _ in 0..4 {
                let found = recover(rig.files.after_power_loss(&mut rng));
                assert!(
                    policy != SyncPolicy::Always || found >= rig.acknowledged,
                    "power lost at call {call}"
                );
            }
            if rig.files.calls() <= first {
                assert_eq!(rig.acknowledged, 9);
                break;
            }
        }
    }
}

#[test]
fn service_resumes_after_any_one_call_fails() {
    let mend = |rig: &mut Rig| {
        assert!(commits_in(&mut load(&rig.files).unwrap()) >= rig.acknowledged);
        if rig.journal.fault().is_some_and(|fault| fault.needs_snapshot) {
            rig.snapshot(restart, false).unwrap();
        }
        let resumed = |_, _: &Context<'_>| {
            rig.journal.tick(Waker::noop());
            if rig.commit().is_ok() { ().into() } else { std::task::Poll::Pending }
        };
        wait(resumed, || false).is_some()
    };
    let mut rng = Rng::with_seed(7);
    for policy in [SyncPolicy::Always, SyncPolicy::Never] {
        for call in 0.. {
            let mut rig = Rig::start(Contents::new(), policy);
            let failing = rig.files.calls() + call;
            rig.files.fail(failing..failing + 1);
            live(&mut rig, mend);
            let has_failed = rig.files.calls() > failing;
            rig.files.fail(0..0);
            rig.journal.close().unwrap();
            assert_eq!(rig.acknowledged, commits_in(&mut rig.data));
            assert_eq!(
                recover(rig.files.after_power_loss(&mut rng)),
                rig.acknowledged,
                "{policy:?}, call {call}"
            );
            if !has_failed {
                break;
            }
        }
    }
}

#[test]
fn a_journal_that_was_turned_on_counts_only_with_its_snapshot() {
    let mut rig = Rig::start(Contents::new(), SyncPolicy::Never);
    rig.commit().unwrap();
    rig.change();
    rig.journal.restart();
    rig.commit().unwrap();
    rig.journal.rotate().unwrap();
    rig.commit().unwrap();
    assert_eq!(load(&rig.files).unwrap().findings.unfounded.len(), 2);
    assert_eq!(recover(rig.files.contents()), 1);
    rig.snapshot(|_| Ok(()), true).unwrap();
    assert_eq!(recover(rig.files.contents()), 6);
}

#[test]
fn a_full_disk_refuses_before_the_commit_and_is_asked_again() {
    let mut rig = Rig::start(Contents::new(), SyncPolicy::Never);
    rig.commit().unwrap();
    rig.files.set_full(true);
    let refusal = (0..1000).find_map(|_| rig.commit().err()).unwrap();
    assert!(refusal.starts_with("MISCONF") && refusal.contains("no storage space"), "{refusal}");
    assert_eq!((rig.journal.fault(), rig.acknowledge()), (None, Ok(())));
    assert_eq!(recover(rig.files.contents()), rig.acknowledged);
    rig.files.set_full(false);
    wait(|_, _| if rig.commit().is_ok() { ().into() } else { std::task::Poll::Pending }, || false);
}

#[test]
fn a_stalled_disk_makes_writers_wait_at_a_bound() {
    const RECORD_BYTES: usize = 1 << 20;
    let rig = Rig::start(Contents::new(), SyncPolicy::Never);
    let (journal, context) = (&rig.journal, Context::from_waker(Waker::noop()));
    let leased = wait(|_, context| journal.poll_lease(64 * RECORD_BYTES, context), || false).unwrap();
    journal.end_lease(leased.unwrap());
    let stall = rig.files.stall.write();
    while journal.poll_lease(RECORD_BYTES, &context).is_ready() {
        journal.append(&vec![0; RECORD_BYTES]);
    }
    assert!(journal.unwritten_bytes() <= 32 * RECORD_BYTES as u64);
    assert!(journal.poll_safe(journal.offset(), 1, &context).is_pending());
    drop(stall);
    assert!(wait(|_, context| journal.poll_lease(RECORD_BYTES, context), || false).unwrap().is_ok());
}

#[test]
fn replacing_a_folder_hides_its_old_journal_even_if_that_stays() {
    let mut rig = Rig::start(Contents::new(), SyncPolicy::Never);
    rig.commit().unwrap();
    let mut contents = rig.files.contents();
    folder(&rig.files).replace(&rig.data.code, [Ok((0, Vec::<keyspace::Record>::new()))]).unwrap();
    contents.extend(rig.files.contents());
    assert_eq!((contents.len(), recover(contents)), (2, 0));
}

#[test]
fn a_resting_journal_wakes_its_timekeeper_for_a_record_that_nobody_waits_for() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }
    let (mut rig, flag) = (Rig::start(Contents::new(), SyncPolicy::Never), Arc::new(Flag(false.into())));
    assert!(!rig.journal.tick(&flag.clone().into()) && !flag.0.load(Relaxed));
    let record = rig.change();
    rig.journal.append(&record);
    assert!(flag.0.load(Relaxed) && rig.journal.tick(Waker::noop()));
}

use std::collections::BTreeSet;

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::{Just, ProptestConfig, prop_assert, prop_oneof, proptest};
use proptest::test_runner::RngSeed;

use super::*;
use crate::value::Value;

fn add(table: &mut Table, number: u32, deadline: Option<i64>) {
    let key = number.to_be_bytes();
    table.insert(KeyHash::of(&key), Record::new(&key, Value::string(&b"value"[..]), deadline));
}

fn take(table: &mut Table, number: u32) -> bool {
    let key = number.to_be_bytes();
    table.find(KeyHash::of(&key), &key).map(|place| table.remove(place)).is_some()
}

fn number(record: &Record) -> u32 {
    u32::from_be_bytes(record.key().try_into().unwrap())
}

fn filled(count: u32) -> Table {
    let mut table = Table::default();
    (0..count).for_each(|number| add(&mut table, number, None));
    table
}

#[test]
fn segments_stay_small_and_memory_comes_back() {
    let (mut table, mut model, mut rng) = (Table::default(), BTreeSet::new(), Rng::with_seed(1));
    for _ in 0..100_000 {
        let number = rng.u32(..20_000);
        assert_eq!(take(&mut table, number), model.remove(&number));
        if rng.u8(..4) != 0 {
            add(&mut table, number, None);
            model.insert(number);
        }
    }
    assert_eq!(table.iter().map(number).collect::<BTreeSet<_>>(), model);
    assert!(table.segments.iter().all(|segment| segment.len() < 512));
    model.into_iter().for_each(|number| assert!(take(&mut table, number)));
    assert_eq!((table.len(), table.directory.len()), (0, 1));
    assert!(table.memory_bytes() < 300);
}

#[test]
fn a_key_has_the_same_share_of_the_slots_at_every_large_size() {
    let mut table = filled(30_000);
    for number in 30_000..90_000 {
        add(&mut table, number, None);
        if number % 1000 == 0 {
            let slots: usize = table.segments.iter().map(|segment| segment.slot_count()).sum();
            assert!(slots * 100 < table.len() * 155, "{slots} slots for {number} keys");
        }
    }
}

#[test]
fn a_page_is_about_as_long_as_asked() {
    let (table, mut cursor) = (filled(5000), Some(0));
    while let Some(position) = cursor {
        let mut page = Vec::new();
        cursor = table.scan(position, 10, |record| page.push(KeyHash::of(record.key()).position()));
        assert!(page.len() < 16 && (page.len() >= 10 || cursor.is_none()), "{}", page.len());
        assert!(page.iter().all(|&own| own >= position && cursor.is_none_or(|next| own < next)));
    }
}

#[test]
fn keys_of_one_hash_are_told_apart_at_either_end_of_the_order() {
    for hash in [0, u32::MAX].map(KeyHash) {
        let (mut table, keys) = (Table::default(), (0..100u32).map(u32::to_be_bytes));
        keys.clone().for_each(|key| _ = table.insert(hash, Record::new(&key, Value::string(&key[..]), None)));
        for key in keys {
            assert_eq!(table.remove(table.find(hash, &key).unwrap()).bytes(), key);
            assert!(table.get(hash, &key).is_none());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 24, ..ProptestConfig::default() })]

    /// Between two calls, the number of other keys jumps far enough for splits, merges and shrinking.
    #[test]
    fn a_scan_sees_lasting_keys_once_while_the_table_grows_and_shrinks(
        lasting in prop_oneof![1..20u32, 20..1500u32],
        steps in vec((prop_oneof![Just(0), 0..100u32, 0..5000u32], 1..200usize), 1..30),
    ) {
        let (mut table, mut seen, mut cursor) = (filled(lasting), BTreeSet::new(), Some(0));
        for &(others, count) in &steps {
            let (len, wanted) = (table.len() as u32, lasting + others);
            (len..wanted).for_each(|number| add(&mut table, number, None));
            (wanted..len).for_each(|number| assert!(take(&mut table, number)));
            let Some(position) = cursor else { break };
            cursor = table.scan(position, count, |record| assert!(seen.insert(number(record))));
        }
        while let Some(position) = cursor {
            cursor = table.scan(position, 1, |record| assert!(seen.insert(number(record))));
        }
        prop_assert!((0..lasting).all(|number| seen.contains(&number)));
    }
}

#[test]
fn a_clone_does_not_see_later_changes() {
    let mut table = filled(3000);
    let copy = table.clone();
    (0..2000).for_each(|number| assert!(take(&mut table, number)));
    assert_eq!((copy.iter().count(), table.iter().count()), (3000, 1000));
}

#[test]
fn random_picks_reach_every_record() {
    let (mut table, mut rng) = (filled(1000), Rng::with_seed(1));
    let picks: BTreeSet<_> = (0..40_000).map(|_| number(table.random(&mut rng).unwrap())).collect();
    assert_eq!(picks.len(), 1000);
    add(&mut table, 5000, Some(1));
    assert_eq!(table.random_volatile(&mut rng).map(number), Some(5000));
}

#[test]
fn segments_know_whether_they_have_deadlines_left() {
    let mut table = Table::default();
    (0..5000).for_each(|number| add(&mut table, number, Some(1)));
    (0..2000).for_each(|number| assert!(take(&mut table, number)));
    for key in (2001..5000u32).map(u32::to_be_bytes) {
        table.update(table.find(KeyHash::of(&key), &key).unwrap(), |record| record.set_deadline(None));
    }
    assert_eq!(table.segments.iter().filter(|segment| segment.has_volatile()).count(), 1);
    assert_eq!(table.random_volatile(&mut Rng::with_seed(1)).map(number), Some(2000));
}

#[test]
fn a_sweep_finds_what_is_due_and_then_rests() {
    let mut table = Table::default();
    (0..5000).for_each(|number| add(&mut table, number, Some(number.into())));
    let mut due = Vec::new();
    while table.sweep(4000, |record| due.push(number(record))).is_some() {
        due.drain(..).for_each(|number| assert!(take(&mut table, number)));
    }
    assert_eq!((table.len(), table.earliest_deadline()), (1000, Some(4000)));
}

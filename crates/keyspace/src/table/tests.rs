use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;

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
    assert!(table.segments.iter().all(|segment| segment.records.num_buckets() <= 512));
    model.into_iter().for_each(|number| assert!(take(&mut table, number)));
    assert_eq!((table.len(), table.directory.len()), (0, 1));
    assert!(table.memory_bytes() < 300);
}

#[test]
fn a_scan_sees_lasting_keys_once_while_the_table_grows_and_shrinks() {
    let (mut table, mut seen, mut cursor) = (filled(1000), HashMap::new(), Some(0));
    for round in 0.. {
        let Some(position) = cursor else { break };
        cursor = table.scan(position, 100, |record| *seen.entry(number(record)).or_insert(0) += 1);
        for number in 1000..6000 {
            if round % 2 == 0 { add(&mut table, number, None) } else { assert!(take(&mut table, number)) }
        }
    }
    assert!((0..1000).all(|number| seen.get(&number) == Some(&1)));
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
fn a_sweep_finds_what_is_due_and_then_rests() {
    let mut table = Table::default();
    (0..5000).for_each(|number| add(&mut table, number, Some(number.into())));
    let mut due = Vec::new();
    while table.sweep(4000, |record| due.push(number(record))).is_some() {
        due.drain(..).for_each(|number| assert!(take(&mut table, number)));
    }
    assert_eq!((table.len(), table.earliest_deadline()), (1000, Some(4000)));
}

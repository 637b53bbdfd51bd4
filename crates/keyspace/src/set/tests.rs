//! Every form against a plain set, with undo, copies, cursors and random picks.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::{Db, Router, Savepoint, Ttl};

type Model = BTreeSet<Vec<u8>>;

fn new_db() -> Db {
    Db::standalone(Router::new(1, 0), 1)
}

fn assert_matches(db: &Db, key: &[u8], model: &Model) {
    let Some(set) = db.set(key).unwrap() else { return assert!(model.is_empty()) };
    let mut members: Vec<_> = set.iter().map(|member| member.to_vec()).collect();
    members.sort();
    assert!(members.iter().eq(model) && set.len() == model.len());
    assert!(model.iter().all(|member| set.contains(member)));
}

fn numbered(index: usize) -> Vec<u8> {
    format!("member:{index:07}").into_bytes()
}

#[test]
fn a_set_behaves_like_its_model() {
    type Spelling = fn(usize) -> Vec<u8>;
    let spellings: [(Spelling, usize, &str); 4] = [
        (|index| (index as i64 - 99).pow(5).to_string().into_bytes(), 300, "intset"),
        (numbered, 100, "listpack"),
        (|index| index.to_string().into_bytes(), 2000, "hashtable"),
        (|index| vec![b'x'; index], 400, "hashtable"),
    ];
    for (spell, members, encoding) in spellings {
        let (mut db, mut rng, mut model) = (new_db(), Rng::with_seed(1), Model::new());
        for round in 0..40 {
            let before = model.clone();
            if let Some(value) = db.peek(b"s").map(|record| record.to_value()) {
                db.store(b"copy", value, Ttl::Clear);
            }
            let mut set = db.set_mut(b"s").unwrap();
            for member in (0..members / 2).map(|_| spell(rng.usize(..members))) {
                if round < 12 {
                    assert_eq!(set.insert(&member), model.insert(member));
                } else {
                    assert_eq!(set.remove(&member), model.remove(&member));
                }
            }
            assert_matches(&db, b"s", &model);
            if !before.is_empty() {
                assert_matches(&db, b"copy", &before);
            }
            if round % 3 == 2 {
                db.rollback_to(Savepoint::default());
                model = before;
                assert_matches(&db, b"s", &model);
            }
            db.commit();
            if round == 10 {
                assert_eq!(db.set(b"s").unwrap().unwrap().encoding(), encoding);
            }
        }
    }
}

#[test]
fn a_scan_meets_every_lasting_member_while_the_table_grows_and_shrinks() {
    let (mut db, mut seen, mut cursor) = (new_db(), Model::new(), 0);
    (0..300).for_each(|index| _ = db.set_mut(b"s").unwrap().insert(&numbered(index)));
    for step in 0.. {
        cursor = db.set(b"s").unwrap().unwrap().scan(cursor, 10, |member| _ = seen.insert(member.to_vec()));
        if cursor == 0 {
            assert!(step > 10);
            break;
        }
        let mut set = db.set_mut(b"s").unwrap();
        for member in (300..1500).map(numbered) {
            assert!(if step % 2 == 0 { set.insert(&member) } else { set.remove(&member) });
        }
    }
    assert!((0..300).all(|index| seen.contains(&numbered(index))));
}

#[test]
fn picks_from_a_large_set_are_even() {
    let (mut db, mut rng, mut picks) = (new_db(), Rng::with_seed(1), BTreeMap::new());
    (0..200).for_each(|index| _ = db.set_mut(b"s").unwrap().insert(&numbered(index)));
    let set = db.set(b"s").unwrap().unwrap();
    (0..80_000).for_each(|_| *picks.entry(set.random(&mut rng).to_vec()).or_insert(0) += 1);
    assert!(picks.len() == 200 && picks.values().all(|count| (260..540).contains(count)), "{picks:?}");
}

#[test]
fn a_large_set_takes_little_beyond_its_members_and_gives_it_back() {
    let mut db = new_db();
    (0..10_000).for_each(|index| _ = db.set_mut(b"s").unwrap().insert(&numbered(index)));
    assert!(db.memory_bytes() < 10_000 * (numbered(0).len() + 10));
    (1..10_000).for_each(|index| _ = db.set_mut(b"s").unwrap().remove(&numbered(index)));
    assert!(db.memory_bytes() < 1000);
}

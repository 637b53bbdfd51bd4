//! Lists against a plain vector, with copies and undo.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::{Db, End, Router, Settings, Ttl, Value};

fn text() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        8 => (0..4i64).prop_map(|power| 100i64.pow(power as u32).to_string().into_bytes()),
        4 => (0..400usize).prop_map(|len| vec![b'x'; len]),
        1 => (0..10_000usize).prop_map(|len| vec![b'y'; len]),
    ]
}

fn contents(db: &Db, key: &[u8]) -> Vec<Vec<u8>> {
    db.list(key).unwrap().iter().flat_map(|list| list.iter()).map(|element| element.to_vec()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_list_behaves_like_a_vector(
        list_max_listpack_size in -2..6i64,
        steps in vec((0..9, any::<[Index; 2]>(), any::<bool>(), vec(text(), 1..8)), 1..50),
    ) {
        let mut db = Db::standalone(Router::new(1, 0), 0);
        db.set_settings(Settings { list_max_listpack_size, ..Settings::default() });
        let (mut model, mut copy, mut history) = (Vec::<Vec<u8>>::new(), Vec::new(), Vec::new());
        for (operation, ends, at_front, texts) in steps {
            history.push((db.savepoint(), model.clone()));
            let [a, b] = ends.map(|end| end.index(model.len() + 1));
            let (range, end) = (a.min(b)..a.max(b), if at_front { End::Front } else { End::Back });
            let mut list = db.list_mut(b"list").unwrap();
            let backwards = list.view().range(range.clone()).rev().map(|element| element.to_vec());
            prop_assert!(backwards.eq(model[range.clone()].iter().rev().cloned()));
            match operation {
                0 => {
                    list.remove(range.clone());
                    model.drain(range);
                }
                1 => {
                    list.remove(end.range(1, model.len()));
                    model.drain(end.range(1, model.len()));
                }
                2 => {
                    list.insert(a, &texts[0]);
                    model.insert(a, texts[0].clone());
                }
                3 if a < model.len() => {
                    list.set(a, &texts[0]);
                    model[a] = texts[0].clone();
                }
                4 => {
                    let equal = end.walk(0..model.len()).filter(|&index| model[index] == texts[0]);
                    let mut equal: Vec<_> = equal.take(b).collect();
                    prop_assert_eq!(list.remove_equal(&texts[0], end, b), equal.len());
                    equal.sort();
                    equal.into_iter().rev().for_each(|index| _ = model.remove(index));
                }
                5 if !model.is_empty() => {
                    let value = match at_front {
                        true => db.peek(b"list").unwrap().to_value(),
                        false => Value::list(&model, db.settings()).unwrap(),
                    };
                    db.store(b"copy", value, Ttl::Clear);
                    copy = model.clone();
                }
                _ => {
                    let len = list.push(end, &texts.iter().map(Vec::as_slice).collect::<Vec<_>>());
                    texts.into_iter().for_each(|text| model.insert(if at_front { 0 } else { model.len() }, text));
                    prop_assert_eq!(len, model.len());
                }
            }
            prop_assert!(contents(&db, b"list") == model && contents(&db, b"copy") == copy);
            prop_assert_eq!(db.peek(b"list").is_none(), model.is_empty());
        }
        for (savepoint, model) in history.into_iter().rev() {
            db.rollback_to(savepoint);
            prop_assert!(contents(&db, b"list") == model);
        }
    }
}

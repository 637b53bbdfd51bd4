//! Lists against a plain vector, with copies and undo.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::{Db, End, Router, Savepoint, Settings, Ttl, Value};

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

#[test]
fn like_elements_take_only_their_own_bytes_until_others_come_between() {
    type Spelling = fn(usize) -> String;
    let spellings: [(Spelling, usize); 3] = [
        (|index| format!("job:{index:012}"), 16),
        (|index| (index + 100_000).to_string(), 3),
        (|index| format!("{index:0300}"), 300),
    ];
    for (spell, width) in spellings {
        let mut db = Db::standalone(Router::new(1, 0), 0);
        let before: Vec<_> = (0..300_000 / width).map(|index| spell(index).into_bytes()).collect();
        db.list_mut(b"list").unwrap().push(End::Back, &before.iter().map(Vec::as_slice).collect::<Vec<_>>());
        assert!(db.memory_bytes() < 325_000, "{}", db.memory_bytes());
        db.commit();

        let (mut list, mut model) = (db.list_mut(b"list").unwrap(), before.clone());
        for (step, index) in (0..before.len() - 9).step_by(before.len() / 50).enumerate() {
            let text = [b"odd".into(), spell(7).into_bytes(), Vec::new()][step % 3].clone();
            list.remove(index + 3..index + 5);
            model.drain(index + 3..index + 5);
            list.set(index + 1, &text);
            model[index + 1] = text.clone();
            for _ in 0..2 {
                list.insert(index, &text);
                model.insert(index, text.clone());
            }
        }
        list.remove_equal(spell(7).as_bytes(), End::Front, usize::MAX);
        model.retain(|text| text != spell(7).as_bytes());
        assert!(contents(&db, b"list") == model);
        db.rollback_to(Savepoint::default());
        assert!(contents(&db, b"list") == before);
    }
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

//! An ordered map in small leaves that are copied on write, for groups, consumers and pending entries.
//!
//! Keys mostly arrive in ascending order and leave in the same order, and both ends are cheap.

use std::collections::VecDeque;

use triomphe::Arc;

const LEAF_ITEMS: usize = 64;

/// A key and its value.
pub(super) trait Item: Clone {
    type Key: Ord + ?Sized;

    fn key(&self) -> &Self::Key;

    /// What it has allocated, in constant time.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// No leaf is empty.
#[derive(Clone)]
pub(super) struct Sorted<T> {
    leaves: VecDeque<Arc<Vec<T>>>,
    len: usize,
    /// What the items have allocated.
    item_bytes: usize,
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self { leaves: VecDeque::new(), len: 0, item_bytes: 0 }
    }
}

impl<T: Item> Sorted<T> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        const LEAF_BYTES: usize = size_of::<Arc<()>>() + size_of::<usize>() + size_of::<Vec<()>>();
        self.leaves.len() * LEAF_BYTES + self.len * size_of::<T>() + self.item_bytes
    }

    /// The leaf where `key` belongs, and where in it the key is or would be.
    #[inline]
    fn search(&self, key: &T::Key) -> (usize, Result<usize, usize>) {
        let Some(last) = self.leaves.back() else { return (0, Err(0)) };
        let position = match last[0].key() <= key {
            true => self.leaves.len() - 1,
            false => self.leaves.partition_point(|leaf| leaf[0].key() <= key).saturating_sub(1),
        };
        (position, self.leaves[position].binary_search_by(|item| item.key().cmp(key)))
    }

    #[inline]
    pub(super) fn get(&self, key: &T::Key) -> Option<&T> {
        let (position, index) = self.search(key);
        index.ok().map(|index| &self.leaves[position][index])
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + Clone {
        self.leaves.iter().flat_map(|leaf| leaf.iter())
    }

    /// The items from `key` on.
    pub(super) fn iter_from<'a>(&'a self, key: &T::Key) -> impl Iterator<Item = &'a T> + Clone + use<'a, T> {
        let (position, Ok(index) | Err(index)) = self.search(key);
        self.leaves.range(position..).flat_map(|leaf| leaf.iter()).skip(index)
    }

    /// The item must exist, and keep its key.
    #[inline]
    pub(super) fn update<R>(&mut self, key: &T::Key, change: impl FnOnce(&mut T) -> R) -> R {
        let (position, index) = self.search(key);
        let item = &mut Arc::make_mut(&mut self.leaves[position])[index.expect("the item exists")];
        self.item_bytes -= item.heap_bytes();
        let result = change(item);
        self.item_bytes += item.heap_bytes();
        result
    }

    /// Returns the item that had the same key.
    #[inline]
    pub(super) fn insert(&mut self, item: T) -> Option<T> {
        self.item_bytes += item.heap_bytes();
        let (position, index) = match self.search(item.key()) {
            (position, Ok(index)) => {
                let old = std::mem::replace(&mut Arc::make_mut(&mut self.leaves[position])[index], item);
                self.item_bytes -= old.heap_bytes();
                return Some(old);
            }
            (position, Err(index)) => (position, index),
        };
        self.len += 1;
        if self.leaves.is_empty() || (index == LEAF_ITEMS && position + 1 == self.leaves.len()) {
            self.leaves.push_back(Arc::new(vec![item]));
            return None;
        }
        let leaf = Arc::make_mut(&mut self.leaves[position]);
        if leaf.len() < LEAF_ITEMS {
            leaf.insert(index, item);
            return None;
        }
        let mut upper = leaf.split_off(LEAF_ITEMS / 2);
        match index.checked_sub(leaf.len()) {
            Some(index) => upper.insert(index, item),
            None => leaf.insert(index, item),
        }
        self.leaves.insert(position + 1, Arc::new(upper));
        None
    }

    #[inline]
    pub(super) fn remove(&mut self, key: &T::Key) -> Option<T> {
        let (position, Ok(index)) = self.search(key) else { return None };
        let leaf = Arc::make_mut(&mut self.leaves[position]);
        let item = leaf.remove(index);
        if leaf.is_empty() {
            self.leaves.remove(position);
            if self.leaves.len() < self.leaves.capacity() / 8 {
                self.leaves.shrink_to(self.leaves.len() * 2);
            }
        } else if leaf.len() < leaf.capacity() / 4 {
            leaf.shrink_to_fit();
        }
        self.len -= 1;
        self.item_bytes -= item.heap_bytes();
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    impl Item for (u16, usize) {
        type Key = u16;

        fn key(&self) -> &u16 {
            &self.0
        }

        fn heap_bytes(&self) -> usize {
            self.1
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(48) })]

        #[test]
        fn it_behaves_like_a_btree_map(steps in vec((0..600u16, 1..150u16, 1..4usize, any::<bool>()), 1..30)) {
            let (mut sorted, mut model) = (Sorted::default(), BTreeMap::new());
            for (first, span, stride, inserts) in steps {
                let (copy, before) = (sorted.clone(), model.clone());
                for key in (first..first + span).step_by(stride) {
                    let (old, expected) = match inserts {
                        true => (sorted.insert((key, stride)), model.insert(key, (key, stride))),
                        false => (sorted.remove(&key), model.remove(&key)),
                    };
                    prop_assert_eq!((old, sorted.get(&key)), (expected, model.get(&key)));
                }
                prop_assert!(copy.iter().eq(before.values()) && sorted.iter().eq(model.values()));
                prop_assert!(sorted.iter_from(&first).eq(model.range(first..).map(|(_, item)| item)));
                let item_bytes = model.values().map(Item::heap_bytes).sum();
                prop_assert_eq!((sorted.len(), sorted.item_bytes), (model.len(), item_bytes));
            }
        }
    }
}

//! The values that live outside their record, and what the keyspace needs from each.

use crate::sizes::resident_size;

/// A large collection.
///
/// `clone` must cost far less than a copy of the elements, by sharing chunks until they are
/// written: `COPY`, `RENAME` and snapshots rely on it.
pub(crate) trait Collection: Clone + Send + Sync {
    /// What takes back one change.
    type Inverse: Send;

    /// Everything it has allocated, in constant time.
    fn memory_bytes(&self) -> usize;

    /// Inverses arrive newest first.
    fn undo(&mut self, inverse: Self::Inverse);

    /// No element expires before this.
    fn earliest_deadline(&self) -> Option<i64> {
        None
    }
}

/// An inverse that knows the size of the old data it keeps alive.
pub(crate) trait Retains {
    fn retained_bytes(&self) -> usize;
}

/// Moves a collection and its inverses in and out of the enums below.
pub(crate) trait Variant: Collection {
    fn wrap(self) -> Large;
    fn wrap_inverse(inverse: Self::Inverse) -> LargeInverse;
    fn of(large: &Large) -> Option<&Self>;
    fn of_mut(large: &mut Large) -> Option<&mut Self>;
}

macro_rules! collections {
    ($($name:ident($collection:ty),)*) => {
        #[derive(Clone)]
        pub(crate) enum Large {
            Bytes(Vec<u8>),
            $($name($collection),)*
        }

        pub(crate) enum LargeInverse {
            $($name(<$collection as Collection>::Inverse),)*
        }

        impl Large {
            pub(crate) fn memory_bytes(&self) -> usize {
                size_of::<Self>() + match self {
                    Self::Bytes(bytes) => resident_size(bytes.capacity()),
                    $(Self::$name(collection) => collection.memory_bytes(),)*
                }
            }

            pub(crate) fn earliest_deadline(&self) -> Option<i64> {
                match self {
                    Self::Bytes(_) => None,
                    $(Self::$name(collection) => collection.earliest_deadline(),)*
                }
            }

            pub(crate) fn undo(&mut self, inverse: LargeInverse) {
                match (self, inverse) {
                    $((Self::$name(collection), LargeInverse::$name(inverse)) => collection.undo(inverse),)*
                    _ => unreachable!("an inverse meets the value that it was taken from"),
                }
            }
        }

        $(impl Variant for $collection {
            fn wrap(self) -> Large {
                Large::$name(self)
            }

            #[inline]
            fn wrap_inverse(inverse: Self::Inverse) -> LargeInverse {
                LargeInverse::$name(inverse)
            }

            #[inline]
            fn of(large: &Large) -> Option<&Self> {
                if let Large::$name(collection) = large { Some(collection) } else { None }
            }

            #[inline]
            fn of_mut(large: &mut Large) -> Option<&mut Self> {
                if let Large::$name(collection) = large { Some(collection) } else { None }
            }
        })*
    };
}

collections! {
    FieldTable(crate::hash::FieldTable),
    MemberTable(crate::set::MemberTable),
    TimedFields(crate::hash::TimedFields),
    List(crate::list::Chunks),
    Stream(crate::stream::Stream),
    Zset(crate::zset::Indexed),
}

//! A value apart from any key.

use std::borrow::Cow;

use triomphe::Arc;

use crate::large::{Large, Variant};

/// The type of a value, as `TYPE` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    String,
    List,
    Set,
    Zset,
    Hash,
    Stream,
}

impl Kind {
    pub const ALL: [Self; 6] = [Self::String, Self::List, Self::Set, Self::Zset, Self::Hash, Self::Stream];

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::Zset => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
        }
    }
}

/// A value ready to be [stored](crate::Db::store). Each type's module has its constructors.
#[derive(Clone)]
pub struct Value<'a> {
    pub(crate) kind: Kind,
    pub(crate) payload: Payload<'a>,
}

#[derive(Clone)]
pub(crate) enum Payload<'a> {
    /// A string, or a packed collection.
    Bytes(Cow<'a, [u8]>),
    Large(Arc<Large>),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn string(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self::packed(Kind::String, bytes)
    }

    #[inline]
    pub(crate) fn packed(kind: Kind, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { kind, payload: Payload::Bytes(bytes.into()) }
    }

    pub(crate) fn large(kind: Kind, collection: impl Variant) -> Self {
        Self { kind, payload: Payload::Large(Arc::new(collection.wrap())) }
    }
}

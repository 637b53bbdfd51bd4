//! Makes a whole hash at once, in the smallest form that the settings allow.

use super::{Field, FieldTable, TimedFields, pairs};
use crate::counted;
use crate::packed::Scratch;
use crate::settings::Settings;
use crate::value::{Kind, Value};

impl Settings {
    /// Whether a small hash may have this field among `len`.
    #[inline]
    pub(super) fn allows_small_hash(&self, len: usize, field: Field<'_>) -> bool {
        len <= self.hash_max_listpack_entries.min(counted::MAX_COUNT)
            && field.name.len().max(field.value.len()) <= self.hash_max_listpack_value
    }
}

/// Writes the packed form to an empty buffer, and returns the number of fields if they fit that form.
#[inline]
pub(super) fn pack<'a>(
    out: &mut Scratch,
    fields: impl Iterator<Item = Field<'a>>,
    settings: &Settings,
) -> Option<usize> {
    let mut len = 0;
    for field in fields {
        let repeated = pairs::find(out, field.name).map(|found| found.value);
        len += usize::from(repeated.is_none());
        if field.deadline.is_some() || !settings.allows_small_hash(len, field) {
            return None;
        }
        if let Some(old) = repeated {
            let rest = Scratch::from_slice(&out[old.end..]);
            out.truncate(old.start);
            pairs::push_value(out, &field.value);
            out.extend_from_slice(&rest);
        } else {
            pairs::push(out, field.name, &field.value);
        }
    }
    out.extend_from_slice(&counted::trailer(len));
    Some(len)
}

impl Value<'static> {
    /// `None` if there are no fields. Of two with the same name, the later counts.
    pub fn hash<'a>(fields: impl Iterator<Item = Field<'a>> + Clone, settings: &Settings) -> Option<Self> {
        let mut bytes = Scratch::new();
        if let Some(len) = pack(&mut bytes, fields.clone(), settings) {
            return (len > 0).then(|| Self::packed(Kind::Hash, bytes.into_vec()));
        }
        let is_small = fields.clone().zip(1..).all(|(field, len)| settings.allows_small_hash(len, field));
        Some(if is_small {
            Self::large(Kind::Hash, TimedFields::from_iter(fields))
        } else {
            Self::large(Kind::Hash, FieldTable::from_iter(fields))
        })
    }
}

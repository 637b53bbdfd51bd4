//! The part of a tenant's contents that is not keys, in the form in which it is stored and sent.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Code {
    /// The sources of function libraries, by name.
    pub libraries: BTreeMap<String, Vec<u8>>,
    /// The bodies of scripts, each with whether `SCRIPT LOAD` has pinned it.
    pub scripts: BTreeMap<Vec<u8>, bool>,
}

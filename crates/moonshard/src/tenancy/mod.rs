//! The daemon's tenants: which there are, and their beginning and end.

pub mod lifecycle;

//! The daemon's tenants and users.
//!
//! A [`Plan`] says which there should be: what the file declares, and what commands have made. Every change
//! is a change to the plan, which is checked whole, stored, and only then applied to the [`Roster`].

mod apply;
pub mod door;
pub(crate) mod lifecycle;
mod manage;
mod mirror;
mod plan;
mod roster;
mod store;

pub(crate) use manage::{Assignment, Refusal};
pub(crate) use mirror::Listing;
pub(crate) use plan::{Origin, Plan};
pub(crate) use roster::Roster;

/// The tenant and the user that there are without any configuration.
pub const DEFAULT: &str = "default";

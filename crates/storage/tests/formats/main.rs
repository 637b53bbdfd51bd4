//! Redis's formats: what real servers wrote, what we write, and every way of damaging both.

mod allocation;
mod append_only;
mod damage;
mod peers;
mod round_trip;
mod server;

//! Tests of the real binary, over the wire. They are one program because each would take long to link.

mod cases;
mod harness;
mod info;
mod pause;

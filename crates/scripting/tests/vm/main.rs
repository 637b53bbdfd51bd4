//! Tests of a Lua state against a mock host.

mod codecs;
mod eval;
mod functions;
mod limits;
mod programs;
mod sandbox;
mod support;

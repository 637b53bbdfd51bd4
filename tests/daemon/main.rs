//! Tests of the real binary, over the wire. They are one program because each would take long to link.

mod blocking;
mod cases;
mod certificates;
mod cli;
mod clients;
mod concurrency;
mod draining;
mod harness;
mod info;
mod lifecycle;
mod manual;
mod memory;
mod metrics;
mod moving;
mod pause;
mod persistence;
mod probes;
mod protocol;
mod proxy;
mod pubsub;
mod runaways;
mod script_control;
mod tenants;
mod tls;
mod top;
mod transactions;

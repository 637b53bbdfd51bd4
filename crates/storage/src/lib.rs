//! What moonshard keeps in files, and the formats that it shares with Redis. Knows nothing of
//! sockets or Lua.

pub mod aof;
pub mod rdb;

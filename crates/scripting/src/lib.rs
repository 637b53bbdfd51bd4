//! Sandboxed Lua 5.1 with the scripting API of Redis.

mod number_format;

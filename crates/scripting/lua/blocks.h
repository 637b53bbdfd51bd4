/* Holds large blocks to the quota, and gives way while they are filled. */

/* Garbage cannot be collected here, so only a block that fills the quota by itself is refused. Where
 * nothing may be unwound, none is, and that includes the growing of the string table. The next poll
 * settles the rest. */
OUTLINE void *resize_large_block(lua_State *L, void *block, size_t old_bytes, size_t bytes) {
  if (bytes > old_bytes && bytes >= shared(L)->quota_bytes && block != G(L)->strt.hash && may_halt(L)) {
    moonshard_refuse(L);
    halt(L);
  }
  char *resized = luaM_realloc_(L, block, old_bytes, bytes);
  /* Most of the time that filling a large block takes goes into page faults, so take those in pieces. */
  for (size_t at = old_bytes; at + LARGE_BYTES < bytes; at += 4096) {
    resized[at] = 0;
    if ((at - old_bytes) % (64 * 4096) || moonshard_give_way(L)) continue;
    if (old_bytes || !may_halt(L)) break;
    luaM_realloc_(L, resized, bytes, 0);
    halt(L);
  }
  return resized;
}

void *moonshard_resize_block(lua_State *L, void *block, size_t old_bytes, size_t bytes) {
  if (unlikely(bytes > SMALL_BYTES)) return resize_large_block(L, block, old_bytes, bytes);
  return luaM_realloc_(L, block, old_bytes, bytes);
}

/* A concatenation takes its length twice: in the buffer, and as a string. */
INLINE char *concat_space(lua_State *L, Mbuffer *buffer, size_t bytes) {
  if (unlikely(bytes > 16 * 1024))
    moonshard_poll_or_halt(L, bytes + (bytes > buffer->buffsize ? bytes - buffer->buffsize : 0));
  return luaZ_openspace(L, buffer, bytes);
}

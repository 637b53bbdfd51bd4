/* Free lists by size class, in front of the allocator. They hold a bounded amount, so a short script
 * reuses the blocks of the one before, and a large one gives its memory back. */

#define grains(bytes) (((bytes) + GRAIN_BYTES - 1) / GRAIN_BYTES)

INLINE void *take_block(lua_State *L, size_t bytes) {
  Shared *s = shared(L);
  void **block = s->spare[grains(bytes)];
  if (unlikely(!block)) return luaM_realloc_(L, NULL, 0, bytes);
  s->spare[grains(bytes)] = *block;
  s->spare_room += grains(bytes);
  G(L)->totalbytes += bytes;
  return block;
}

INLINE void give_block(lua_State *L, void **block, size_t bytes) {
  Shared *s = shared(L);
  if (unlikely(s->spare_room < grains(bytes))) return (void)luaM_realloc_(L, block, bytes, 0);
  *block = s->spare[grains(bytes)];
  s->spare[grains(bytes)] = block;
  s->spare_room -= grains(bytes);
  G(L)->totalbytes -= bytes;
}

/* Garbage cannot be collected here, so only a block that fills the quota by itself is refused. Under
 * a Rust frame nothing is, since nothing may unwind it; the next poll settles both. */
OUTLINE void *resize_large_block(lua_State *L, void *block, size_t old_bytes, size_t bytes) {
  if (bytes > old_bytes && bytes >= shared(L)->quota_bytes && may_halt(L)) {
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

INLINE void *resize_block(lua_State *L, void *block, size_t old_bytes, size_t bytes) {
  if (unlikely(old_bytes > SMALL_BYTES || bytes > SMALL_BYTES))
    return resize_large_block(L, block, old_bytes, bytes);
  void *resized = bytes ? take_block(L, bytes) : NULL;
  if (old_bytes) {
    if (bytes) memcpy(resized, block, old_bytes < bytes ? old_bytes : bytes);
    give_block(L, block, old_bytes);
  }
  return resized;
}

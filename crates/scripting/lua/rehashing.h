/* Counts the work of a rehash, and spares it a lookup for each key. This comes right before
 * ltable.c, and tells definitions from calls as interpreter.h does. */

static void stock_rehash(lua_State *L, Table *table, const TValue *extra_key);
static TValue *newkey(lua_State *L, Table *table, const TValue *key);
static int arrayindex(const TValue *key);

static void counted_rehash(lua_State *L, Table *table, const TValue *extra_key) {
  ptrdiff_t steps = table->sizearray + 16 * (ptrdiff_t)sizenode(table);
  stock_rehash(L, table, extra_key);
  shared(L)->steps -= steps;
}

/* ltable.c sets only keys that it knows to be absent. Looking for one would follow its whole chain,
 * and take quadratic time over keys that were chosen to collide.
 *
 * A rehash cannot be unwound. So a large one gives way, and once the run has ended it drops the keys
 * that are left: nothing of an ended run is used again, except the registry. */
INLINE TValue *reinsert(lua_State *L, Table *table, const TValue *key) {
  Shared *s = shared(L);
  if (unlikely(table->lsizenode > 12) && table != hvalue(registry(L))) {
    if (s->steps < ENDED_STEPS || (!(++s->moved_keys % 1024) && !moonshard_give_way(L))) return &s->dropped;
  }
  unsigned offset = arrayindex(key) - 1;
  return offset < (unsigned)table->sizearray ? &table->array[offset] : newkey(L, table, key);
}

#define rehash(first, ...) rehash_##first, __VA_ARGS__)
#define rehash_lua_State stock_rehash(lua_State
#define rehash_L counted_rehash(L
#define luaH_set(first, ...) set_##first, __VA_ARGS__)
#define set_lua_State (luaH_set)(lua_State
#define set_L reinsert(L

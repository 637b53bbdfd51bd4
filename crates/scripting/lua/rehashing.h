/* Counts the work of a rehash, spares it a lookup for each key, and hashes a string when it first
 * becomes a key. This comes right before ltable.c, which both defines and calls the functions
 * concerned. The first token of the arguments tells which: a definition keeps or gets the stock name,
 * and each call goes to our function. */

static void stock_rehash(lua_State *L, Table *table, const TValue *extra_key);
static TValue *newkey(lua_State *L, Table *table, const TValue *key);
static int arrayindex(const TValue *key);

static TValue *hashed_newkey(lua_State *L, Table *table, const TValue *key) {
  if (ttisstring(key)) moonshard_hash_key(rawtsvalue(key));
  return newkey(L, table, key);
}

/* Lua raises an error for a table of more nodes than this, and our callers are not ready for one. */
enum { MAX_NODES = 1 << 26 };

static void counted_rehash(lua_State *L, Table *table, const TValue *extra_key) {
  /* Up to half of the array can move to the nodes. Once the run has ended, reinsert drops the key. */
  if (unlikely(sizenode(table) + table->sizearray / 2 >= MAX_NODES) && sizenode(table) >= MAX_NODES / 2) {
    moonshard_refuse(L);
    return;
  }
  owe(L, table->sizearray + 16 * (ptrdiff_t)sizenode(table));
  stock_rehash(L, table, extra_key);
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
#define newkey(first, ...) newkey_##first, __VA_ARGS__)
#define newkey_lua_State (newkey)(lua_State
#define newkey_L hashed_newkey(L

/* Read-only tables, and ways into a table that count their work. The quick paths are in
 * src/lua/layout.rs. */

INLINE Table *writable(lua_State *L, Table *table) {
  if (unlikely(table->marked & READ_ONLY)) luaG_runerror(L, "Attempt to modify a readonly table");
  return table;
}

const Node *const moonshard_no_nodes = dummynode;

/* Keys can be chosen to collide, so following a chain is work. With `may_be_dead`, a key also matches
 * after the collector has marked it dead, as it does once the value is cleared. */
Node *moonshard_find_node(lua_State *L, Table *table, const TValue *key, _Bool may_be_dead) {
  for (Node *node = mainposition(table, key); node; node = gnext(node), owe(L, 1)) {
    _Bool is_dead = may_be_dead && ttype(gkey(node)) == LUA_TDEADKEY && iscollectable(key);
    if (is_dead ? gcvalue(gkey(node)) == gcvalue(key) : luaO_rawequalObj(key2tval(node), key)) return node;
  }
  return NULL;
}

static const TValue *find(lua_State *L, Table *table, const TValue *key) {
  const TValue *value = moonshard_find(L, table, key);
  return value ? value : luaO_nilobject;
}

static TValue *slot_for(lua_State *L, Table *table, const TValue *key) {
  TValue *slot = moonshard_find(L, table, key);
  table->flags = 0;
  return slot ? slot : luaH_set(L, table, key);
}

/* The slot for a key that is absent, and is neither nil nor NaN. */
TValue *moonshard_add_key(lua_State *L, Table *table, const TValue *key) { return hashed_newkey(L, table, key); }

/* A sequence that goes on in the hash part can be laid out so that Lua scans all of it, or
 * follows long chains. */
int moonshard_length(lua_State *L, Table *table) {
  int length = luaH_getn(table);
  if (length >= table->sizearray) owe(L, (length - table->sizearray + sizenode(table)) / 64);
  return length;
}

/* Leaves a bad key to stock Lua, which raises the error. */
static int counted_next(lua_State *L, Table *table, StkId key) {
  int found = moonshard_replace_with_next(L, table, key);
  return found < 0 ? luaH_next(L, table, key) : found;
}

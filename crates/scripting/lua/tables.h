/* Read-only tables, and ways into a table that are quick in the common case and count their work in
 * the rest. Every table ends up laid out as stock Lua would have it, since `#` and `next` can tell. */

INLINE Table *writable(lua_State *L, Table *table) {
  if (unlikely(table->marked & READ_ONLY)) luaG_runerror(L, "Attempt to modify a readonly table");
  return table;
}

Table *moonshard_new_table(lua_State *L, int items, int fields) {
  Table *table = luaM_new(L, Table);
  luaC_link(L, obj2gco(table), LUA_TTABLE);
  table->flags = 0xff;
  table->metatable = NULL;
  table->array = NULL;
  table->sizearray = table->lsizenode = 0;
  table->node = table->lastfree = (Node *)dummynode;
  if (items) {
    TValue *array = table->array = luaM_newvector(L, items, TValue);
    table->sizearray = items;
    while (items--) setnilvalue(array++);
  }
  if (fields) setnodevector(L, table, fields);
  return table;
}

/* Keys can be chosen to collide, so following a chain is work. */
OUTLINE const TValue *find_hashed(lua_State *L, Table *table, const TValue *key) {
  for (Node *node = mainposition(table, key); node; node = gnext(node), shared(L)->steps--)
    if (luaO_rawequalObj(key2tval(node), key)) return gval(node);
  return luaO_nilobject;
}

INLINE const TValue *find(lua_State *L, Table *table, const TValue *key) {
  if (ttisstring(key)) {
    for (Node *node = hashstr(table, rawtsvalue(key));; shared(L)->steps--) {
      if (likely(ttisstring(gkey(node)) && gcvalue(gkey(node)) == gcvalue(key))) return gval(node);
      if (!(node = gnext(node))) return luaO_nilobject;
    }
  }
  if (likely(ttisnumber(key))) {
    int index = (int)nvalue(key);
    if (likely((unsigned)index - 1 < (unsigned)table->sizearray && index == nvalue(key)))
      return &table->array[index - 1];
  }
  return ttisnil(key) ? luaO_nilobject : find_hashed(L, table, key);
}

const TValue *moonshard_find(lua_State *L, Table *table, const TValue *key) { return find(L, table, key); }

/* A sequence that goes on in the hash part can be laid out so that Lua scans all of it. */
int moonshard_length(lua_State *L, Table *table) {
  int length = luaH_getn(table);
  if (length > table->sizearray) shared(L)->steps -= length / 64;
  return length;
}

/* The slot for a string that is absent from a table with nodes. Most find their first node free. */
INLINE TValue *add_field(lua_State *L, Table *table, const TValue *key) {
  Node *node = hashstr(table, rawtsvalue(key));
  if (!ttisnil(gval(node))) return newkey(L, table, key);
  gkey(node)->value = key->value;
  gkey(node)->tt = LUA_TSTRING;
  luaC_barriert(L, table, key);
  return gval(node);
}

/* Makes room for one more string in a small table of nothing but strings, with no census of its keys. */
INLINE void double_if_full(lua_State *L, Table *table) {
  Node *old = table->node;
  int size = sizenode(table);
  if (size > 64) return;
  for (Node *node = old; node < old + size; node++)
    if (ttisnil(gval(node)) || !ttisstring(gkey(node))) return;
  setnodevector(L, table, 2 * size);
  for (Node *node = old + size; node-- > old;) *add_field(L, table, key2tval(node)) = *gval(node);
  luaM_freearray(L, old, size, Node);
  shared(L)->steps -= 8 * size;
}

/* The slot for a key that is absent, and is neither nil nor NaN. */
OUTLINE TValue *add_key(lua_State *L, Table *table, const TValue *key) {
  int size = table->sizearray;
  if (!size && ttisstring(key)) {
    if (table->node == dummynode) setnodevector(L, table, 1);
    else double_if_full(L, table);
    return add_field(L, table, key);
  }
  if (table->node != dummynode) return newkey(L, table, key);
  if (ttisnumber(key) && nvalue(key) == size + 1 && size < MAXASIZE) {
    /* A rehash would take a full array to the next power of two. */
    int used = 0;
    while (used < size && !ttisnil(&table->array[used])) used++;
    if (used == size) {
      setarrayvector(L, table, size ? 2 << luaO_log2(size) : 1);
      return &table->array[size];
    }
  }
  return newkey(L, table, key);
}

static TValue *slot_for(lua_State *L, Table *table, const TValue *key) {
  const TValue *slot = find(L, table, key);
  table->flags = 0;
  return slot == luaO_nilobject ? luaH_set(L, table, key) : (TValue *)slot;
}

INLINE void store(lua_State *L, Table *table, const TValue *key, const TValue *value) {
  TValue *slot = (TValue *)find(L, table, key);
  if (slot == luaO_nilobject) slot = add_key(L, table, key);
  setobj2t(L, slot, value);
  table->flags = 0;
  luaC_barriert(L, table, value);
}

void moonshard_store(lua_State *L, Table *table, const TValue *key, const TValue *value) {
  store(L, table, key, value);
}

/* Where a traversal goes on after `key`, counting the array part first. -1 if the key is absent. */
INLINE int position_after(lua_State *L, Table *table, const TValue *key) {
  if (ttisnil(key)) return 0;
  int index = arrayindex(key);
  if (0 < index && index <= table->sizearray) return index;
  Node *node = ttisstring(key) ? hashstr(table, rawtsvalue(key)) : mainposition(table, key);
  for (; node; node = gnext(node), shared(L)->steps--) {
    /* The collector may have marked the key dead, if its value was cleared meanwhile. */
    _Bool is_key = iscollectable(key) ? iscollectable(gkey(node)) && gcvalue(gkey(node)) == gcvalue(key)
                                      : luaO_rawequalObj(key2tval(node), key);
    if (is_key) return table->sizearray + (node - table->node) + 1;
  }
  return -1;
}

/* Writes the first key at or after `position`, and its value, to `entry`. Returns the position after
 * them, or 0 at the end. */
int moonshard_next_entry(lua_State *L, Table *table, int position, TValue *entry) {
  for (; position < table->sizearray + sizenode(table); position++, shared(L)->steps--) {
    if (position < table->sizearray) {
      if (ttisnil(&table->array[position])) continue;
      setnvalue(entry, position + 1);
      setobj(L, entry + 1, &table->array[position]);
    } else {
      Node *node = gnode(table, position - table->sizearray);
      if (ttisnil(gval(node))) continue;
      shared(L)->is_unrepeatable = 1;
      setobj(L, entry, key2tval(node));
      setobj(L, entry + 1, gval(node));
    }
    return position + 1;
  }
  return 0;
}

/* Leaves a bad key to stock Lua, which raises the error. */
static int counted_next(lua_State *L, Table *table, StkId key) {
  int position = position_after(L, table, key);
  return position < 0 ? luaH_next(L, table, key) : moonshard_next_entry(L, table, position, key) > 0;
}

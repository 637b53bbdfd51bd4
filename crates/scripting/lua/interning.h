/* Interning that hashes every byte, grows its table without a long pause, and notes the strings that
 * a region makes. */

/* The hash decides the order of `pairs`, so strings short enough to be field names hash as on Redis. */
INLINE unsigned hash_string(const char *text, size_t length) {
  if (unlikely(length > 64)) return moonshard_hash_long(text, length);
  unsigned hash = length;
#pragma GCC unroll 4
  while (length) hash ^= hash * 32 + hash / 4 + (unsigned char)text[--length];
  return hash;
}

/* After the table has doubled, a bucket that is yet to be split also holds its upper twin's strings. */
INLINE GCObject **bucket_of(lua_State *L, unsigned hash) {
  stringtable *table = &G(L)->strt;
  unsigned lower = hash & (table->size / 2 - 1);
  return &table->hash[unlikely(lower < shared(L)->unsplit_buckets) ? lower : hash & (table->size - 1)];
}

/* Doubles the table, or splits a few more buckets. Strings only move upwards, as does a sweep. */
OUTLINE void grow_string_table(lua_State *L) {
  stringtable *table = &G(L)->strt;
  Shared *s = shared(L);
  if (!s->unsplit_buckets) {
    size_t bytes = table->size * sizeof(GCObject *);
    table->hash = luaM_realloc_(L, table->hash, bytes, 2 * bytes);
    memset(table->hash + table->size, 0, bytes);
    s->unsplit_buckets = table->size;
    table->size *= 2;
  }
  /* The smallest table has 32 buckets, so this many are always left. */
  for (int count = 32; count--;) {
    GCObject **link = &table->hash[--s->unsplit_buckets], **twin = link + table->size / 2;
    for (GCObject *string; (string = *link); s->steps -= 16) {
      if (string->ts.tsv.hash & table->size / 2) {
        *link = string->gch.next;
        string->gch.next = *twin;
        *twin = string;
      } else {
        link = &string->gch.next;
      }
    }
  }
}

INLINE TString *add_string(lua_State *L, GCObject **bucket, const char *text, size_t length, unsigned hash) {
  Shared *s = shared(L);
  stringtable *table = &G(L)->strt;
  TString *string = luaM_malloc(L, sizeof(TString) + length + 1);
  *string = (TString){.tsv = {.next = *bucket, .tt = LUA_TSTRING, .hash = hash, .len = length}};
  string->tsv.marked = luaC_white(G(L));
  char *bytes = (char *)(string + 1);
  memcpy(bytes, text, length);
  bytes[length] = 0;
  *bucket = obj2gco(string);
  if (s->old_objects) {
    if (unlikely(s->new_count == s->new_capacity))
      s->new_strings = luaM_growaux_(L, s->new_strings, &s->new_capacity, sizeof(TString *), MAX_INT, "");
    s->new_strings[s->new_count++] = string;
  }
  _Bool is_crowded = ++table->nuse > table->size && table->size <= MAX_INT / 2;
  if (unlikely(is_crowded || s->unsplit_buckets)) grow_string_table(L);
  return string;
}

TString *luaS_newlstr(lua_State *L, const char *text, size_t length) {
  if (unlikely(length > LARGE_BYTES)) give_way(L);
  unsigned hash = hash_string(text, length);
  GCObject **bucket = bucket_of(L, hash);
  shared(L)->steps -= 4 + length / BYTES_PER_STEP;
  for (GCObject *known = *bucket; known; known = known->gch.next) {
    TString *string = &known->ts;
    if (string->tsv.hash == hash && string->tsv.len == length && !memcmp(getstr(string), text, length)) {
      if (isdead(G(L), known)) changewhite(known);
      return string;
    }
    shared(L)->steps -= 8;
  }
  return add_string(L, bucket, text, length, hash);
}

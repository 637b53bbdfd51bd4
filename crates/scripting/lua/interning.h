/* Interning that hashes every byte, and notes the strings that a region makes. */

/* The hash decides the order of `pairs`, so strings short enough to be field names hash as on Redis. */
INLINE unsigned hash_string(const char *text, size_t length) {
  if (unlikely(length > 64)) return moonshard_hash_long(text, length);
  unsigned hash = length;
  while (length) hash ^= hash * 32 + hash / 4 + (unsigned char)text[--length];
  return hash;
}

INLINE TString *add_string(lua_State *L, const char *text, size_t length, unsigned hash) {
  Shared *s = shared(L);
  TString *string = newlstr(L, text, length, hash);
  if (!s->old_objects) return string;
  if (unlikely(s->new_count == s->new_capacity))
    s->new_strings = luaM_growaux_(L, s->new_strings, &s->new_capacity, sizeof(TString *), MAX_INT, "");
  return s->new_strings[s->new_count++] = string;
}

TString *luaS_newlstr(lua_State *L, const char *text, size_t length) {
  global_State *g = G(L);
  unsigned hash = hash_string(text, length);
  shared(L)->steps -= 4 + length / BYTES_PER_STEP;
  for (GCObject *known = g->strt.hash[lmod(hash, g->strt.size)]; known; known = known->gch.next) {
    if (known->ts.tsv.hash == hash && known->ts.tsv.len == length && !memcmp(getstr(&known->ts), text, length)) {
      if (isdead(g, known)) changewhite(known);
      return &known->ts;
    }
    shared(L)->steps--;
  }
  return add_string(L, text, length, hash);
}

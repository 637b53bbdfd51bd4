/* Two ways to free garbage: Lua's collector, with its work counted, and regions.
 *
 * Most runs cannot store anything where it would outlive them. Such a run opens a region, and all
 * that it made is freed when it ends, with no marking. Lua links new objects at the head of its
 * lists, so they are easy to find, unless the collector has run. That cancels the region. */

void luaC_step(lua_State *L) {
  /* A script could otherwise ask for a whole cycle in one step. */
  int asked = G(L)->gcstepmul;
  G(L)->gcstepmul = 0 < asked && asked < 1000 ? asked : 1000;
  shared(L)->old_objects = NULL;
  stock_step(L);
  G(L)->gcstepmul = asked;
  spend(L, 512);
}

/* Does a bounded piece of a cycle, and returns whether the cycle is over. */
_Bool moonshard_collect_some(lua_State *L) {
  shared(L)->old_objects = NULL;
  l_mem work = 0;
  do work += singlestep(L);
  while (G(L)->gcstate != GCSpause && work < 32 * 1024);
  return G(L)->gcstate == GCSpause;
}

/* The collector must be between cycles. */
void moonshard_open_region(lua_State *L) {
  Shared *s = shared(L);
  s->old_objects = G(L)->rootgc;
  s->old_userdata = G(L)->mainthread->next;
  s->new_count = 0;
}

INLINE void free_until(lua_State *L, GCObject **list, GCObject *end) {
  /* Freeing a coroutine closes its upvalues, which adds them to the list. */
  for (GCObject *object; (object = *list) != end;) {
    *list = object->gch.next;
    freeobj(L, object);
  }
}

FLAT void moonshard_free_region(lua_State *L) {
  global_State *g = G(L);
  Shared *s = shared(L);
  free_until(L, &g->rootgc, s->old_objects);
  free_until(L, &g->mainthread->next, s->old_userdata);
  s->old_objects = NULL;
  g->strt.nuse -= s->new_count;
  for (int left = s->new_count; left--;) {
    TString *string = s->new_strings[left];
    GCObject **link = bucket_of(L, string->tsv.hash);
    while (*link != obj2gco(string)) link = &(*link)->gch.next;
    *link = string->tsv.next;
    luaM_freemem(L, string, sizestring(&string->tsv));
  }
}

/* Frees the list in which a region notes its strings. */
void moonshard_forget_strings(lua_State *L) {
  Shared *s = shared(L);
  luaM_freearray(L, s->new_strings, s->new_capacity, TString *);
  s->new_strings = NULL;
  s->new_capacity = 0;
}

/* The main thread must be idle. */
void moonshard_shrink_stacks(lua_State *L) {
  luaD_reallocstack(L, 4 * BASIC_STACK_SIZE);
  luaD_reallocCI(L, 2 * BASIC_CI_SIZE);
}

/* Gives back the room that a large run has left. The collector must be between cycles. */
void moonshard_shrink(lua_State *L) {
  global_State *g = G(L);
  Shared *s = shared(L);
  moonshard_shrink_stacks(L);
  luaZ_freebuffer(L, &g->buff);
  moonshard_forget_strings(L);
  int buckets = g->strt.size;
  while (buckets > 1024 && g->strt.nuse < buckets / 4) buckets /= 2;
  if (buckets == g->strt.size) return;
  luaS_resize(L, buckets);
  s->unsplit_buckets = 0;
}

/* Lua's collector, with its work counted, and the freeing of a region's objects one by one. */

void luaC_step(lua_State *L) {
  /* A script could otherwise ask for a whole cycle in one step. */
  int asked = G(L)->gcstepmul;
  G(L)->gcstepmul = 0 < asked && asked < 1000 ? asked : 1000;
  shared(L)->has_collected = 1;
  stock_step(L);
  G(L)->gcstepmul = asked;
  spend(L, 512);
}

/* Does a bounded piece of a cycle, and returns whether the cycle is over. */
_Bool moonshard_collect_some(lua_State *L) {
  shared(L)->has_collected = 1;
  l_mem work = 0;
  do work += singlestep(L);
  while (G(L)->gcstate != GCSpause && work < 32 * 1024);
  return G(L)->gcstate == GCSpause;
}

/* Frees the objects of a list that are newer than `end`. */
void moonshard_free_until(lua_State *L, GCObject **list, GCObject *end) {
  /* Freeing a coroutine closes its upvalues, which adds them to the list. */
  for (GCObject *object; (object = *list) != end;) {
    *list = object->gch.next;
    freeobj(L, object);
  }
}

/* The main thread must be idle. */
void moonshard_shrink_stacks(lua_State *L) {
  luaD_reallocstack(L, 4 * BASIC_STACK_SIZE);
  luaD_reallocCI(L, 2 * BASIC_CI_SIZE);
}

/* Gives back the room that a large run has left. The main thread must be idle. */
void moonshard_shrink(lua_State *L) {
  moonshard_shrink_stacks(L);
  luaZ_freebuffer(L, &G(L)->buff);
}

/* Step counting and fast paths for the interpreter loop. This comes right before lvm.c.
 *
 * No instruction runs twice without a backward jump or a call between, so those pay for all: a jump
 * for the instructions it spans, and a call and a return for those of the function. An operation
 * whose cost grows with a string pays for its length. */

static void stock_arith(lua_State *L, StkId result, const TValue *a, const TValue *b, TMS operation);
static int stock_lessequal(lua_State *L, const TValue *a, const TValue *b);
int stock_lessthan(lua_State *L, const TValue *a, const TValue *b);
void stock_gettable(lua_State *L, const TValue *table, TValue *key, StkId result);
void stock_settable(lua_State *L, const TValue *table, TValue *key, StkId value);
static int ipairsaux(lua_State *L);
static int luaB_next(lua_State *L);

INLINE int jump_offset(lua_State *L, Instruction jump) {
  int offset = GETARG_sBx(jump);
  if (offset < 0) spend(L, -offset);
  return offset;
}

INLINE void spend_on_text(lua_State *L, const TValue *value) {
  if (ttisstring(value)) spend(L, tsvalue(value)->len);
}

OUTLINE void counted_arith(lua_State *L, StkId result, const TValue *a, const TValue *b, TMS operation) {
  spend_on_text(L, a);
  spend_on_text(L, b);
  stock_arith(L, result, a, b, operation);
}

INLINE int fast_lessthan(lua_State *L, const TValue *a, const TValue *b) {
  if (likely(ttisnumber(a) && ttisnumber(b))) return nvalue(a) < nvalue(b);
  spend_on_text(L, a);
  return stock_lessthan(L, a, b);
}

INLINE int fast_lessequal(lua_State *L, const TValue *a, const TValue *b) {
  if (likely(ttisnumber(a) && ttisnumber(b))) return nvalue(a) <= nvalue(b);
  spend_on_text(L, a);
  return stock_lessequal(L, a, b);
}

INLINE int fast_equal(lua_State *L, const TValue *a, const TValue *b) {
  if (ttype(a) != ttype(b)) return 0;
  if (ttisnumber(a)) return nvalue(a) == nvalue(b);
  if (ttisnil(a)) return 1;
  if (ttisstring(a)) return gcvalue(a) == gcvalue(b);
  return luaV_equalval(L, a, b);
}

/* A concatenation takes its length twice: in the buffer, and as a string. */
INLINE char *concat_space(lua_State *L, Mbuffer *buffer, size_t bytes) {
  if (unlikely(bytes > 16 * 1024))
    poll_host(L, bytes + (bytes > buffer->buffsize ? bytes - buffer->buffsize : 0));
  return luaZ_openspace(L, buffer, bytes);
}

INLINE void fast_gettable(lua_State *L, const TValue *table, TValue *key, StkId result) {
  if (likely(ttistable(table))) {
    const TValue *value = find(L, hvalue(table), key);
    if (likely(!ttisnil(value) || !hvalue(table)->metatable)) {
      setobj2s(L, result, value);
      return;
    }
  }
  stock_gettable(L, table, key, result);
}

INLINE void fast_settable(lua_State *L, const TValue *table, TValue *key, StkId value) {
  _Bool plain_key = ttisstring(key) || (ttisnumber(key) && !isnan(nvalue(key)));
  if (likely(plain_key && ttistable(table) && !hvalue(table)->metatable))
    store(L, writable(L, hvalue(table)), key, value);
  else stock_settable(L, table, key, value);
}

/* Opens a frame that has `slots` registers, if the stacks need not grow for it. */
INLINE _Bool enter(lua_State *L, StkId function, int slots, int wanted) {
  CallInfo *caller = L->ci;
  if (unlikely(caller == L->end_ci || L->stack_last - L->top <= slots)) return 0;
  caller->savedpc = L->savedpc;
  caller[1].func = function;
  caller[1].base = L->base = function + 1;
  caller[1].nresults = wanted;
  L->ci = caller + 1;
  return 1;
}

INLINE int leave(lua_State *L, StkId results) {
  CallInfo *callee = L->ci;
  if (unlikely(callee->nresults != 1 || results >= L->top)) return luaD_poscall(L, results);
  setobjs2s(L, callee->func, results);
  L->top = callee->func + 1;
  L->ci = callee - 1;
  L->base = callee[-1].base;
  L->savedpc = callee[-1].savedpc;
  return 1;
}

INLINE int fast_precall(lua_State *L, StkId function, int wanted) {
  if (unlikely(!ttisfunction(function))) function = tryfuncTM(L, function);
  if (clvalue(function)->c.isC) {
    spend(L, 8 + (L->top - function));
    if (likely(enter(L, function, LUA_MINSTACK, wanted))) {
      L->ci->top = L->top + LUA_MINSTACK;
      int count = clvalue(function)->c.f(L);
      if (unlikely(count < 0)) return PCRYIELD;
      leave(L, L->top - count);
      return PCRC;
    }
  } else {
    Proto *proto = clvalue(function)->l.p;
    spend(L, proto->sizecode + (L->top - function));
    if (likely(!proto->is_vararg && enter(L, function, proto->maxstacksize, wanted))) {
      StkId unset = L->base + proto->numparams, end = L->base + proto->maxstacksize;
      for (unset = unset < L->top ? unset : L->top; unset < end; unset++) setnilvalue(unset);
      L->top = L->ci->top = end;
      L->ci->tailcalls = 0;
      L->savedpc = proto->code;
      return PCRLUA;
    }
  }
  return luaD_precall(L, function, wanted);
}

INLINE int fast_return(lua_State *L, StkId results, Proto *proto) {
  spend(L, proto->sizecode);
  return leave(L, results);
}

/* A call from outside the interpreter loop. */
void moonshard_call(lua_State *L, StkId function, int wanted) {
  spend(L, isLfunction(function) ? clvalue(function)->l.p->sizecode : 8);
  luaD_call(L, function, wanted);
}

/* Takes a step of `ipairs` or `pairs` with no frame, unless that is unusual in some way. */
INLINE _Bool iterate(lua_State *L, StkId function) {
  if (!ttisfunction(function) || !ttistable(function + 1)) return 0;
  Table *table = hvalue(function + 1);
  if (clvalue(function)->c.f == ipairsaux && ttisnumber(function + 2)) {
    lua_Integer done = nvalue(function + 2);
    if (unlikely((size_t)done >= (size_t)table->sizearray || ttisnil(&table->array[done]))) return 0;
    setnvalue(function, done + 1);
    setobj2s(L, function + 1, &table->array[done]);
    return 1;
  }
  int position = clvalue(function)->c.f == luaB_next ? position_after(L, table, function + 2) : -1;
  if (position >= 0 && !moonshard_next_entry(L, table, position, function)) setnilvalue(function);
  return position >= 0;
}

/* Calls the iterator of a `for`, or a metamethod, which is on top of the stack with its arguments. */
INLINE void fast_call(lua_State *L, StkId function, int wanted) {
  if (wanted > 2 || L->top != function + 3 || !iterate(L, function))
    return moonshard_call(L, function, wanted);
  L->top = function + wanted;
}

/* For lapi.c, since the definitions in lvm.c get other names. */
void luaV_gettable(lua_State *L, const TValue *t, TValue *key, StkId to) { stock_gettable(L, t, key, to); }
void luaV_settable(lua_State *L, const TValue *t, TValue *key, StkId val) { stock_settable(L, t, key, val); }
int luaV_lessthan(lua_State *L, const TValue *a, const TValue *b) { return fast_lessthan(L, a, b); }

#undef GETARG_sBx
#define GETARG_sBx(jump) jump_offset(L, jump)
/* The last case takes the unused opcodes too, so the dispatch needs no range check. */
#define OP_VARARG OP_VARARG ... (1 << SIZE_OP) - 1
#undef equalobj
#define equalobj fast_equal
#undef tonumber
#define tonumber(value, to) \
  (ttisnumber(value) || (spend_on_text(L, value), (value = luaV_tonumber(value, to))))
#define strcoll strcmp
#define luaZ_openspace concat_space
#define luaD_precall fast_precall
#define luaD_poscall(L, results) fast_return(L, results, cl->p)
#define luaD_call fast_call

/* lvm.c both defines and calls these. The first token of the arguments tells which: the definition
 * becomes stock_x, and each call goes to our function. */
#define luaV_gettable(first, ...) gettable_##first, __VA_ARGS__)
#define gettable_lua_State stock_gettable(lua_State
#define gettable_L fast_gettable(L
#define luaV_settable(first, ...) settable_##first, __VA_ARGS__)
#define settable_lua_State stock_settable(lua_State
#define settable_L fast_settable(L
#define luaV_lessthan(first, ...) lessthan_##first, __VA_ARGS__)
#define lessthan_lua_State stock_lessthan(lua_State
#define lessthan_L fast_lessthan(L
#define lessequal(first, ...) lessequal_##first, __VA_ARGS__)
#define lessequal_lua_State stock_lessequal(lua_State
#define lessequal_L fast_lessequal(L
#define Arith(first, ...) arith_##first, __VA_ARGS__)
#define arith_lua_State stock_arith(lua_State
#define arith_L counted_arith(L

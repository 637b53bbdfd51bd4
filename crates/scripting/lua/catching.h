/* Guards for the stock library functions that catch errors or change a metatable. Spending a step
 * polls if the run has ended, so xpcall and coroutines pass a stop on. */

static int guarded_pcall(lua_State *L, int arguments, int wanted, int handler) {
  int status = lua_pcall(L, arguments, wanted, handler);
  spend(L, status ? 256 : 1);
  return status;
}

static int guarded_resume(lua_State *L, lua_State *coroutine, int arguments) {
  StkId body = coroutine->top - arguments - 1;
  if (coroutine->status != LUA_YIELD && isLfunction(body)) spend(L, clvalue(body)->l.p->sizecode);
  int status = lua_resume(coroutine, arguments);
  spend(L, 32);
  return status;
}

static int guarded_setmetatable(lua_State *L, int index) {
  if (lua_istable(L, index)) writable(L, hvalue(index2adr(L, index)));
  /* What a weak table holds depends on when the collector runs. */
  if (ttistable(L->top - 1) && !ttisnil(luaH_getstr(hvalue(L->top - 1), G(L)->tmname[TM_MODE])))
    shared(L)->is_unrepeatable = 1;
  return lua_setmetatable(L, index);
}

#define lua_pcall guarded_pcall
#define lua_resume(coroutine, arguments) guarded_resume(L, coroutine, arguments)
#define lua_setmetatable guarded_setmetatable

/* A compiled function runs as operations, one for each of its instructions. Rust makes them once
 * the parser is done, and they are freed with the function. */

static Proto *new_function(lua_State *L) {
  Proto *function = luaF_newproto(L);
  function->operations = NULL;
  return function;
}

static void free_function(lua_State *L, Proto *function) {
  if (function->operations) luaM_freearray(L, function->operations, function->sizecode, Operation);
  luaF_freeproto(L, function);
}

#define luaF_newproto new_function
#define luaF_freeproto free_function

/* A saved position is that of the next operation. Lines and names still come from the instructions. */
#undef pcRel
#define pcRel(next, function) ((int)((const Operation *)(next) - (function)->operations) - 1)

/* The ways into stock Lua's metamethods and errors, for operands that the interpreter has no quick
 * path for. An operation whose cost grows with a string pays for its length. */

static void spend_on_text(lua_State *L, const TValue *value) {
  if (ttisstring(value)) spend(L, tsvalue(value)->len);
}

/* `operation` counts from addition to negation, in the order of the metamethods. */
void moonshard_calculate(lua_State *L, StkId result, const TValue *a, const TValue *b, int operation) {
  spend_on_text(L, a);
  spend_on_text(L, b);
  Arith(L, result, a, b, TM_ADD + operation);
}

_Bool moonshard_precedes(lua_State *L, const TValue *a, const TValue *b, _Bool or_equals) {
  spend_on_text(L, a);
  return or_equals ? lessequal(L, a, b) : luaV_lessthan(L, a, b);
}

/* `#` of what is neither a table nor a string. */
void moonshard_measure(lua_State *L, StkId result, const TValue *value) {
  if (!call_binTM(L, value, luaO_nilobject, result, TM_LEN)) luaG_typeerror(L, value, "get length of");
}

/* Turns the three values that control a numeric `for` into numbers. */
void moonshard_read_range(lua_State *L, StkId range) {
  static const char *const parts[] = {"initial value", "limit", "step"};
  for (int part = 0; part < 3; part++) {
    spend_on_text(L, range + part);
    if (!luaV_tonumber(range + part, range + part)) luaG_runerror(L, "'for' %s must be a number", parts[part]);
  }
}

/* Puts a value's `__call` in front of it and its arguments, and returns where that is. */
StkId moonshard_make_callable(lua_State *L, StkId value) { return tryfuncTM(L, value); }

/* A call from outside the interpreter loop. */
void moonshard_call(lua_State *L, StkId function, int wanted) {
  spend(L, isLfunction(function) ? clvalue(function)->l.p->sizecode : 8);
  luaD_call(L, function, wanted);
}

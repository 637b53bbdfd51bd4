/* Short cuts around strtod and sprintf, with the same results. */

static double read_number(const char *text, char **end) {
  double number;
  size_t length = strlen(text);
  if (!moonshard_read_decimal(text, length, &number)) return strtod(text, end);
  *end = (char *)text + length;
  return number;
}

static const TValue *counted_tonumber(lua_State *L, const TValue *value, TValue *to) {
  if (ttisstring(value)) shared(L)->steps -= tsvalue(value)->len;
  return luaV_tonumber(value, to);
}

#undef lua_str2number
#define lua_str2number read_number
#undef lua_number2str
#define lua_number2str moonshard_format_number

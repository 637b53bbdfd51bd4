/* Short cuts around strtod, sprintf and floor, with the same results. */

/* Digits that fit a double exactly, divided by a power of ten that does, round correctly. */
static double read_number(const char *text, char **end) {
  static const double tens[] = {1e0, 1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
  const char *first = text + (*text == '-'), *at = first, *point = NULL;
  uint64_t digits = 0;
  for (; at - first < 18; at++) {
    if (likely((unsigned)(*at - '0') < 10)) digits = digits * 10 + (*at - '0');
    else if (*at == '.' && !point && at != first) point = at;
    else break;
  }
  if (*at || at == first || (point && digits >> 53)) return strtod(text, end);
  *end = (char *)at;
  double magnitude = point ? (int64_t)digits / tens[at - point - 1] : (int64_t)digits;
  return first == text ? magnitude : -magnitude;
}

static const TValue *counted_tonumber(lua_State *L, const TValue *value, TValue *to) {
  if (ttisstring(value)) shared(L)->steps -= tsvalue(value)->len;
  return luaV_tonumber(value, to);
}

INLINE double round_down(double number) {
  return likely(number > 0 && number < 0x1p62) ? (double)(int64_t)number : floor(number);
}

#undef lua_str2number
#define lua_str2number read_number
#undef lua_number2str
#define lua_number2str moonshard_format_number
#undef luai_nummod
#define luai_nummod(a, b) ((a) - round_down((a) / (b)) * (b))

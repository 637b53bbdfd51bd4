/* What the C and Rust sides of a state share. src/lua/sys.rs mirrors this file. */

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))

enum {
  SMALL_BYTES = 1024,
  /* Filling more than this takes long enough to ask the host first. */
  LARGE_BYTES = 1 << 20,
  OVERDUE_STEPS = -(64 << 10),
  /* In a table's `marked`. Lua overwrites `flags`. */
  READ_ONLY = 1 << 7,
};

typedef struct Shared {
  /* Work left until the next poll. Below ENDED_STEPS once the run has ended. */
  ptrdiff_t steps;
  size_t quota_bytes;
  /* The collector has run, or has been tuned, since the region was opened. */
  _Bool has_collected;
  unsigned moved_keys;
  /* Takes what a stopped rehash drops. */
  TValue dropped;
  /* The run has seen something that another process may see otherwise. */
  _Bool is_unrepeatable;
  /* Another process may be asked to repeat the run. */
  _Bool may_be_repeated;
} Shared;

#define ENDED_STEPS (PTRDIFF_MIN / 4)

#define shared(L) ((Shared *)G(L)->ud)

/* These return whether the run may go on. The second only asks the host, so it is safe anywhere. */
_Bool moonshard_poll(lua_State *L, size_t wanted_bytes);
_Bool moonshard_give_way(lua_State *L);
void moonshard_refuse(lua_State *L);

_Bool moonshard_read_decimal(const char *text, size_t length, double *number);
void moonshard_format_number(char *text, double number);
void *moonshard_resize_young(lua_State *L, void *block, size_t old_bytes, size_t bytes);
void moonshard_hash_key(TString *key);
/* NULL if the key is absent. */
TValue *moonshard_find(lua_State *L, Table *table, const TValue *key);
/* Writes the next key and its value to `entry`. 1 if there is one, 0 at the end, -1 for a bad key. */
int moonshard_replace_with_next(lua_State *L, Table *table, StkId entry);

void moonshard_call(lua_State *L, StkId function, int wanted);

/* Unwinds without calling an error handler. Whoever catches it finds the run ended, and passes it on. */
#define halt(L) luaD_throw(L, LUA_ERRMEM)

/* May collect garbage, suspend the run or end it. */
__attribute__((cold, noinline)) void moonshard_poll_or_halt(lua_State *L, size_t wanted_bytes) {
  if (!moonshard_poll(L, wanted_bytes)) halt(L);
}

/* Whether Lua code is running, so that no frame between here and the next protected call owns anything. */
#define may_halt(L) (isLua(L->ci) && L->errorJmp)

void moonshard_give_way_or_halt(lua_State *L) {
  if (!moonshard_give_way(L) && may_halt(L)) halt(L);
}

/* Counts work where garbage cannot be collected. Code with no jump or call meets no poll, so once one
 * is long overdue this asks the host, and leaves the poll due. */
INLINE void owe(lua_State *L, ptrdiff_t steps) {
  if (likely((shared(L)->steps -= steps) > OVERDUE_STEPS)) return;
  if (shared(L)->steps > ENDED_STEPS) shared(L)->steps = -1;
  moonshard_give_way_or_halt(L);
}

INLINE void spend(lua_State *L, ptrdiff_t steps) {
  if (unlikely((shared(L)->steps -= steps) < 0)) moonshard_poll_or_halt(L, 0);
}

_Static_assert(sizeof(TValue) == 16 && sizeof(TString) == 32 && sizeof(Udata) == 40 && sizeof(Node) == 40 &&
                   sizeof(Table) == 64 && sizeof(Proto) == 128 && sizeof(CallInfo) == 40 &&
                   offsetof(CClosure, upvalue) == 40 && offsetof(lua_State, errfunc) == 176 &&
                   offsetof(global_State, mainthread) == 176,
               "src/lua/sys.rs assumes these layouts");

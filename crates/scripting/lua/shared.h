/* What the C and Rust sides of a state share. src/lua/sys.rs mirrors this file. */

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define INLINE static inline __attribute__((always_inline))
#define FLAT __attribute__((flatten))
#define OUTLINE static __attribute__((noinline))

enum {
  GRAIN_BYTES = 16,
  SMALL_BYTES = 1024,
  /* Filling more than this takes long enough to ask the host first. */
  LARGE_BYTES = 1 << 20,
  /* A step is about one instruction of the interpreter, or this many bytes copied. */
  BYTES_PER_STEP = 8,
  /* In a table's `marked`. Lua overwrites `flags`. */
  READ_ONLY = 1 << 7,
};

typedef struct Shared {
  /* Work left until the next poll. Below ENDED_STEPS once the run has ended. */
  ptrdiff_t steps;
  size_t quota_bytes;
  /* The newest object and userdata that are older than the region. NULL without a region. */
  GCObject *old_objects, *old_userdata;
  /* The strings made in the region, oldest first. */
  TString **new_strings;
  int new_count, new_capacity;
  unsigned unsplit_buckets, moved_keys;
  /* Takes what a stopped rehash drops. */
  TValue dropped;
  /* The run has seen something that another process may see otherwise. */
  _Bool is_unrepeatable;
  /* How many more grains the free lists may hold, and the lists, by size in grains. */
  size_t spare_room;
  void *spare[SMALL_BYTES / GRAIN_BYTES + 1];
} Shared;

#define ENDED_STEPS (PTRDIFF_MIN / 4)

#define shared(L) ((Shared *)G(L)->ud)

/* These return whether the run may go on. The second only asks the host, so it is safe anywhere. */
_Bool moonshard_poll(lua_State *L, size_t wanted_bytes);
_Bool moonshard_give_way(lua_State *L);
void moonshard_refuse(lua_State *L);

_Bool moonshard_read_decimal(const char *text, size_t length, double *number);
void moonshard_format_number(char *text, double number);
uint32_t moonshard_hash_long(const char *text, size_t length);

void moonshard_call(lua_State *L, StkId function, int wanted);

/* Unwinds without calling an error handler. Whoever catches it finds the run ended, and passes it on. */
#define halt(L) luaD_throw(L, LUA_ERRMEM)

/* May collect garbage, suspend the run or end it. */
OUTLINE __attribute__((cold)) void poll_host(lua_State *L, size_t wanted_bytes) {
  if (!moonshard_poll(L, wanted_bytes)) halt(L);
}

/* Whether Lua code is running, and no Rust frame lies between here and the next protected call. */
#define may_halt(L) (isLua(L->ci) && L->errorJmp)

static void give_way(lua_State *L) {
  if (!moonshard_give_way(L) && may_halt(L)) halt(L);
}

INLINE void spend(lua_State *L, ptrdiff_t steps) {
  if (unlikely((shared(L)->steps -= steps) < 0)) poll_host(L, 0);
}

_Static_assert(sizeof(TValue) == 16 && sizeof(TString) == 24 && sizeof(Udata) == 40 && sizeof(Node) == 40 &&
                   sizeof(Table) == 64 && sizeof(Proto) == 120 && sizeof(CallInfo) == 40 &&
                   offsetof(CClosure, upvalue) == 40 && offsetof(lua_State, errfunc) == 176 &&
                   offsetof(global_State, l_registry) == 160,
               "src/lua/sys.rs assumes these layouts");

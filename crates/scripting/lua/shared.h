/* What the C and Rust sides of a state share. src/lua/sys.rs mirrors this file. */

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define INLINE static inline __attribute__((always_inline))
#define FLAT __attribute__((flatten))
#define OUTLINE static __attribute__((noinline))

enum {
  GRAIN_BYTES = 16,
  SMALL_BYTES = 1024,
  /* A step is about one instruction of the interpreter, or this many bytes copied. */
  BYTES_PER_STEP = 8,
  /* In a table's `marked`. Lua overwrites `flags`. */
  READ_ONLY = 1 << 7,
};

typedef struct Shared {
  /* Work left until the next poll. Always negative once the run has ended. */
  ptrdiff_t steps;
  size_t quota_bytes;
  /* The newest object and userdata that are older than the region. NULL without a region. */
  GCObject *old_objects, *old_userdata;
  /* The strings made in the region, oldest first. */
  TString **new_strings;
  int new_count, new_capacity;
  /* How many more grains the free lists may hold, and the lists, by size in grains. */
  size_t spare_room;
  void *spare[SMALL_BYTES / GRAIN_BYTES + 1];
} Shared;

#define shared(L) ((Shared *)G(L)->ud)

/* Returns whether the run may go on. */
_Bool moonshard_poll(lua_State *L, size_t wanted_bytes);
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

INLINE void spend(lua_State *L, ptrdiff_t steps) {
  if (unlikely((shared(L)->steps -= steps) < 0)) poll_host(L, 0);
}

_Static_assert(sizeof(TValue) == 16 && sizeof(TString) == 24 && sizeof(Udata) == 40 && sizeof(Node) == 40 &&
                   sizeof(Table) == 64 && sizeof(Proto) == 120 && sizeof(CallInfo) == 40 &&
                   offsetof(CClosure, upvalue) == 40 && offsetof(lua_State, errfunc) == 176 &&
                   offsetof(global_State, l_registry) == 160,
               "src/lua/sys.rs assumes these layouts");

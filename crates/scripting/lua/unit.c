/* Lua 5.1.5 as one translation unit. Its files are included as they are, and the macros around
 * each one redirect the calls that moonshard guards or replaces. The io, os, debug and package
 * libraries are left out. */

#define LUA_CORE
#define LUA_USE_POSIX

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lua.h"

/* A string and a compiled function each get one more field. */
#define hash hash, bucket_hash
#define lineinfo lineinfo; Operation *operations
typedef struct { char bytes[16]; } Operation;
#include "lobject.h"
#undef hash
#undef lineinfo

#include "lauxlib.h"
#include "ldebug.h"
#include "lfunc.h"
#include "lopcodes.h"
#include "lstring.h"
#include "ltable.h"
#include "lundump.h"
#include "lvm.h"

#include "shared.h"

/* Work is counted on jumps and calls, so the tests for hooks compile to nothing. */
#undef LUA_MASKCALL
#undef LUA_MASKRET
#undef LUA_MASKLINE
#undef LUA_MASKCOUNT
enum { LUA_MASKCALL = 0, LUA_MASKRET = 0, LUA_MASKLINE = 0, LUA_MASKCOUNT = 0 };

#include "lmem.c"
#include "blocks.h"
#define luaM_realloc_ moonshard_resize_block

#include "numbers.h"
#include "lobject.c"

#define luaS_newlstr unused_newlstr
#include "lstring.c"
#undef luaS_newlstr

/* Tables, closures and upvalues may come from a region's arena. */
#undef luaM_realloc_
#define luaM_realloc_ moonshard_resize_young
#include "lfunc.c"
#include "rehashing.h"
#include "ltable.c"
#undef luaH_set
#undef newkey
#undef luaM_realloc_
#define luaM_realloc_ moonshard_resize_block

#include "operations.h"

/* setmetatable notes a weak table, but `__mode` can also be set afterwards. Such a table stays strong
 * for as long as the run counts as repeatable. */
INLINE const TValue *visible_method(global_State *g, Table *metatable, TMS event) {
  Shared *s = g->ud;
  return event == TM_MODE && s->may_be_repeated && !s->is_unrepeatable ? NULL : gfasttm(g, metatable, event);
}

/* The collector never moves a stack, so it may run at any poll. moonshard_shrink does that later. */
#define luaS_resize(L, size) ((void)0)
#define luaD_reallocstack(L, size) ((void)0)
#define luaD_reallocCI(L, size) ((void)0)
#define luaC_step stock_step
#pragma push_macro("gfasttm")
#undef gfasttm
#undef strchr
#define gfasttm visible_method
/* `__mode` is searched for each weak table, in a step that cannot give way, so only its start counts. */
#define strchr(mode, letter) memchr(mode, letter, strnlen(mode, 256))
#include "lgc.c"
#undef strchr
#pragma pop_macro("gfasttm")
#undef luaS_resize
#undef luaD_reallocstack
#undef luaD_reallocCI
#undef luaC_step

#include "ltm.c"
#include "lzio.c"

#include "lcode.c"
#define luaD_call moonshard_call
#include "ldebug.c"
#undef luaD_call
#include "ldump.c"
#include "llex.c"
#include "lopcodes.c"
#include "lparser.c"
#include "lstate.c"
#include "lundump.c"

/* Every chunk is read as text, so bytecode is a syntax error. */
#define luaU_undump luaY_parser
#include "ldo.c"

#include "collection.h"
#include "tables.h"

#define luaH_next counted_next
#define luaH_get(table, key) find(L, table, key)
#define luaH_getn(table) moonshard_length(L, table)
#define luaH_set(L, table, key) slot_for(L, writable(L, table), key)
#define luaH_setnum(L, table, key) luaH_setnum(L, writable(L, table), key)
#undef tonumber
#define tonumber(value, to) (ttisnumber(value) || (value = counted_tonumber(L, value, to)))
#define luaD_call moonshard_call
#include "lapi.c"

/* The interpreter is in src/lua/interpreter. This file is here for its metamethods and errors. */
#define luaV_execute unused_execute
#define strcoll strcmp
#define luaZ_openspace concat_space
#include "lvm.c"
#undef luaD_call
#include "fallbacks.h"

#include "lauxlib.c"
#include "catching.h"
#include "lbaselib.c"
#include "lmathlib.c"
#include "lstrlib.c"
#include "ltablib.c"

const lua_CFunction moonshard_ipairs_step = ipairsaux, moonshard_next = luaB_next;

//! Compiles the unmodified sources of Lua 5.1.5 as one unit, with the adaptations in `lua/`.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=lua");
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    cc::Build::new()
        .file("lua/unit.c")
        .include(lua_sources(&out_dir.join("stock")))
        .opt_level(if env::var("OPT_LEVEL").is_ok_and(|level| level == "0") { 1 } else { 2 })
        .warnings(false)
        // Lua's overflow checks assume that signed arithmetic wraps.
        .flag("-fwrapv")
        // Fused multiply-add would make results depend on the processor.
        .flag("-ffp-contract=off")
        .flag("-fno-math-errno")
        // A wide load of what was just stored in two halves stalls.
        .flag("-fno-tree-vectorize")
        .flag("-fvisibility=hidden")
        .compile("moonshard_lua");
}

/// Finds the folder in which `lua-src` keeps Lua 5.1.5. That crate offers only to build it, so we
/// let it, and read the path from the compiler's list of dependencies.
#[allow(unsafe_code)]
fn lua_sources(scratch: &Path) -> PathBuf {
    let user_flags = env::var("CFLAGS").unwrap_or_default();
    // SAFETY: a build script has one thread.
    let set_flags = |flags: &str| unsafe { env::set_var("CFLAGS", flags) };
    set_flags(&format!("{user_flags} -MMD"));
    let stock = lua_src::Build::new().out_dir(scratch).opt_level("0").debug(false).build(lua_src::Lua51);
    set_flags(&user_flags);

    let mut outputs = fs::read_dir(stock.lib_dir()).expect("lua-src made this folder").flatten();
    let list = outputs.find(|file| file.file_name().to_string_lossy().ends_with("lapi.d"));
    let rule = fs::read_to_string(list.expect("the C compiler supports -MMD").path()).expect("a UTF-8 path");
    let rule = rule.replace("\\\n", "").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    let folder = rule.split_whitespace().find_map(|word| word.strip_suffix("lapi.c"));
    folder.expect("lapi.o depends on lapi.c").replace('\0', " ").into()
}

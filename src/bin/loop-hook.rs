//! With glibc, this binary skips Rust's runtime setup, which parses `/proc/self/maps` to report stack overflows and
//! takes a tenth of a hook call. SIGPIPE is therefore not ignored by default.
#![cfg_attr(all(target_os = "linux", target_env = "gnu"), no_main)]

use loop_tick::hook::standalone::loop_hook_main;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "with no_main, this is the only symbol named main")]
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    loop_hook_main().into()
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn main() -> std::process::ExitCode {
    loop_hook_main().into()
}

// Links the unwinder statically: loading libgcc_s would take another tenth.
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64", not(target_feature = "crt-static")))]
#[expect(unsafe_code, reason = "the block declares no items")]
#[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive")]
unsafe extern "C" {}

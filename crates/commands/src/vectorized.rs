//! Runs a loop over bytes with the processor's wide instructions, which the build may not assume.

#![allow(unsafe_code)]

/// Runs `work`. Only what is inlined into it gains, so mark the closure `#[inline(always)]`.
#[inline]
pub(crate) fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! run_if_detected {
            ($($feature:tt),*) => {
                if $(is_x86_feature_detected!($feature))&&* {
                    $(#[target_feature(enable = $feature)])*
                    fn run<T>(work: impl FnOnce() -> T) -> T {
                        work()
                    }
                    // SAFETY: the processor has every feature that `run` enables.
                    return unsafe { run(work) };
                }
            };
        }
        run_if_detected!("avx512vpopcntdq", "avx512vbmi", "avx512vl");
        run_if_detected!("avx2", "popcnt");
    }
    work()
}

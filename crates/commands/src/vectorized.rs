//! Runs a loop over bytes with the processor's wide instructions, which the build may not assume.

#![allow(unsafe_code)]

/// Runs `work`. Only what is inlined into it gains, so mark the closure `#[inline(always)]`.
#[inline]
pub(crate) fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has both features.
        return unsafe { with_avx2(work) };
    }
    work()
}

//! Vector instructions chosen at run time, so that one binary serves every processor.

/// Whether this processor has AVX2 and the bit instructions that came with it.
#[inline]
pub fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Runs `kernel` compiled for AVX2 where the processor has it, and as plain code elsewhere.
///
/// Only what is inlined gains, so mark the closure and what it calls `#[inline(always)]`. Both versions give the same
/// bits, since Rust neither fuses nor reorders float arithmetic.
#[inline(always)]
pub fn vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn with_avx2<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: the processor has just been found to have these features.
        return unsafe { with_avx2(kernel) };
    }
    kernel()
}

/// As [`vectorised`], but compiled for AVX-512 too. It is for long runs of plain arithmetic; a kernel that waits on scattered
/// loads gains nothing.
#[inline(always)]
pub fn widely_vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    // The processors that have VBMI2 (Ice Lake, Zen 4 and later) are those that wide vectors do not slow down.
    #[cfg(all(target_arch = "x86_64", compiles_avx512))]
    if is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
        && has_avx2()
    {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi1,bmi2,popcnt")]
        fn with_avx512<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: the processor has just been found to have these features.
        return unsafe { with_avx512(kernel) };
    }
    vectorised(kernel)
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it neither reads nor faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::sigmoid;
    use crate::random::Stream;

    #[test]
    fn every_width_gives_the_bits_of_plain_code() {
        #[inline(always)]
        fn kernel(mut values: Vec<f64>) -> Vec<f64> {
            values.iter_mut().for_each(|value| *value = sigmoid(*value) * *value + 0.1);
            values
        }
        let values: Vec<f64> = (0..999).map(|index| 9.0 * Stream::new(0, 0, "test").bell(index)).collect();
        let [one, other] = [values.clone(), values.clone()];
        let found = [
            vectorised(
                #[inline(always)]
                || kernel(one),
            ),
            widely_vectorised(
                #[inline(always)]
                || kernel(other),
            ),
        ];
        assert_eq!(found, [kernel(values.clone()), kernel(values)]);
    }
}

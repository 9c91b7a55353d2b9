//! Random numbers as hashes, so that a choice depends on what it is about and not on who makes it, or when.

/// The SplitMix64 finaliser: a bijection in which every input bit reaches every output bit.
#[inline(always)]
pub fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// A hash of a text, which is the same on every platform.
pub fn hash_text(text: &str) -> u64 {
    text.bytes().fold(0, |hash, byte| mix(hash ^ u64::from(byte)))
}

/// One random number for each index (a row, a node, a feature), drawn in any order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stream(u64);

impl Stream {
    /// The stream for one `purpose` in one `round`.
    pub fn new(seed: u64, round: u64, purpose: &str) -> Self {
        purpose.bytes().fold(Self(seed).branch(round), |stream, byte| stream.branch(byte.into()))
    }

    /// An independent stream for a part of this one's purpose.
    #[inline]
    pub fn branch(self, index: u64) -> Self {
        Self(mix(self.bits(index)))
    }

    /// The state, for a kernel that computes [`Stream::bits`] itself.
    pub fn key(self) -> u64 {
        self.0
    }

    /// 64 random bits.
    #[inline(always)]
    pub fn bits(self, index: u64) -> u64 {
        mix(self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
    }

    /// Uniform in `[0, 1)`.
    #[inline]
    pub fn uniform(self, index: u64) -> f64 {
        (self.bits(index) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..bound`.
    #[inline]
    pub fn below(self, index: u64, bound: u64) -> u64 {
        ((u128::from(self.bits(index)) * u128::from(bound)) >> 64) as u64
    }

    /// Close to standard normal: the centred sum of four uniforms, which needs no function that differs by platform.
    pub fn bell(self, index: u64) -> f64 {
        let bits = self.bits(index);
        let sum: u64 = (0..4).map(|part| bits >> (16 * part) & 0xffff).sum();
        (sum as f64 / 65535.0 - 2.0) * 3f64.sqrt()
    }
}

/// The bound below which [`Stream::bits`] falls with this probability.
pub fn threshold(probability: f64) -> u64 {
    (probability * 18_446_744_073_709_551_616.0) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_the_published_splitmix64_sequence() {
        assert_eq!([0, 1].map(|i| Stream(0).bits(i)), [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }

    #[test]
    fn purposes_draw_independently() {
        let (a, b) = (Stream::new(0, 0, "holdout"), Stream::new(0, 0, "sample"));
        let both = (0..100_000).filter(|&i| a.bits(i) < threshold(0.5) && b.uniform(i) < 0.2).count();
        assert!((9_700..10_300).contains(&both), "{both}");
    }
}

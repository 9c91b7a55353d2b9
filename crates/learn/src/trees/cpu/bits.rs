//! Sets of a block's rows as bitmaps.

use paceline_runtime::vectorised;

use super::block::MOST_ROWS;

/// The places of the set bits, ascending.
#[inline(always)]
pub(crate) fn ones(words: &[u64]) -> impl Iterator<Item = usize> {
    let (mut words, mut word, mut base) = (words.iter().enumerate(), 0u64, 0);
    std::iter::from_fn(move || {
        while word == 0 {
            let (index, next) = words.next()?;
            (word, base) = (*next, 64 * index);
        }
        let place = base + word.trailing_zeros() as usize;
        word &= word - 1;
        Some(place)
    })
}

/// Bytes of 0 or 1 as bits. A multiplication gathers eight of them.
#[inline(always)]
pub fn flags_to_bits(flags: &[u8; 64]) -> u64 {
    let bytes = flags.as_chunks::<8>().0.iter().map(|eight| u64::from_le_bytes(*eight));
    bytes.rev().fold(0, |mask, eight| mask << 8 | eight.wrapping_mul(0x0102_0408_1020_4080) >> 56)
}

/// The room that [`list`] needs beyond the rows that it lists.
pub const SLACK: usize = 64;

/// For each byte, the places of its set bits.
pub static PLACES: [[u16; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0);
    while byte < 256 {
        let (mut bits, mut count) = (byte as u8, 0);
        while bits != 0 {
            table[byte][count] = bits.trailing_zeros() as u16;
            (bits, count) = (bits & (bits - 1), count + 1);
        }
        byte += 1;
    }
    table
};

/// Writes the places of the set bits of a block's words, of which there are about `expected`, and returns their number.
///
/// A loop over each word's bits would mispredict its end every few rows. So eight places are written for each byte, and
/// the ones too many are overwritten by the next. Where most bytes are empty, the others are first listed the same way.
pub fn list(words: &[u64], expected: usize, out: &mut [u16]) -> usize {
    #[inline(always)]
    fn push(out: &mut [u16], count: &mut usize, base: usize, bits: u8) {
        let places = PLACES[usize::from(bits)].map(|place| place.wrapping_add(base as u16));
        out[*count..*count + 8].copy_from_slice(&places);
        *count += bits.count_ones() as usize;
    }
    const GROUP: usize = 8;
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    vectorised(
        #[inline(always)]
        move || {
            let mut count = 0;
            if expected > 6 * words.len() {
                for (index, word) in words.iter().enumerate() {
                    let (room, mut at) = (&mut out[count..count + SLACK], 0);
                    for (byte, bits) in word.to_le_bytes().into_iter().enumerate() {
                        push(room, &mut at, 64 * index + 8 * byte, bits);
                    }
                    count += at;
                }
                return count;
            }
            let (mut occupied, mut found, is_bare) = ([0; MOST_ROWS / 8], 0, 2 * GROUP * expected < words.len());
            for (start, group) in (0..).step_by(GROUP).zip(words.chunks(GROUP)) {
                if is_bare && group.iter().fold(0, |any, word| any | word) == 0 {
                    continue;
                }
                for (index, word) in (start..).zip(group) {
                    // The top bit of each byte that is not empty, and then those bits side by side.
                    let tops = (((word & LOW) + LOW) | word) & !LOW;
                    push(&mut occupied, &mut found, 8 * index, (tops.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u8);
                }
            }
            let bytes: &[u8] = bytemuck::cast_slice(words);
            for byte in occupied[..found].iter().map(|&byte| usize::from(byte)) {
                push(out, &mut count, 8 * byte, bytes[byte ^ if cfg!(target_endian = "big") { 7 } else { 0 }]);
            }
            count
        },
    )
}

/// Writes `slot` into the bytes, zero until now, of the rows whose bits are set.
pub fn mark(words: &[u64], slot: u8, bytes: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if paceline_runtime::has_avx2() {
        // SAFETY: the processor has just been found to have the feature.
        return unsafe { mark_avx2(words, slot, bytes) };
    }
    ones(words).for_each(|row| bytes[row] = slot);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn mark_avx2(words: &[u64], slot: u8, bytes: &mut [u8]) {
    use std::arch::x86_64::*;
    let spread = _mm256_setr_epi64x(0, 0x0101_0101_0101_0101, 0x0202_0202_0202_0202, 0x0303_0303_0303_0303);
    let (powers, slot) = (_mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64), _mm256_set1_epi8(slot as i8));
    for (&bits, bytes) in bytemuck::cast_slice::<_, i32>(words).iter().zip(bytes.as_chunks_mut::<32>().0) {
        let tested = _mm256_and_si256(_mm256_shuffle_epi8(_mm256_set1_epi32(bits), spread), powers);
        let marked = _mm256_and_si256(_mm256_cmpeq_epi8(tested, powers), slot);
        *bytes = bytemuck::cast(_mm256_or_si256(bytemuck::cast(*bytes), marked));
    }
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;

    #[test]
    fn every_way_of_listing_agrees() {
        let stream = Stream::new(0, 0, "test");
        for thinning in 0..9 {
            let word = |i: u64| (0..thinning).fold(u64::MAX, |word, draw| word & stream.bits(9 * i + draw));
            let words: Vec<u64> = (0..512).map(word).collect();
            let plain: Vec<u16> = (0..32_768u16).filter(|&r| words[usize::from(r) / 64] >> (r % 64) & 1 == 1).collect();
            assert!(ones(&words).eq(plain.iter().map(|&row| usize::from(row))));
            let mut bytes = vec![0; 32_768];
            mark(&words, 7, &mut bytes);
            assert!((0..32_768).filter(|&row| bytes[row] == 7).eq(ones(&words)));
            for expected in [0, 512, 32_768] {
                let mut out = vec![0; plain.len() + SLACK];
                let count = list(&words, expected, &mut out);
                assert_eq!(out[..count], plain);
            }
        }
    }
}

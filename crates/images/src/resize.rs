//! Cropping, mirroring and resizing in one pass, with a triangle filter that widens as the picture shrinks. That is
//! what Pillow calls bilinear, and PyTorch bilinear with antialiasing.

use paceline_runtime::vectorised;

use crate::Picture;
use crate::crop::{Crop, Span};

/// For each output pixel along an axis, the first input pixel that counts and the weights from there on.
struct Filter {
    firsts: Vec<usize>,
    weights: Vec<f32>,
    taps: usize,
}

impl Filter {
    fn new(span: Span, pixels: usize, size: usize) -> Self {
        let step = span.length / size as f64;
        let reach = step.max(1.0);
        let taps = ((2.0 * reach).ceil() as usize).min(pixels);
        let mut filter = Self { firsts: Vec::with_capacity(size), weights: vec![0.0; size * taps], taps };
        for (output, weights) in filter.weights.chunks_mut(taps).enumerate() {
            let centre = span.start + (output as f64 + 0.5) * step;
            let first = ((centre - reach + 0.5) as usize).min(pixels - taps);
            for (tap, weight) in weights.iter_mut().enumerate() {
                *weight = (1.0 - ((first + tap) as f64 + 0.5 - centre).abs() / reach).max(0.0) as f32;
            }
            let total: f32 = weights.iter().sum();
            weights.iter_mut().for_each(|weight| *weight /= total);
            filter.firsts.push(first);
        }
        filter
    }

    #[inline(always)]
    fn outputs(&self) -> impl Iterator<Item = (usize, &[f32])> {
        self.firsts.iter().copied().zip(self.weights.chunks_exact(self.taps))
    }
}

/// Fills `out` with the crop at `size` by `size` pixels.
pub fn resize(picture: &Picture, crop: Crop, size: usize, out: &mut [u8]) {
    let (across, down) = (Filter::new(crop.across, picture.width, size), Filter::new(crop.down, picture.height, size));
    let (left, right) = (across.firsts[0], across.firsts[size - 1] + across.taps);
    // Rows are blended first, which runs along memory and so in whole vectors. The spare value at the end lets the
    // second pass take each pixel as a vector of four.
    let mut blended = vec![0f32; 3 * (right - left) + 1];
    vectorised(
        #[inline(always)]
        || {
            for ((top, weights), out) in down.outputs().zip(out.chunks_exact_mut(3 * size)) {
                blended.fill(0.0);
                for (row, weight) in (top..).zip(weights) {
                    let samples = &picture.pixels[3 * (row * picture.width + left)..][..3 * (right - left)];
                    blended.iter_mut().zip(samples).for_each(|(sum, &sample)| *sum += weight * f32::from(sample));
                }
                let out = out.as_chunks_mut::<3>().0;
                for ((first, weights), pixel) in across.outputs().zip(out.iter_mut()) {
                    *pixel = blend(&blended[3 * (first - left)..], weights);
                }
                if crop.is_mirrored {
                    out.reverse();
                }
            }
        },
    );
}

#[inline(always)]
fn blend(samples: &[f32], weights: &[f32]) -> [u8; 3] {
    // Added to 2^23, a value is rounded to a whole number that lies in the lowest bits: far cheaper than a cast.
    const WHOLE: f32 = 8_388_608.0;
    let mut sums = [0f32; 4];
    for (tap, weight) in weights.iter().enumerate() {
        sums.iter_mut().zip(&samples[3 * tap..3 * tap + 4]).for_each(|(sum, sample)| *sum += weight * sample);
    }
    let [red, green, blue, _] = sums.map(|sum| (sum + WHOLE).to_bits() as u8);
    [red, green, blue]
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;
    use crate::Augment;

    /// The weighted mean of every pixel of the picture.
    fn naive(picture: &Picture, crop: Crop, size: usize, (x, y, channel): (usize, usize, usize)) -> f64 {
        let weight = |span: Span, output: usize, input: usize| {
            let step = span.length / size as f64;
            (1.0 - (input as f64 + 0.5 - span.start - (output as f64 + 0.5) * step).abs() / step.max(1.0)).max(0.0)
        };
        let x = if crop.is_mirrored { size - 1 - x } else { x };
        let (sum, total) = picture.pixels.chunks(3).enumerate().fold((0.0, 0.0), |(sum, total), (place, pixel)| {
            let share = weight(crop.across, x, place % picture.width) * weight(crop.down, y, place / picture.width);
            (sum + share * f64::from(pixel[channel]), total + share)
        });
        sum / total
    }

    #[test]
    fn any_crop_of_any_shape_is_its_weighted_mean() {
        for case in 0..300 {
            let random = Stream::new(case, 0, "resize");
            let [width, height, size] =
                [(0, 40), (1, 40), (2, 14)].map(|(index, most)| 1 + random.below(index, most) as usize);
            let pixels = (0..3 * width * height).map(|place| random.bits(9 + place as u64) as u8).collect();
            let picture = Picture { width, height, pixels };
            let crop = [Augment::None, Augment::CropFlip][case as usize % 2].crop(width, height, random.branch(3));
            let mut out = vec![0; 3 * size * size];
            resize(&picture, crop, size, &mut out);
            for (place, &value) in out.iter().enumerate() {
                let expected = naive(&picture, crop, size, (place / 3 % size, place / 3 / size, place % 3));
                assert!((f64::from(value) - expected).abs() < 0.501, "{width}x{height} to {size}, {crop:?}");
            }
        }
    }
}

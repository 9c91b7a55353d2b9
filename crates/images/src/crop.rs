//! Which part of a picture the model sees.

use paceline_runtime::random::Stream;

/// The least side of a random crop, as a share of the central square's.
const LEAST_SIDE: f64 = 0.75;

/// How an image varies from one epoch to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Augment {
    /// Always the largest central square.
    None,
    /// A rectangle anywhere in it, each of whose sides is from three quarters of that square's to the whole.
    Crop,
    /// That, mirrored half of the time.
    CropFlip,
}

/// A stretch of one axis, in pixels.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub start: f64,
    pub length: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Crop {
    pub across: Span,
    pub down: Span,
    pub is_mirrored: bool,
}

impl Augment {
    /// The shorter side that a picture needs if every crop is to have `size` pixels a side.
    pub(crate) fn side_for(self, size: usize) -> usize {
        if self == Self::None { size } else { (size as f64 / LEAST_SIDE).ceil() as usize }
    }

    pub(crate) fn crop(self, width: usize, height: usize, random: Stream) -> Crop {
        let span = |pixels: usize, draw: u64| {
            let (share, place) = match self {
                Self::None => (1.0, 0.5),
                _ => (LEAST_SIDE + (1.0 - LEAST_SIDE) * random.uniform(draw), random.uniform(draw + 1)),
            };
            let length = share * width.min(height) as f64;
            Span { start: place * (pixels as f64 - length), length }
        };
        let is_mirrored = self == Self::CropFlip && random.below(4, 2) == 1;
        Crop { across: span(width, 0), down: span(height, 2), is_mirrored }
    }
}

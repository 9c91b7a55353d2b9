//! Cameras store pixels as the sensor lay, and say in an Exif tag how to turn them.

use crate::Picture;

const ORIENTATION: usize = 0x0112;

/// The tag's value in the first directory of the TIFF structure that Exif is.
fn orientation(exif: &[u8]) -> Option<usize> {
    let number = |at: usize, length: usize| {
        let bytes = exif.get(at..at.checked_add(length)?)?.iter();
        let push = |so_far: usize, byte: &u8| so_far << 8 | usize::from(*byte);
        Some(if exif.starts_with(b"MM") { bytes.fold(0, push) } else { bytes.rev().fold(0, push) })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|entry| directory + 2 + 12 * entry);
    number(entries.find(|&entry| number(entry, 2) == Some(ORIENTATION))? + 8, 2)
}

/// The picture as a viewer shows it.
pub fn upright(stored: Picture, exif: Option<&[u8]>) -> Picture {
    let Some(turn @ 2..=8) = exif.and_then(orientation) else { return stored };
    let (is_transposed, from_right, from_below) =
        (turn >= 5, matches!(turn, 2 | 3 | 7 | 8), matches!(turn, 3 | 4 | 6 | 7));
    let (width, height) = if is_transposed { (stored.height, stored.width) } else { (stored.width, stored.height) };
    let source = stored.pixels.as_chunks::<3>().0;
    let pixel = |x: usize, y: usize| {
        let (column, row) = if is_transposed { (y, x) } else { (x, y) };
        let column = if from_right { stored.width - 1 - column } else { column };
        source[if from_below { stored.height - 1 - row } else { row } * stored.width + column]
    };
    let pixels: Vec<[u8; 3]> = (0..height).flat_map(|y| (0..width).map(move |x| pixel(x, y))).collect();
    Picture { width, height, pixels: pixels.into_flattened() }
}

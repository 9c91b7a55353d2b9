//! PNG and JPEG files, known by their contents, as upright pictures.

use std::path::Path;

use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};
use zune_png::PngDecoder;

use crate::orientation::upright;
use crate::{Picture, Result, fault};

const MOST_BYTES: u64 = 1 << 30;
/// A small file can claim any size, and each thread holds a picture.
const MOST_PIXELS: usize = 1 << 28;

pub fn read(path: &Path, least_side: usize) -> Result<Picture> {
    let bytes = paceline_files::read_at_most(path, MOST_BYTES)?;
    let decode = || match bytes.as_slice() {
        [0x89, b'P', b'N', b'G', ..] => png(&bytes),
        [0xff, 0xd8, ..] => jpeg(&bytes, least_side),
        [] => Err("it is empty".to_owned()),
        _ => Err("it is neither PNG nor JPEG".to_owned()),
    };
    // Among a million files, the owner needs the name of the one that a decoder tripped on.
    let decoded = std::panic::catch_unwind(decode).unwrap_or_else(|_| Err("it is damaged".to_owned()));
    decoded.map_err(|cause| fault(path, format!("is not a readable image ({}); replace or remove it", cause.trim())))
}

fn options() -> DecoderOptions {
    DecoderOptions::default().set_max_width(1 << 16).set_max_height(1 << 16)
}

fn checked(size: Option<(usize, usize)>) -> Result<(usize, usize), String> {
    match size.unwrap_or_default() {
        (0, _) | (_, 0) => Err("it has no pixels".to_owned()),
        (width, height) if width.saturating_mul(height) > MOST_PIXELS => {
            Err(format!("its {width} by {height} pixels are over the limit of {MOST_PIXELS}"))
        }
        size => Ok(size),
    }
}

fn png(bytes: &[u8]) -> Result<Picture, String> {
    let mut decoder = PngDecoder::new_with_options(ZCursor::new(bytes), options().png_set_strip_to_8bit(true));
    decoder.decode_headers().map_err(|cause| format!("{cause:?}"))?;
    let size = checked(decoder.dimensions())?;
    let samples = decoder.decode_raw().map_err(|cause| format!("{cause:?}"))?;
    let picture = coloured(size, decoder.colorspace().map_or(3, |space| space.num_components()), samples)?;
    Ok(upright(picture, decoder.info().and_then(|info| info.exif.as_deref())))
}

fn jpeg(bytes: &[u8], least_side: usize) -> Result<Picture, String> {
    let options = options().jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    // Otherwise a truncated file comes out with its end grey. Strict mode would refuse cameras' harmless quirks too.
    decoder.set_incremental_mode(true);
    decoder.decode_headers().map_err(|cause| cause.to_string())?;
    let (width, height) = checked(decoder.dimensions())?;
    // A smaller inverse transform skips most of the work on a photograph far larger than the model's input.
    let scales = [JpegScale::Eighth, JpegScale::Quarter, JpegScale::Half];
    let scale = scales.into_iter().find(|scale| width.min(height) / scale.denominator() >= least_side);
    let (size, samples) = match scale {
        Some(scale) => {
            let mut samples = vec![0; decoder.scaled_output_buffer_size(scale).unwrap_or(0)];
            (decoder.scaled_dimensions(scale), decoder.decode_scaled_into(scale, &mut samples).map(|()| samples))
        }
        None => (decoder.dimensions(), decoder.decode()),
    };
    let samples = samples.map_err(|cause| match cause.is_recoverable_eof() {
        true => "it is truncated".to_owned(),
        false => cause.to_string(),
    })?;
    let picture =
        coloured(checked(size)?, decoder.output_colorspace().map_or(3, |space| space.num_components()), samples)?;
    Ok(upright(picture, decoder.exif().map(Vec::as_slice)))
}

/// Grey is repeated and transparency is dropped, as it was for the images that the pretrained models saw.
fn coloured((width, height): (usize, usize), channels: usize, mut samples: Vec<u8>) -> Result<Picture, String> {
    if samples.len() < width * height * channels {
        return Err("it is truncated".to_owned());
    }
    samples.truncate(width * height * channels);
    let pixels = match channels {
        3 => samples,
        1 | 2 => samples.chunks(channels).flat_map(|pixel| [pixel[0]; 3]).collect(),
        _ => samples.chunks(channels).flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect(),
    };
    Ok(Picture { width, height, pixels })
}

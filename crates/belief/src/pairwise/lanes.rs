//! What lets the compiler turn the two halves of an update into vector code.
//!
//! With two states the lanes of a vector are consecutive messages. With more, they are the states of one message, `L` at
//! a time. The GPU kernels repeat both halves operation for operation.

/// One thread's room to work.
#[derive(Default)]
pub struct Scratch {
    pub spread: Vec<f32>,
    pub products: Vec<f64>,
    pub logs: Vec<f64>,
}

/// The first `len` values, of which there may have been fewer.
#[inline(always)]
pub fn room<T: Clone + Default>(values: &mut Vec<T>, len: usize) -> &mut [T] {
    if values.len() < len {
        values.resize(len, T::default());
    }
    &mut values[..len]
}

/// Unlike `max`, it is one instruction.
#[inline(always)]
pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn within<T: PartialOrd>(value: T, low: T, high: T) -> T {
    larger(if value < high { value } else { high }, low)
}

#[inline(always)]
pub fn each<T: Copy, const L: usize>(mut a: [T; L], b: [T; L], join: impl Fn(T, T) -> T) -> [T; L] {
    for lane in 0..L {
        a[lane] = join(a[lane], b[lane]);
    }
    a
}

/// Joins the lanes by halves.
#[inline(always)]
pub fn across<T: Copy, const L: usize>(mut lanes: [T; L], join: impl Fn(T, T) -> T) -> T {
    for half in [8, 4, 2, 1] {
        for lane in 0..if half < L { half } else { 0 } {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

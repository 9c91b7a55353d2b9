//! Ending with a message and exit status 1 when memory runs out, where Rust would abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// The system's allocator, which notes a failure. It does not end the process itself, since some callers can do without.
pub struct Allocator;

#[inline]
fn noted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        HAS_FAILED.store(true, Ordering::Relaxed);
    }
    block
}

// SAFETY: every call goes to `System` with its arguments, and its result comes back unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` asks for.
        noted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        noted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above, and `System` gave the block.
        noted(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above, and `System` gave the block.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Turns the abort that follows a failed allocation into an error. Any other abort takes its course.
pub(super) fn report_on_abort() {
    #[cfg(unix)]
    {
        const MESSAGE: &str = "error: the job ran out of memory; give it more, or use fewer rows, columns or threads\n";
        let report = || {
            if HAS_FAILED.load(Ordering::Relaxed) {
                // SAFETY: the pointer and the length are those of a constant.
                unsafe { libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len()) };
                signal_hook::low_level::exit(1);
            }
        };
        // SAFETY: an atomic load, `write` and `_exit` are safe within a signal's handler.
        let _ = unsafe { signal_hook::low_level::register(signal_hook::consts::SIGABRT, report) };
    }
}

//! The first Ctrl-C asks the job to stop in good order, and a second ends the process. If a handler cannot be set, the first
//! ends it, which is safe too.

use crate::Stop;

#[cfg(unix)]
pub(super) fn heed(stop: &Stop) {
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        let _ = signal_hook::flag::register_conditional_shutdown(signal, 1, stop.flag());
        let _ = signal_hook::flag::register(signal, stop.flag());
    }
}

/// Through the console's own interface, since the C libraries of Windows differ in how they imitate signals.
#[cfg(windows)]
pub(super) fn heed(stop: &Stop) {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, Mutex, PoisonError};

    use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

    static FLAG: Mutex<Option<Arc<AtomicBool>>> = Mutex::new(None);

    /// It runs on a thread of its own, and says whether the event has been dealt with.
    extern "system" fn handle(event: u32) -> i32 {
        let flag = FLAG.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first = || flag.as_ref().is_some_and(|flag| !flag.swap(true, Ordering::SeqCst));
        ([CTRL_C_EVENT, CTRL_BREAK_EVENT].contains(&event) && is_first()).into()
    }

    if FLAG.lock().unwrap_or_else(PoisonError::into_inner).replace(stop.flag()).is_none() {
        // SAFETY: the handler is a plain function, which lasts as long as the process.
        unsafe { SetConsoleCtrlHandler(Some(handle), 1) };
    }
}

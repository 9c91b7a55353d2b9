//! How kernels divide their work.

/// The launch shapes of one card. They change how fast a kernel runs, never what it computes beyond rounding.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LaunchShapes {
    /// Threads in a block of a kernel that treats each element alone. A multiple of 32.
    pub elementwise_threads: u32,
    /// Blocks of such a kernel for each multiprocessor. Each block strides over the elements.
    pub elementwise_blocks: u32,
}

impl Default for LaunchShapes {
    fn default() -> Self {
        Self { elementwise_threads: 256, elementwise_blocks: 8 }
    }
}

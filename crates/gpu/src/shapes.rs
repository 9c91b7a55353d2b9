//! How kernels divide their work.

/// The launch shapes of one card. They change how fast a kernel runs, never what it computes beyond rounding.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LaunchShapes {
    /// Threads in a block of a kernel that treats each element alone. A multiple of 32.
    pub elementwise_threads: u32,
    /// Blocks of such a kernel for each multiprocessor. Each block strides over the elements.
    pub elementwise_blocks: u32,
    /// Threads in a block that moves rows down a tree. A multiple of 32.
    pub routing_threads: u32,
    /// Threads in a block of the histogram kernel. A multiple of 32.
    pub histogram_threads: u32,
    /// Its blocks for each multiprocessor, where there are rows enough.
    pub histogram_blocks: u32,
    /// The fewest rows for which a node gets another block.
    pub histogram_rows: u32,
    /// The depth from which small nodes are finished on the host.
    pub finishing_depth: u32,
    /// Threads in a block that predicts with trees: 32 for each tree that it walks at once.
    pub predict_threads: u32,
    /// Threads in a block of the descent pass: a power of two from 32 to 512.
    pub descent_threads: u32,
    /// Its blocks for each multiprocessor.
    pub descent_blocks: u32,
    /// The numbers of one row that a thread holds before another joins it, at most 16.
    pub descent_depth: u32,
    /// Blocks of the Gram kernel for each multiprocessor.
    pub gram_blocks: u32,
}

impl Default for LaunchShapes {
    fn default() -> Self {
        Self {
            elementwise_threads: 256,
            elementwise_blocks: 8,
            routing_threads: 256,
            histogram_threads: 512,
            histogram_blocks: 4,
            histogram_rows: 2048,
            finishing_depth: 9,
            predict_threads: 512,
            descent_threads: 256,
            descent_blocks: 2,
            descent_depth: 16,
            gram_blocks: 2,
        }
    }
}

//! The kernels' source texts.

/// One unit of CUDA C, compiled as a whole after `kernels/prelude.cu`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KernelSource {
    /// What messages and cache files call it.
    pub name: &'static str,
    /// Its pieces, in order. Sources share code by listing the same piece, since there is no `#include`.
    pub parts: &'static [&'static str],
}

impl KernelSource {
    /// Everything that the compiler sees.
    pub(crate) fn text(&self) -> String {
        let prelude = include_str!("../kernels/prelude.cu");
        self.parts.iter().fold(prelude.to_owned(), |text, part| text + "\n#line 1\n" + part)
    }
}

/// Filling a buffer with a value of any size.
pub const FILL: KernelSource = KernelSource { name: "fill", parts: &[include_str!("../kernels/fill.cu")] };

/// The Gram matrix of a block of rows.
pub const GRAM: KernelSource = KernelSource { name: "gram", parts: &[include_str!("../kernels/gram.cu")] };

/// The fused pass of gradient descent.
pub const DESCENT: KernelSource = KernelSource { name: "descent", parts: &[include_str!("../kernels/descent.cu")] };

/// Scoring rows with a linear model.
pub const LINEAR_SCORE: KernelSource =
    KernelSource { name: "linear_score", parts: &[include_str!("../kernels/linear_score.cu")] };

/// Growing trees.
pub const TREES: KernelSource = KernelSource {
    name: "trees",
    parts: &[
        MATH,
        include_str!("../kernels/gradients.cu"),
        include_str!("../kernels/partition.cu"),
        include_str!("../kernels/histograms.cu"),
        include_str!("../kernels/sketch.cu"),
    ],
};

/// Predicting with trees.
pub const PREDICT: KernelSource =
    KernelSource { name: "predict", parts: &[MATH, include_str!("../kernels/predict.cu")] };

/// Belief propagation on pairwise graphs.
pub const BELIEF: KernelSource = KernelSource { name: "belief", parts: &[MATH, include_str!("../kernels/belief.cu")] };

/// The loop that measures a roofline.
pub const INTENSITY: KernelSource =
    KernelSource { name: "intensity", parts: &[include_str!("../kernels/intensity.cu")] };

const MATH: &str = include_str!("../kernels/math.cu");

/// Every source. A test compiles each for NVIDIA and AMD cards.
pub const ALL: &[KernelSource] = &[FILL, TREES, PREDICT, GRAM, DESCENT, LINEAR_SCORE, BELIEF, INTENSITY];

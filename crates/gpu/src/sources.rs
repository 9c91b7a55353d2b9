//! The kernels' source texts.

use std::path::PathBuf;

/// A file's name, and its text.
pub type Part = (&'static str, &'static str);

macro_rules! part {
    ($file:literal) => {
        ($file, include_str!(concat!("../kernels/", $file)))
    };
}

/// One unit of CUDA C, compiled as a whole after `kernels/prelude.cu`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KernelSource {
    /// What messages and cache files call it.
    pub name: &'static str,
    /// Its pieces, in order. Sources share code by listing the same piece, since there is no `#include`.
    pub parts: &'static [Part],
}

impl KernelSource {
    /// Everything that the compiler sees. A file in the folder that `PACELINE_KERNELS` names takes the place of the built-in
    /// one, so that kernels can be tuned on a machine that cannot rebuild the program.
    pub(crate) fn text(&self) -> String {
        let folder = std::env::var_os("PACELINE_KERNELS").map(PathBuf::from);
        let text = |&(file, built_in): &Part| {
            let edited = folder.as_ref().and_then(|folder| std::fs::read_to_string(folder.join(file)).ok());
            format!("\n#line 1 \"{file}\"\n{}", edited.as_deref().unwrap_or(built_in))
        };
        [part!("prelude.cu")].iter().chain(self.parts).map(text).collect()
    }
}

/// Filling a buffer with a value of any size.
pub const FILL: KernelSource = KernelSource { name: "fill", parts: &[part!("fill.cu")] };

/// The Gram matrix of a block of rows.
pub const GRAM: KernelSource = KernelSource { name: "gram", parts: &[part!("gram.cu")] };

/// The fused pass of gradient descent.
pub const DESCENT: KernelSource = KernelSource { name: "descent", parts: &[part!("descent.cu")] };

/// Scoring rows with a linear model.
pub const LINEAR_SCORE: KernelSource = KernelSource { name: "linear_score", parts: &[part!("linear_score.cu")] };

/// Growing trees.
pub const TREES: KernelSource = KernelSource {
    name: "trees",
    parts: &[
        MATH,
        part!("gradients.cu"),
        part!("partition.cu"),
        part!("histograms.cu"),
        part!("sketch.cu"),
        part!("search.cu"),
        part!("subtrees.cu"),
    ],
};

/// The gradients of ranking, and the metrics.
pub const JUDGING: KernelSource = KernelSource {
    name: "judging",
    parts: &[MATH, part!("sort.cu"), part!("ranking.cu"), part!("sums.cu"), part!("metric.cu"), part!("ordered.cu")],
};

/// Predicting with trees.
pub const PREDICT: KernelSource = KernelSource { name: "predict", parts: &[MATH, part!("predict.cu")] };

/// Belief propagation on pairwise graphs.
pub const BELIEF: KernelSource = KernelSource { name: "belief", parts: &[MATH, part!("belief.cu")] };

/// The loop that measures a roofline.
pub const INTENSITY: KernelSource = KernelSource { name: "intensity", parts: &[part!("intensity.cu")] };

const MATH: Part = part!("math.cu");

/// Every source. A test compiles each for NVIDIA and AMD cards.
pub const ALL: &[KernelSource] = &[FILL, TREES, JUDGING, PREDICT, GRAM, DESCENT, LINEAR_SCORE, BELIEF, INTENSITY];

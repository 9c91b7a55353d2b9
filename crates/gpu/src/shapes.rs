//! How kernels divide their work.

use std::str::FromStr;

macro_rules! shapes {
    ($(#[doc = $doc:literal] $name:ident = $default:literal, $allowed:expr;)*) => {
        /// The launch shapes of one card. They change how fast a kernel runs, never what it computes beyond rounding.
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub struct LaunchShapes {
            $(#[doc = $doc] pub $name: u32,)*
        }

        impl Default for LaunchShapes {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl LaunchShapes {
            /// Each shape's name and value.
            pub fn named(&self) -> Vec<(&'static str, u32)> {
                vec![$((stringify!($name), self.$name),)*]
            }
        }

        impl FromStr for LaunchShapes {
            type Err = String;

            /// The defaults, but for those given as `name=value` between commas.
            fn from_str(text: &str) -> Result<Self, String> {
                let mut shapes = Self::default();
                for setting in text.split(',') {
                    match setting.split_once('=').map(|(name, value)| (name.trim(), value.trim().parse::<u32>())) {
                        $(Some((stringify!($name), Ok(value))) if $allowed(value) => shapes.$name = value,
                        Some((stringify!($name), _)) => return Err(format!("`{setting}` is out of range.{}", $doc)),)*
                        _ => return Err(format!("`{setting}` is not NAME=VALUE with one of{}", concat!($(" ", stringify!($name)),*))),
                    }
                }
                Ok(shapes)
            }
        }
    };
}

impl std::fmt::Display for LaunchShapes {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.named().iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","))
    }
}

fn warps(threads: u32) -> bool {
    threads.is_multiple_of(32) && (32..=1024).contains(&threads)
}

fn few(blocks: u32) -> bool {
    (1..=64).contains(&blocks)
}

shapes! {
    /// Threads in a block of a kernel that treats each element alone: a multiple of 32, up to 1,024.
    elementwise_threads = 256, warps;
    /// Blocks of such a kernel for each multiprocessor, up to 64. Each block strides over the elements.
    elementwise_blocks = 8, few;
    /// Threads in a block that moves rows down a tree: a multiple of 32, up to 1,024.
    routing_threads = 256, warps;
    /// Threads in a block of the histogram kernel: a multiple of 32, up to 1,024.
    histogram_threads = 512, warps;
    /// Its blocks for each multiprocessor where there are rows enough, up to 64.
    histogram_blocks = 4, few;
    /// The fewest rows for which a node gets another block: at least 1.
    histogram_rows = 2048, |rows| rows > 0;
    /// The depth from which small nodes are each finished alone.
    finishing_depth = 9, |_| true;
    /// Threads in a block that predicts with trees: 32 for each tree that it walks at once, up to 1,024.
    predict_threads = 512, warps;
    /// Threads in a block of the descent pass: a power of two from 32 to 512.
    descent_threads = 256, |threads: u32| threads.is_power_of_two() && (32..=512).contains(&threads);
    /// Its blocks for each multiprocessor, up to 64.
    descent_blocks = 2, few;
    /// The numbers of one row that a thread holds before another joins it, at most 16.
    descent_depth = 16, |depth| (1..=16).contains(&depth);
    /// Blocks of the Gram kernel for each multiprocessor, up to 64.
    gram_blocks = 2, few;
}

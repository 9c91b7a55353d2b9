//! A foreign tree, whose nodes lie in any order, as one of ours.

use paceline_learn::ensemble::{Kind, Node, Test, Tree};

use super::{Read, damaged};

/// One node, with its library's test already put in our terms.
pub enum ForeignNode {
    Leaf(f64),
    /// The first child takes the rows that pass the test.
    Split {
        feature: usize,
        test: Test,
        children: [usize; 2],
        gain: f64,
    },
}

/// The tree under node 0 of `count`, level by level. `describe` gives each node and its cover.
pub fn rebuild(count: usize, mut describe: impl FnMut(usize) -> Read<(ForeignNode, f64)>) -> Read<Tree> {
    let (mut is_reached, mut order, mut nodes) = (vec![false; count], vec![0], Vec::new());
    while let Some(&index) = order.get(nodes.len()) {
        if is_reached.get_mut(index).is_none_or(|is_reached| std::mem::replace(is_reached, true)) {
            return Err(damaged("a tree has a child that is absent, or that has two parents"));
        }
        let (node, cover) = describe(index)?;
        let kind = match node {
            ForeignNode::Leaf(value) => Kind::Leaf(value),
            ForeignNode::Split { test: Test::Among(codes), children, .. } if codes.is_empty() => {
                // No row passes, so the other child takes this node's place.
                order[nodes.len()] = children[1];
                continue;
            }
            ForeignNode::Split { test: Test::AtMost { threshold, .. }, .. } if threshold.is_nan() => {
                return Err(damaged("a threshold is not a number"));
            }
            ForeignNode::Split { feature, test, children, gain } => {
                order.extend(children);
                Kind::Split { feature: feature as u32, test, left: order.len() as u32 - 2, gain: positive(gain) }
            }
        };
        nodes.push(Node { cover: positive(cover), kind });
    }
    Ok(Tree { nodes })
}

/// Our covers and gains are above zero, where other libraries keep a leaf that no row reached.
fn positive(value: f64) -> f32 {
    if value.is_nan() { f32::MIN_POSITIVE } else { (value as f32).clamp(f32::MIN_POSITIVE, f32::MAX) }
}

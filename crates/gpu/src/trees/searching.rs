//! The split search on a card, where histograms then stay from their summing to their last use.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};
use paceline_learn::Result;
use paceline_learn::binning::{Binned, Bins};
use paceline_learn::trees::TreeParams;
use paceline_learn::trees::device::Candidate;
use paceline_learn::trees::fixed::GradientSums;
use paceline_learn::trees::searcher::{Limits, Searcher, SubtreeSplit};
use paceline_learn::trees::split::{self, Search};
use paceline_learn::trees::tree::{NONE, NodeId, NodeStats, ROOT, Rule, Split, Tree};

use super::{Destination, Device};
use crate::transfer::{Mirror, Packed};
use crate::{Arg, Buffer, Gpu, Kernel, Launch, Module};

/// As in `search.cu` and `subtrees.cu`.
const SEARCH_THREADS: usize = 128;
const SMALL_ROWS: usize = 1024;

/// The most nodes that are split at once, and the pool's histograms for each of them.
const MOST_BATCH: usize = 512;
const POOLED_FOR_EACH: usize = 4;

/// The most blocks that search at once, for each multiprocessor.
const BLOCKS: usize = 8;

/// The most memory for those blocks' own histograms and keys, and for the splits of one launch of `subtrees`.
const SCRATCH_BYTES: usize = 64 << 20;

/// A split's set is expected to take at most this many words, as that of 1,023 levels does. Longer ones cost a second wait.
const USUAL_SET_WORDS: usize = 32;

const FOUND_WORDS: usize = size_of::<Found>() / 4;
const SPLIT_WORDS: usize = size_of::<KernelSplit>() / 4;

/// These five are described in `search.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Feature {
    first_bin: u32,
    bins: u32,
    first_key: u32,
    column: u32,
    sign: i32,
    source: u32,
    sets: u64,
    level_rows: i64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelSearch {
    features: u64,
    drawn: u64,
    orders: u64,
    keys: u64,
    found: u64,
    gradient_scale: f64,
    hessian_scale: f64,
    l1: f64,
    l2: f64,
    min_hessian: f64,
    min_gain: f64,
    column_sample: f64,
    least_relative_gain: f64,
    level_smoothing: f64,
    telling: f64,
    min_rows: i64,
    telling_rows: i64,
    count: u32,
    drawn_count: u32,
    key_count: u32,
    bins: u32,
    depth: u32,
    thresholds: u32,
    has_interactions: u32,
    unused: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Node {
    sums: GradientSums,
    bounds: [f64; 2],
    stream: u64,
    path_sets: u64,
    path_source: u32,
    depth: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Found {
    words: u64,
    root: GradientSums,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelSplit {
    owner: u32,
    node: u32,
    feature: u32,
    words: u32,
    first: u32,
    last: u32,
    gain: f64,
    left: GradientSums,
}

/// What the search keeps on the card.
pub struct CardSearch {
    features: Buffer<Feature>,
    /// Room for some histograms, those of the places that are free, and that of each node which waits to be split.
    pub pool: Buffer<i64>,
    free: Vec<u32>,
    kept: HashMap<NodeId, u32>,
    batch: usize,
    /// The most blocks in a launch, and their working space.
    blocks: usize,
    orders: Buffer<u32>,
    keys: Buffer<u64>,
    histograms: Option<Buffer<GradientSums>>,
    /// The bins in one histogram, and the words of the longest set.
    bins: usize,
    set_words: usize,
    found: Mirror<u32>,
    subtract_histograms: Kernel,
    best_splits: Kernel,
    subtrees: Kernel,
}

/// A batch's work, in terms of places in the pool.
#[derive(Default)]
struct Plan {
    summed: Vec<(NodeId, u32)>,
    /// A parent's histogram, and its smaller child's, which leaves the larger child's when it is taken away.
    subtracted: Vec<[u32; 2]>,
    searched: Vec<(NodeId, u32)>,
}

impl Node {
    fn of(&NodeStats { sums, bounds, stream, depth, path }: &NodeStats) -> Self {
        Self {
            sums,
            bounds: bounds.into(),
            stream: stream.key(),
            path_sets: path.sets,
            path_source: path.feature,
            depth,
        }
    }
}

impl CardSearch {
    fn new(gpu: &Gpu, module: &Module, (rows, columns): (&Binned, &[u32]), params: &TreeParams) -> crate::Result<Self> {
        let (offsets, mut key_count, mut set_words) = (rows.bin_offsets(), 0, 0);
        let mut features = Vec::new();
        for (index, bins) in rows.bins.iter().enumerate() {
            let (interaction, mut first_key) = (params.interactions.get(index).copied().unwrap_or_default(), NONE);
            if let Bins::Category(_) = bins {
                (first_key, key_count) = (key_count as u32, key_count + bins.count());
                set_words = set_words.max(bins.count().next_multiple_of(256) / 32);
            }
            features.push(Feature {
                first_bin: offsets[index] as u32,
                bins: bins.count() as u32,
                first_key,
                column: columns[index],
                sign: params.direction(index as u32).map_or(0, |direction| direction.sign() as i32),
                source: interaction.feature,
                sets: interaction.sets,
                level_rows: params.min_level_rows.get(index).map_or(1, |&rows| rows as i64),
            });
        }
        let bins = offsets[features.len()];
        // No batch is wider than the last level whose children are searched, nor than the tree.
        let widest = params.leaves.unwrap_or(1 << params.depth.saturating_sub(2).min(20)).min(MOST_BATCH);
        let fitting = gpu.free_memory()? as usize / 4 / (POOLED_FOR_EACH * size_of::<GradientSums>() * bins);
        let batch = widest.min(fitting).min(rows.rows()).max(1);
        let most_blocks = BLOCKS * gpu.properties().multiprocessors as usize;
        let blocks = (SCRATCH_BYTES / (8 * key_count + 4 * features.len())).clamp(1, most_blocks);
        Ok(Self {
            features: gpu.upload(&features)?,
            pool: gpu.alloc(3 * bins * POOLED_FOR_EACH * batch)?,
            free: (0..(POOLED_FOR_EACH * batch) as u32).collect(),
            kept: HashMap::new(),
            batch,
            blocks,
            orders: gpu.alloc(blocks * features.len())?,
            keys: gpu.alloc((blocks * key_count).max(blocks))?,
            histograms: None,
            bins,
            set_words,
            found: Mirror::new(gpu, FOUND_WORDS + 2 * batch * (SPLIT_WORDS + set_words))?,
            subtract_histograms: module.kernel("subtract_histograms")?,
            best_splits: module.kernel("best_splits")?,
            subtrees: module.kernel("subtrees")?,
        })
    }

    /// Lets go of all histograms.
    pub fn clear(&mut self) {
        self.free.extend(self.kept.drain().map(|(_, home)| home));
    }

    /// Sums the smaller child if the parent's histogram is at hand, and otherwise each child that may be split.
    fn plan(&mut self, search: &Search, tree: &Tree, parents: Option<&[NodeId]>) -> Plan {
        let (mut plan, mut to_sum) = (Plan::default(), Vec::from_iter(parents.is_none().then_some((ROOT, None))));
        for &parent in parents.unwrap_or_default() {
            let [smaller, larger] = tree.children_by_rows(parent);
            match self.kept.remove(&parent) {
                Some(home) => to_sum.push((smaller, Some((larger, home)))),
                None => {
                    let open = [smaller, larger].into_iter().filter(|&child| search.may_split(tree.stats(child)));
                    to_sum.extend(open.map(|child| (child, None)));
                }
            }
        }
        for (node, sibling) in to_sum {
            let home = self.free.pop().expect("`keep` leaves room for a batch's children");
            plan.summed.push((node, home));
            plan.subtracted.extend(sibling.map(|(_, parent)| [parent, home]));
            plan.searched.extend([(node, home)].into_iter().chain(sibling));
        }
        plan
    }

    /// Keeps the histograms that are `wanted`, as far as there is room, and frees the others.
    fn keep(&mut self, searched: Vec<(NodeId, u32)>, is_wanted: impl Fn(NodeId) -> bool) {
        let mut room = (self.free.len() + searched.len()).saturating_sub(2 * self.batch);
        for (node, home) in searched {
            if room > 0 && is_wanted(node) {
                self.kept.insert(node, home);
                room -= 1;
            } else {
                self.free.push(home);
            }
        }
    }

    /// Queues the subtraction, or the clearing, of `count` pairs of histograms.
    pub fn subtract(&self, gpu: &Gpu, pairs: Arg<'_>, count: usize) -> crate::Result<()> {
        let (words, shape) = (3 * self.bins as u64, gpu.elementwise(3 * self.bins));
        let shape = Launch { grid: (shape.grid.0.div_ceil(count.max(1) as u32), count as u32), ..shape };
        self.subtract_histograms.launch(shape, &[Arg::value(&words), pairs, self.pool.arg()])
    }

    /// Makes room for this many splits, and gives what the kernels need. `drawn` is where the tree's features are.
    fn begin(&mut self, search: &Search, drawn: Option<u64>, splits: usize) -> crate::Result<KernelSearch> {
        self.found.reserve(FOUND_WORDS + splits * (SPLIT_WORDS + self.set_words))?;
        self.found.clear(FOUND_WORDS)?;
        let params = search.params;
        Ok(KernelSearch {
            features: self.features.address(0),
            drawn: drawn.unwrap_or(0),
            orders: self.orders.address(0),
            keys: self.keys.address(0),
            found: self.found.card.address(0),
            gradient_scale: search.scale.gradient,
            hessian_scale: search.scale.hessian,
            l1: params.l1,
            l2: params.l2,
            min_hessian: params.min_leaf_hessian,
            min_gain: params.min_gain,
            column_sample: params.column_sample,
            least_relative_gain: split::LEAST_RELATIVE_GAIN,
            level_smoothing: split::LEVEL_SMOOTHING,
            telling: split::TELLING,
            min_rows: params.min_leaf_rows as i64,
            telling_rows: split::FEWEST_TELLING_ROWS,
            count: self.features.len() as u32,
            drawn_count: search.drawn.map_or(self.features.len(), <[u32]>::len) as u32,
            key_count: (self.keys.len() / self.blocks) as u32,
            bins: self.bins as u32,
            depth: params.depth,
            thresholds: params.thresholds.unwrap_or(0) as u32,
            has_interactions: u32::from(!params.interactions.is_empty()),
            unused: 0,
        })
    }

    /// A block for each of some nodes, as far as `blocks` allows, with a thread for each feature.
    fn shape(&self, nodes: usize, blocks: usize) -> Launch {
        Launch::new(nodes.min(blocks) as u32, self.features.len().next_multiple_of(32).min(SEARCH_THREADS) as u32)
    }

    /// Waits for the root's sums and the splits, each with the index of the node that it lies under. It takes one wait if they
    /// are no more than `expected`.
    fn fetch(&mut self, expected: usize) -> crate::Result<(GradientSums, Vec<(usize, SubtreeSplit)>)> {
        fn take<T: Pod>(words: &mut &[u32]) -> T {
            let taken = words.split_off(..size_of::<T>() / 4).expect("the kernel wrote whole records");
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(taken))
        }
        let guess = FOUND_WORDS + expected * (SPLIT_WORDS + self.set_words.min(USUAL_SET_WORDS));
        let mut words = self.found.fetch(0..guess)?.to_vec();
        let Found { words: used, root } = take(&mut &words[..]);
        let end = FOUND_WORDS + used as usize;
        if end > guess {
            words.extend(self.found.fetch(guess..end)?);
        }
        let (mut rest, mut splits) = (&words[FOUND_WORDS..end], Vec::new());
        while !rest.is_empty() {
            let KernelSplit { owner, node, feature, words, first, last, gain, left } = take(&mut rest);
            let rule = match rest.split_off(..words as usize) {
                Some(set) if !set.is_empty() => Rule::Set(set.to_vec()),
                _ => Rule::Range { first: first as u16, last: last as u16 },
            };
            splits.push((owner as usize, SubtreeSplit { node, split: Split { feature, rule, gain }, left }));
        }
        Ok((root, splits))
    }
}

impl Device<'_> {
    fn card_search(&mut self) -> &mut CardSearch {
        self.search.as_mut().expect("the caller prepares a searcher first")
    }

    /// Packs some nodes, and the tree's features if it has drawn some.
    fn pack_nodes(&mut self, search: &Search, nodes: impl Iterator<Item = Node>) -> (Packed, Option<Packed>) {
        (self.parcel.pack(nodes), search.drawn.map(|drawn| self.parcel.pack(drawn.iter().copied())))
    }
}

impl Searcher for Device<'_> {
    fn prepare(&mut self, params: &TreeParams) -> Result<Limits> {
        let search = CardSearch::new(self.gpu, &self.module, (self.binned, &self.bins.columns.starts), params)?;
        Ok(Limits { batch: self.search.insert(search).batch, small_rows: SMALL_ROWS })
    }

    fn best_splits(&mut self, search: &Search, tree: &mut Tree, parents: Option<&[NodeId]>) -> Result<Vec<Candidate>> {
        let Plan { summed, subtracted, searched } = self.card_search().plan(search, tree, parents);
        if summed.is_empty() {
            return Ok(Vec::new());
        }
        // All tables go in the one copy that summing makes, since a second would have to wait for the first.
        let (stats, drawn) = self.pack_nodes(search, searched.iter().map(|&(node, _)| Node::of(tree.stats(node))));
        let homes = self.parcel.pack(searched.iter().map(|&(_, home)| home));
        let pairs = self.parcel.pack(subtracted.iter().copied());
        let destination = Destination::Pool(self.parcel.pack(summed.iter().map(|&(_, home)| [home, NONE])));
        let nodes: Vec<NodeId> = summed.iter().map(|&(node, _)| node).collect();
        // The nodes share no row, so their lists fit side by side.
        let listing = parents.and_then(|_| self.listings(tree, &nodes, self.rows).pop());
        self.queue_histograms(tree, &nodes, listing.as_ref(), destination)?;

        let (parcel, card) = (&self.parcel, self.search.as_mut().expect("it has made the plan"));
        card.subtract(self.gpu, parcel.arg(pairs), subtracted.len())?;
        let (settings, count) =
            (card.begin(search, drawn.map(|drawn| parcel.address(drawn)), searched.len())?, searched.len() as u32);
        let arguments =
            [Arg::value(&settings), Arg::value(&count), parcel.arg(stats), parcel.arg(homes), card.pool.arg()];
        card.best_splits.launch(card.shape(searched.len(), card.blocks), &arguments)?;
        let (root, mut splits) = card.fetch(searched.len())?;

        if parents.is_none() {
            tree.stats[ROOT as usize].sums = root;
        }
        splits.sort_by_key(|(owner, _)| searched[*owner].0);
        let candidates: Vec<Candidate> = splits
            .into_iter()
            .map(|(owner, SubtreeSplit { split, left, .. })| Candidate { node: searched[owner].0, split, left })
            .collect();
        let has_split = |node| candidates.binary_search_by_key(&node, |candidate| candidate.node).is_ok();
        card.keep(searched, |node| has_split(node) && tree.stats(node).depth + 1 < search.params.depth);
        Ok(candidates)
    }

    fn forget(&mut self, nodes: &[NodeId]) {
        let card = self.card_search();
        card.free.extend(nodes.iter().filter_map(|node| card.kept.remove(node)));
    }

    fn subtrees(&mut self, search: &Search, tree: &Tree, nodes: &[NodeId]) -> Result<Vec<Vec<SubtreeSplit>>> {
        let (gpu, card) = (self.gpu, self.card_search());
        let blocks = (SCRATCH_BYTES / (size_of::<GradientSums>() * card.bins)).clamp(1, card.blocks);
        if card.histograms.is_none() {
            card.histograms = Some(gpu.alloc(blocks * card.bins)?);
        }
        // A subtree has fewer splits than it has room for leaves.
        let leaf_rows = (search.params.min_leaf_rows as usize).max(1);
        let most_rows = (SCRATCH_BYTES / 4 / (SPLIT_WORDS + card.set_words)).saturating_mul(leaf_rows).max(SMALL_ROWS);
        let mut grown: Vec<Vec<SubtreeSplit>> = nodes.iter().map(|_| Vec::new()).collect();
        for listing in self.listings(tree, nodes, most_rows.min(self.rows)) {
            let roots = &nodes[listing.nodes.clone()];
            let (stats, drawn) = self.pack_nodes(search, roots.iter().map(|&node| Node::of(tree.stats(node))));
            let [starts, _] = self.collect(tree, nodes, &listing)?;
            let (parcel, card) = (&self.parcel, self.search.as_mut().expect("it has been used above"));
            let settings = card.begin(search, drawn.map(|drawn| parcel.address(drawn)), listing.end() / leaf_rows)?;
            let count = roots.len() as u32;
            let arguments = [
                [Arg::value(&settings), Arg::value(&count), parcel.arg(stats), parcel.arg(starts)].as_slice(),
                &[self.lists.arg(), self.bins.columns.bytes.arg()],
                &self.gradients.growing(self.output),
                &[super::optional(&card.histograms, 0)],
            ]
            .concat();
            card.subtrees.launch(card.shape(roots.len(), blocks), &arguments)?;
            // A subtree's splits come from one block, and so in their order.
            card.fetch(0)?.1.into_iter().for_each(|(owner, split)| grown[listing.nodes.start + owner].push(split));
        }
        Ok(grown)
    }
}

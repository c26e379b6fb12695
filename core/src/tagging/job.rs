//! Step 3, which any process can take part in: counts the ids in each cell of a cube.

use bytemuck::{Pod, Zeroable};

use super::batch::Batch;
use super::cube::Tree;
use super::partition::PartitionCounter;
use super::store::{Chain, Location, Store, read_array, write_array};
use super::{Resources, bytes_of, filled};
use crate::{Append, Host, Vec};

/// The pairs to count, in batches that are partitioned alike.
pub(super) struct Sources<H: Host> {
    /// The chains of one batch, then those of the next.
    chains: Vec<Chain, H>,
    /// The root cell of each combination of one batch, then of the next.
    cells: Vec<u32, H>,
    /// Where each batch starts in `cells`.
    starts: Vec<u32, H>,
}

impl<H: Host> Sources<H> {
    pub fn new(host: H) -> Self {
        Self { chains: Vec::new_in(host), cells: Vec::new_in(host), starts: Vec::new_in(host) }
    }

    /// Returns the root cells of the batch's combinations, for the caller to fill in.
    pub fn add(&mut self, batch: &Batch<H>) -> &mut [u32] {
        self.add_chains(&batch.pairs, batch.combinations.records as usize)
    }

    /// Adds pairs whose combinations are the root's cells themselves.
    pub fn add_translated(&mut self, pairs: &[Chain], cells: usize) {
        (0..).zip(self.add_chains(pairs, cells)).for_each(|(number, cell)| *cell = number);
    }

    fn add_chains(&mut self, pairs: &[Chain], combinations: usize) -> &mut [u32] {
        let start = self.cells.len();
        self.chains.append_slice(pairs);
        self.starts.push(start as u32);
        self.cells.reserve_exact(combinations);
        self.cells.resize(start + combinations, 0);
        &mut self.cells[start..]
    }

    pub fn clear(&mut self) {
        self.chains.clear();
        self.cells.clear();
        self.starts.clear();
    }

    pub fn bytes(&self) -> usize {
        bytes_of(&self.chains) + bytes_of(&self.cells)
    }

    /// The number of partitions, over all measures.
    fn units(&self) -> usize {
        self.chains.len() / self.starts.len().max(1)
    }

    /// Each batch's pairs in one partition, with the root cells of that batch's combinations.
    fn unit(&self, unit: usize) -> impl Iterator<Item = (Chain, Option<&[u32]>)> + Clone {
        let chains = self.chains[unit..].iter().step_by(self.units());
        chains
            .zip(&self.starts)
            .map(|(&chain, &start)| (chain, Some(&self.cells[start as usize..])))
    }
}

pub struct Job<H: Host> {
    pub(super) tree: Tree<H>,
    pub(super) sources: Sources<H>,
}

/// A job in a store, for other processes to read.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PublishedJob([Location; 5]);

impl<H: Host> Job<H> {
    pub fn publish(&self, store: &mut dyn Store) -> PublishedJob {
        PublishedJob([
            write_array(store, &self.tree.nodes),
            write_array(store, &self.tree.moves),
            write_array(store, &self.sources.chains),
            write_array(store, &self.sources.cells),
            write_array(store, &self.sources.starts),
        ])
    }

    pub fn read(
        PublishedJob([nodes, moves, chains, cells, starts]): PublishedJob,
        store: &mut dyn Store,
        host: H,
    ) -> Self {
        Self {
            tree: Tree {
                nodes: read_array(store, nodes, host),
                moves: read_array(store, moves, host),
            },
            sources: Sources {
                chains: read_array(store, chains, host),
                cells: read_array(store, cells, host),
                starts: read_array(store, starts, host),
            },
        }
    }

    /// Counts the partitions that `claim` hands this process. Between them, the processes must be
    /// handed each number from 0 once, in rising order.
    pub fn count(
        self,
        resources: &mut Resources<H>,
        mut claim: impl FnMut() -> usize,
    ) -> Counts<H> {
        let (cells, measures) = (self.tree.cells(), resources.shape.measures);
        let mut counts = Counts { cells, counts: filled(0, cells * measures, resources.host) };
        let partitions = self.sources.units() / measures;
        let mut counter = PartitionCounter::new(&self.tree, resources);
        let mut unit = claim();
        while unit < self.sources.units() {
            let measure = unit / partitions;
            counter.count(measure, self.sources.unit(unit), 1, resources);
            unit = claim();
            if unit / partitions != measure {
                counter.take_counts(&mut counts.counts[measure * cells..][..cells]);
            }
        }
        counts
    }
}

/// The number of ids of each measure in each cell. No id is in two partitions, so the counts of
/// different processes add up.
pub struct Counts<H: Host> {
    cells: usize,
    counts: Vec<u32, H>,
}

impl<H: Host> Counts<H> {
    #[inline]
    pub fn get(&self, measure: usize, cell: usize) -> u32 {
        self.counts[measure * self.cells + cell]
    }

    pub fn publish(&self, store: &mut dyn Store) -> Location {
        write_array(store, &self.counts)
    }

    pub fn add_published(&mut self, published: Location, store: &mut dyn Store) {
        let host = *self.counts.allocator();
        for (count, other) in self.counts.iter_mut().zip(read_array(store, published, host)) {
            *count = host.add_ids(*count, other);
        }
    }
}

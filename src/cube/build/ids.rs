//! Turns the keys that a distinct count counts into ids.

use tally_core::Vec;
use tally_core::cube::{IdSpace, Keys, Numbering, Same};

use super::chunk::Rows;
use super::parts::Builder;
use super::recipe::{Form, Input, Recipe};
use super::segments::Spooled;
use super::spool::RowSpool;
use crate::cube::storage::Store;
use crate::key::Kind;
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;

/// An input whose keys are being numbered.
struct Counted {
    fact: usize,
    batch: Rows,
    numbering: Numbering<Context>,
}

impl Builder<'_> {
    /// For the rows of one chunk.
    pub(super) fn assign_ids(&mut self, fact: usize, keys: &Keys<Context>) -> Vec<u32, Context> {
        let table_rows = self.table_rows;
        self.with_id_space(fact, |space, same, store| space.assign(keys, table_rows, same, store))
    }

    /// For all of `segments`. The spool then gives ids in place of keys, and the recipe expects them.
    /// `bytes` are what the values of each input take.
    pub fn number(
        &mut self,
        recipe: &mut Recipe,
        (spool, segments): (&mut RowSpool, &mut [Spooled]),
        bytes: &[u64],
    ) {
        let mut rows = 0;
        for Spooled { pile, .. } in segments.iter_mut() {
            (pile.first_row, rows) = (rows, rows + pile.rows);
        }
        Scratch::once(|| {
            let (context, memory) = (Context::current(), self.budget / 3 * 2);
            let start = |(input, &bytes): (&mut Input, _)| {
                let Form::Key(fact) = input.form else { return None };
                input.form = Form::Id;
                let is_opaque = self.with_id_space(fact, |_, same, _| same.is_some());
                let numbering = Numbering::new((rows, bytes), is_opaque, memory, context);
                Some(Counted { fact, batch: Rows::Keys(Keys::new(context)), numbering })
            };
            let mut inputs: std::vec::Vec<_> =
                recipe.inputs.iter_mut().zip(bytes).map(start).collect();
            let Some(batch_bytes) = (memory / 4).checked_div(inputs.iter().flatten().count())
            else {
                return;
            };
            for segment in segments {
                let mut rows = spool.rows_of(&segment.pile);
                while rows.next(|input, key| {
                    if let Some(counted) = &mut inputs[input] {
                        counted.batch.push(key);
                        if counted.batch.keys().memory() > batch_bytes {
                            self.end_batch(counted);
                        }
                    }
                }) {}
            }
            inputs.iter_mut().flatten().for_each(|counted| self.end_batch(counted));
            for (input, counted) in inputs.into_iter().enumerate() {
                let Some(Counted { fact, numbering, .. }) = counted else { continue };
                self.with_id_space(fact, |space, same, store| {
                    numbering.finish(space, same, store, |ids| spool.append_ids(input, ids));
                });
            }
        });
        self.store.end_segment();
    }

    #[cold]
    fn end_batch(&mut self, Counted { fact, batch, numbering }: &mut Counted) {
        let space = self.id_spaces.get_mut(fact).expect("it was made with the numbering");
        numbering.add(batch.keys(), space, self.table_rows, self.store);
        *batch = Rows::Keys(Keys::new(batch.keys().host()));
    }

    fn with_id_space<T>(
        &mut self,
        fact: usize,
        work: impl FnOnce(&mut IdSpace, Same, &mut Store) -> T,
    ) -> T {
        let mut key_type = self.definition.facts[fact].key_type(Context::current());
        let kind = key_type.kind();
        // SAFETY: an opaque key is a hash of eight bytes, and then the image of a value.
        let mut equal = |a: &[u8], b: &[u8]| unsafe { key_type.equal(&a[8..], &b[8..]) };
        let same: Same = if kind == Kind::Opaque { Some(&mut equal) } else { None };
        let space = self.id_spaces.entry(fact).or_insert_with(|| IdSpace::new(kind == Kind::Word));
        work(space, same, self.store)
    }
}

//! Deciding which values of a row to compress, move out, patch or delete.

use super::revise::{self, Offer, Revision};
use super::store::Store;
use crate::counters::{self, Event};
use crate::pg::tuple::slot::Tuple;
use crate::pg::tuple::varlena::{Fields, Storage, Varlena};
use crate::table::insert::InsertOptions;
use crate::table::writer::Writer;
use storage::page::LARGEST_ROW;
use storage::row::varlena::EXTERNAL_SIZE;
use storage::row::{Header, Row, aligned};
use storage::toast::{self, Pointer, ValuePointer};

/// What the toaster has decided. Deciding writes nothing.
pub struct Plan<'a> {
    writer: Writer<'a>,
    header: Header,
    fields: Fields<'a>,
    /// One for each column.
    columns: Vec<Column<'a>>,
}

#[derive(Default)]
struct Column<'a> {
    /// The old version's value, unless the new version keeps it.
    old: Option<Pointer>,
    /// The old version's value, if the new version keeps it.
    kept: Option<Pointer>,
    /// Where the new value was fetched from.
    origin: Option<Pointer>,
    /// Compressing the value has been considered.
    tried: bool,
    /// How to store the value by means of the old one, should it leave the row.
    offer: Option<Offer>,
    outcome: Outcome<'a>,
}

#[derive(Default)]
enum Outcome<'a> {
    /// The field is stored as it is.
    #[default]
    InRow,
    MovedOut(Varlena<'a>),
    Revised(Revision),
}

/// Shrinks `new` in heap's order, so that the same values end up compressed and out of line.
pub fn plan<'a>(writer: &Writer<'a>, new: &'a Tuple, old: Option<Row<'a>>) -> Plan<'a> {
    let relation = writer.relation;
    let columns = relation.layouts().map(|_| Column::default()).collect();
    let mut plan =
        Plan { writer: *writer, header: new.row().header(), fields: Fields::of(relation, new), columns };
    for (index, pointer) in old.into_iter().flat_map(|old| toast::pointers(old, relation.layouts())) {
        plan.columns[index].old = Some(pointer);
    }
    (0..plan.columns.len()).for_each(|index| plan.take_in(index));

    let (target, can_move) = (relation.toast_target(), relation.toast_table().is_some());
    let (ordinary, main) = ([Storage::Extended, Storage::External], [Storage::Main]);
    while let Some(index) = plan.largest(target, &ordinary, true) {
        // A value that alone overfills the row goes at once, which may spare the others compression.
        if !plan.shrink(index, target) && can_move {
            plan.move_out(index);
        }
    }
    while can_move && let Some(index) = plan.largest(target, &ordinary, false) {
        plan.move_out(index);
    }
    while let Some(index) = plan.largest(target, &main, true) {
        plan.shrink(index, LARGEST_ROW);
    }
    while can_move && let Some(index) = plan.largest(LARGEST_ROW, &main, false) {
        plan.move_out(index);
    }
    if let Some(old) = old {
        (0..plan.columns.len()).for_each(|index| plan.bring_back(index, old));
    }
    if plan.fields.row_len() > LARGEST_ROW {
        (0..plan.columns.len()).for_each(|index| plan.compress_again(index));
    }
    plan
}

impl Plan<'_> {
    /// A stored row may point only to its own values, so any other is fetched.
    fn take_in(&mut self, index: usize) {
        let Some(value) = self.fields.get(index).filter(|value| value.is_external()) else { return };
        let (column, pointer) = (&mut self.columns[index], Pointer::parse(value.bytes()));
        column.kept = column.old.take_if(|old| Some(*old) == pointer);
        if column.kept.is_none() {
            column.origin = pointer;
            let is_plain = self.fields.policy(index).0 == Storage::Plain;
            self.fields.replace(index, if is_plain { value.expand() } else { value.fetch() });
        }
    }

    fn size(&self, index: usize) -> usize {
        self.fields.get(index).map_or(0, |value| value.bytes().len())
    }

    /// While the row is longer than `target`: its largest value that a pointer would be shorter than.
    fn largest(&self, target: usize, storages: &[Storage], to_compress: bool) -> Option<usize> {
        if self.fields.row_len() <= target {
            return None;
        }
        let is_spent = |index: usize| {
            self.columns[index].tried || self.fields.get(index).is_some_and(Varlena::is_compressed)
        };
        (0..self.columns.len())
            .rev()
            .filter(|&index| self.size(index) > aligned(EXTERNAL_SIZE))
            .filter(|&index| {
                storages.contains(&self.fields.policy(index).0) && !(to_compress && is_spent(index))
            })
            .max_by_key(|&index| self.size(index))
    }

    /// Returns whether the value, if it is still in the row, would by itself fit one of `limit` bytes.
    ///
    /// One that can be patched, and is sure not to fit, is never compressed. That is most of what a patch
    /// saves in time.
    fn shrink(&mut self, index: usize, limit: usize) -> bool {
        let (storage, method) = self.fields.policy(index);
        let room = limit.saturating_sub(self.fields.header_len());
        self.compare(index);
        if self.columns[index].offer.as_ref().is_some_and(|offer| offer.least_plain_len > room) {
            self.move_out(index);
            return true;
        }
        let value = self.fields.get(index).filter(|_| storage != Storage::External);
        if let Some(compressed) = value.and_then(|value| value.compress(method)) {
            self.fields.replace(index, compressed);
        }
        self.size(index) <= room
    }

    fn move_out(&mut self, index: usize) {
        self.compare(index);
        let column = &mut self.columns[index];
        if let Some(offer) = column.offer.take()
            && let Some(old) = column.old.take()
        {
            column.outcome = Outcome::Revised(offer.revision);
            self.fields.replace(index, Varlena::pointer_to(old));
        } else {
            let placeholder = Pointer { value: ValuePointer::uncompressed(0, 0), table: 0 };
            column.outcome = Outcome::MovedOut(self.fields.replace(index, Varlena::pointer_to(placeholder)));
        }
    }

    /// Looks, once, for a way to store a value by means of the old one.
    fn compare(&mut self, index: usize) {
        let column = &mut self.columns[index];
        if !std::mem::replace(&mut column.tried, true)
            && let (Some(old), Some(new)) = (column.old, self.fields.get(index))
            && revise::is_allowed(&self.writer)
        {
            column.offer = revise::revise(self.writer.relation, old.value, new, self.fields.policy(index));
        }
    }

    /// Version 1.0 moved values out that heap keeps in their row, compressed. Such a value fits both the `old`
    /// version and the new one. Any other is marked where that is possible, so that it is not looked at again.
    fn bring_back(&mut self, index: usize, old: Row<'_>) {
        let Some(kept) = self.columns[index].kept else { return };
        let len = self.fields.row_len().max(old.bytes().len());
        let room = (self.writer.relation.toast_target() + EXTERNAL_SIZE).saturating_sub(len);
        if !kept.value.may_belong_in(room) {
            return;
        }
        let (_, method) = self.fields.policy(index);
        if revise::may_have_moved_values(&old.header())
            && let Some(value) = revise::for_its_row(self.writer.relation, kept.value, method, room)
        {
            self.fields.replace(index, value);
            self.columns[index].old = Some(kept);
        } else if kept.value.method().is_none() {
            let value = ValuePointer::uncompressed(kept.value.value_id, kept.value.data_len());
            self.fields.replace(index, Varlena::pointer_to(Pointer { value, ..kept }));
        }
    }

    /// The last resort for such a value in a column whose storage has since become `plain`.
    fn compress_again(&mut self, index: usize) {
        let (storage, method) = self.fields.policy(index);
        if storage == Storage::Plain
            && self.columns[index].origin.is_some()
            && let Some(compressed) = self.fields.get(index).and_then(|value| value.compress(method))
            && compressed.bytes().len() <= self.writer.relation.toast_target()
        {
            self.fields.replace(index, compressed);
        }
    }

    /// Whether carrying it out changes the TOAST table, so that the old row must be locked first.
    pub fn writes(&self) -> bool {
        self.columns.iter().any(|column| {
            column.old.is_some()
                || !matches!(column.outcome, Outcome::InRow | Outcome::Revised(Revision::Same))
        })
    }

    /// Returns the row to store. Its header differs from the given row's only in shape.
    pub fn carry_out(mut self, options: &InsertOptions) -> Tuple {
        self.columns.iter().filter_map(Column::event).for_each(counters::note);
        if self.writes() {
            Store::with(&self.writer, options, |store| {
                for (index, column) in self.columns.iter().enumerate() {
                    if let Some(pointer) = column.write(store) {
                        self.fields.replace(index, Varlena::pointer_to(pointer));
                    }
                }
            });
        }
        let mut tuple = self.fields.to_tuple();
        tuple.set_header(&self.header);
        tuple
    }
}

impl Column<'_> {
    fn event(&self) -> Option<Event> {
        match self.outcome {
            Outcome::InRow => None,
            Outcome::MovedOut(_) => self.old.map(|_| Event::ToastRewritten),
            Outcome::Revised(Revision::Same) => Some(Event::ToastUnchanged),
            Outcome::Revised(Revision::Patch { .. }) => Some(Event::ToastPatch),
        }
    }

    /// Returns the pointer to what it stored, if anything.
    fn write(&self, store: &Store) -> Option<Pointer> {
        if let Some(old) = self.old {
            store.delete(old.value.value_id, false);
        }
        let value = match &self.outcome {
            Outcome::InRow | Outcome::Revised(Revision::Same) => return None,
            Outcome::MovedOut(value) => store.add(value, self.origin),
            Outcome::Revised(Revision::Patch { stored, result_len, predecessor }) => {
                ValuePointer::uncompressed(store.add_patch(stored, predecessor), *result_len)
            }
        };
        Some(Pointer { value, table: store.table_oid() })
    }
}

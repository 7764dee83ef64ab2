//! A leaf's entries as plain values, and what core's records do to a page.

use fastrand::Rng;
use wal_delta_storage::ids::{Line, Tid};
use wal_delta_storage::leaf::page::{LeafMut, flag};
use wal_delta_storage::leaf::{Leaf, Links, Tuple};
use wal_delta_storage::page::{PAGE_SIZE, PageBytes};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: Vec<u8>,
    pub rows: Vec<Tid>,
}

impl Entry {
    /// With several rows if `list`.
    pub fn random(rng: &mut Rng, list: bool) -> Entry {
        let (words, count) =
            (if rng.u8(..8) == 0 { rng.usize(1..30) } else { 1 }, if list { rng.usize(2..60) } else { 1 });
        let key = (0..8 * words).map(|_| rng.u8(..)).collect();
        Entry { key, rows: (0..count).map(|_| Tid { block: rng.u32(..), line: rng.u16(1..292) }).collect() }
    }

    /// As an index tuple.
    pub fn bytes(&self) -> Vec<u8> {
        let (list_at, count) = (8 + self.key.len(), self.rows.len());
        let (address, list, flags) = match self.rows[..] {
            [only] => (only, &[][..], 0),
            _ => (Tid { block: list_at as u32, line: 0x2000 | count as u16 }, &self.rows[..], 0x2000),
        };
        let size = (list_at + 6 * list.len()).next_multiple_of(8);
        let mut bytes = [&address.to_bytes()[..], &(flags | size as u16).to_le_bytes(), &self.key].concat();
        bytes.extend(list.iter().flat_map(|row| row.to_bytes()));
        bytes.resize(size, 0);
        bytes
    }
}

pub fn page_of(links: Links, entries: &[Entry]) -> PageBytes {
    let (mut page, tuples) = ([0; PAGE_SIZE], entries.iter().map(Entry::bytes).collect::<Vec<_>>());
    assert!(LeafMut(&mut page).build(links, tuples.iter().map(|bytes| Tuple::first_in(bytes).unwrap())));
    page
}

pub const LINKS: Links = Links { left: 7, right: 9, flags: flag::LEAF, cycle: 0 };

/// `None` if a line is damaged.
pub fn entries_of(page: &PageBytes) -> Option<Vec<Entry>> {
    (1..=Leaf(page).lines()).map(|line| entry_at(page, line)).collect()
}

fn entry_at(page: &PageBytes, line: Line) -> Option<Entry> {
    let tuple = Leaf(page).tuple(line)?;
    let key_end = if tuple.list().is_some() {
        usize::from(u16::from_le_bytes([tuple.bytes()[2], tuple.bytes()[3]]))
    } else {
        tuple.bytes().len()
    };
    Some(Entry { key: tuple.bytes().get(8..key_end)?.to_vec(), rows: tuple.rows().collect() })
}

/// One of core's records.
#[derive(Clone)]
pub enum Operation {
    Insert(Line, Entry),
    /// The row goes into the list at this line, whose last row gets the next line.
    SplitList(Line, usize, Tid),
    /// Removes these lines and packs the rest, as deletion, vacuum and a split all do.
    Remove(Vec<Line>),
    Relink(u32),
}

impl Operation {
    pub fn apply_to_entries(&self, entries: &mut Vec<Entry>) {
        match self {
            Operation::Insert(line, entry) => entries.insert(usize::from(*line) - 1, entry.clone()),
            Operation::SplitList(line, position, row) => {
                let last = swap(&mut entries[usize::from(*line) - 1], *position, *row);
                entries.insert(usize::from(*line), last);
            }
            Operation::Remove(lines) => {
                lines.iter().rev().for_each(|&line| drop(entries.remove(usize::from(line) - 1)))
            }
            Operation::Relink(_) => {}
        }
    }

    /// `None` where core would stop recovery.
    pub fn apply_to_page(&self, page: &mut PageBytes) -> Option<()> {
        let insert = |page: &mut PageBytes, line, entry: &Entry| {
            (Leaf(page).has_sound_header() && LeafMut(page).insert(line, Tuple::first_in(&entry.bytes())?))
                .then_some(())
        };
        match self {
            Operation::Insert(line, entry) => insert(page, *line, entry)?,
            Operation::SplitList(line, position, row) => {
                let mut list = entry_at(page, *line).filter(|list| list.rows.len() > *position)?;
                let last = swap(&mut list, *position, *row);
                LeafMut(page).replace(*line, Tuple::first_in(&list.bytes())?).then_some(())?;
                insert(page, line + 1, &last)?;
            }
            Operation::Remove(_) => {
                let mut entries = entries_of(page).filter(|_| Leaf(page).is_proved())?;
                self.apply_to_entries(&mut entries);
                let (old, mut new) = (Leaf(page), page_of(Leaf(page).links(), &entries));
                LeafMut(&mut new).set_mark(old.mark());
                LeafMut(&mut new).set_lsn(old.lsn());
                *page = new;
            }
            Operation::Relink(left) => {
                let links = Links { left: *left, ..Leaf(page).links() };
                LeafMut(page).set_links(links);
            }
        }
        Some(())
    }
}

fn swap(list: &mut Entry, position: usize, row: Tid) -> Entry {
    list.rows.insert(position, row);
    Entry { key: list.key.clone(), rows: list.rows.pop().into_iter().collect() }
}

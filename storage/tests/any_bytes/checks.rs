//! What must hold for any input at all. The property tests and the targets in `fuzz/` both run these.

use wal_delta_storage::delta::{self, Encoder};
use wal_delta_storage::ids::{CommandId, MultiId, Xid};
use wal_delta_storage::mvcc::chain;
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::mvcc::xact::{Holder, LockMode, Transactions};
use wal_delta_storage::page::space::{Reserve, Space};
use wal_delta_storage::page::{Editor, Form, PAGE_SIZE, Page, PageBytes, PageMut, Pointer, SPECIAL};
use wal_delta_storage::row::columns::{self, Column, Cursor, Layout};
use wal_delta_storage::row::{Command, HEADER_SIZE, Header, Row};
use wal_delta_storage::toast::ValuePointer;
use wal_delta_storage::toast::patch::{Patch, Reader};
use wal_delta_storage::upkeep::moves::{self, Room};
use wal_delta_storage::upkeep::rebuild;
use wal_delta_storage::upkeep::verify::{IdRange, Verifier};
use wal_delta_storage::upkeep::{convert, prune};
use wal_delta_storage::wal::apply::{Origin, Unlogged, apply, end_old_version};
use wal_delta_storage::wal::mask;
use wal_delta_storage::wal::record::{CleanupPlan, Kind, Logged, Record};
use wal_delta_storage::wal::repair;

const IDS: IdRange = IdRange {
    oldest_xid: Xid(3),
    next_xid: Xid(1 << 31),
    oldest_multi: MultiId(1),
    next_multi: MultiId(1 << 31),
};

/// Gives every ID a fate, since damaged rows can hold any.
struct ByRemainder;

impl Transactions for ByRemainder {
    fn is_mine(&self, xid: Xid) -> bool {
        xid.0 % 8 == 7
    }
    fn is_running(&self, xid: Xid) -> bool {
        xid.0 % 8 >= 6
    }
    fn did_commit(&self, xid: Xid) -> bool {
        xid.0 % 8 < 5
    }
    fn members(&self, multi: MultiId, lock_only: bool) -> Vec<Holder> {
        vec![Holder { xid: Xid(multi.0), mode: LockMode::NoKeyExclusive, writes: !lock_only }]
    }
    fn create_multi(&self, _: &[Holder]) -> MultiId {
        MultiId(1)
    }
    fn inserting_command(&self, row: &Header) -> CommandId {
        row.command
    }
    fn deleting_command(&self, row: &Header) -> CommandId {
        row.command
    }
}

const ORIGIN: Origin = Origin { xid: Xid(100), block: 1, unlogged: UNLOGGED };
const UNLOGGED: Unlogged = Unlogged { inserting: 0, deleting: Command { id: 0, combo: false }, token: None };

fn redo(logged: &Logged<'_>, page: &mut PageBytes, old: Option<&mut PageBytes>) -> bool {
    let applied = apply(&logged.record, ORIGIN, &mut Editor::blind(page, logged.form), old.as_deref());
    match (&logged.record, old) {
        (Record::Update(update), Some(old)) => {
            applied.and(end_old_version(update, ORIGIN, &mut Editor::blind(old, logged.form))).is_ok()
        }
        _ => applied.is_ok(),
    }
}

/// Whether a record applies depends on the record alone (R1), and it never touches the page's
/// identity or its local flags (R10).
pub fn record(info: u8, payload: &[u8], page: &PageBytes) {
    let Ok(logged) = Logged::parse(info, payload) else { return };
    assert!(!logged.record.to_string().is_empty());
    for two_pages in [false, true] {
        let outcomes = [*page, [0; PAGE_SIZE], [0xff; PAGE_SIZE]].map(|before| {
            let (mut main, mut old) = (before, before);
            let applied = redo(&logged, &mut main, two_pages.then_some(&mut old));
            for after in [&main, &old] {
                assert_eq!(after[..10], before[..10]);
                assert!(
                    logged.form == Form::Heap || after[SPECIAL..SPECIAL + 4] == before[SPECIAL..SPECIAL + 4]
                );
            }
            applied
        });
        assert_eq!(outcomes, [outcomes[0]; 3]);
    }
}

/// Whether a delta decodes does not depend on the source's content, and one that does fills its
/// target. Any two inputs also survive a round trip.
pub fn delta(source: &[u8], bytes: &[u8], target_len: usize) {
    let (mut first, mut second) = (vec![0; target_len], vec![0xff; target_len]);
    let outcome = delta::decode(source, bytes, &mut first);
    assert_eq!(outcome, delta::decode(&vec![7; source.len()], bytes, &mut second.clone()));
    if outcome.is_ok() {
        assert_eq!(delta::decode(source, bytes, &mut second), Ok(()));
        assert_eq!(first, second);
    }
    for target in [bytes, &first] {
        let (mut encoded, mut out) = (Vec::new(), vec![0; target.len()]);
        if Encoder::default().encode(source, target, &[], &mut encoded) {
            assert!(encoded.len() < target.len());
            assert_eq!(delta::decode(source, &encoded, &mut out), Ok(()));
            assert_eq!(out, target);
        }
    }
}

/// Reads `bytes` as a stored patch, and then as the delta inside one with a right checksum. A slice
/// of the result, made from only the spans of the base that it asks for, agrees with the whole.
pub fn patch(base: &[u8], bytes: &[u8], result_len: usize, slice: [usize; 2]) {
    if let Ok(patch) = Patch::parse(bytes) {
        assert_eq!(patch.encode(), bytes);
    }
    let pointer = ValuePointer { value_id: 1, raw_size: base.len() as u32 + 4, ext_info: base.len() as u32 };
    let stored = Patch::new(pointer, base, result_len, 0, bytes).unwrap().encode();
    let patch = Patch::parse(&stored).unwrap();
    let mut whole = vec![0; result_len];
    let valid = patch.apply(base, &mut whole).is_ok();

    let start = slice[0] % (result_len + 1);
    let slice = start..start + slice[1] % (result_len - start + 1);
    let mut part = vec![0; slice.len()];
    let outcome = Reader::new(patch, start, &mut part).and_then(|reader| reader.finish_with(base));
    if valid {
        assert_eq!(outcome, Ok(()));
        assert_eq!(part, whole[slice]);
    }
}

/// Every reader of a page ends, and what it builds from a page that it accepts is acceptable too.
pub fn page(bytes: &PageBytes) {
    mask::mask(&mut bytes.clone(), 1);
    repair::admit(&mut bytes.clone(), repair::Found::BadChecksum);
    let verifier = Verifier { xacts: &ByRemainder, ids: IDS, layouts: &[Layout { len: -1, align: 4 }; 8] };
    let faults = verifier.faults(bytes, 3);
    let Ok(page) = Page::new(bytes) else { return assert_eq!(faults.len(), 1) };
    if let Some(line) = faults.iter().find_map(|fault| fault.0) {
        let mended = rebuild::without_line(&page, line, &IDS, &ByRemainder).unwrap();
        assert!(verifier.faults(&mended, 0).iter().all(|fault| fault.0 != Some(line)));
    }
    page.rows().flatten().for_each(|stored| row_columns(stored.row));
    if let Ok(roots) = chain::roots(page, &ByRemainder) {
        assert!(roots.iter().all(|&root| root <= page.lines()));
    }
    if page.is_new() {
        return;
    }
    _ = repair::prove(page, |_, _| {});
    let converted =
        if page.form() == Form::Heap { convert::adopted(&page) } else { convert::released(&page).map(Some) };
    if let Ok(Some(converted)) = converted {
        assert_eq!(Page::new(&converted).and_then(|page| page.check_digest()), Ok(()));
    }
    placement(page);
    pruning(page, true);
    pruning(page, false);
    let damaged = (1..=page.lines()).filter(|&line| page.row(line).is_err());
    let discarded: Vec<_> = damaged.map(|line| (line, Pointer::Dead)).collect();
    let mended = rebuild::with_pointers(&page, &discarded).unwrap();
    assert_eq!(Page::new(&mended).unwrap().check_digest(), Ok(()));
}

fn row_columns(row: Row<'_>) {
    let layouts = [(-1, 4), (4, 4), (-2, 1), (1, 1), (-1, 8), (8, 8), (-1, 4)];
    let layouts = layouts.map(|(len, align)| Layout { len, align });
    let (mut cursor, mut end) = (Cursor::new(row), HEADER_SIZE);
    for layout in layouts {
        if let Column::At(range) = cursor.step(layout) {
            assert!(end <= range.start && range.start < range.end && range.end <= row.bytes().len());
            end = range.end;
        }
    }
    let mut anchors = Vec::new();
    columns::anchors(row, row, layouts.into_iter(), &mut anchors);
    assert!(anchors.is_empty());
}

fn placement(page: Page<'_>) {
    for (mut space, len) in [Space::of(&page), Space::exact(&page)].into_iter().flatten().zip([24, 300]) {
        assert!(space.largest() <= space.advertised() && space.total() < PAGE_SIZE);
        assert!(!space.admits(len, Reserve::OneRow) || space.fits(len));
        let mut taken: Vec<_> = (page.rows().flatten())
            .map(|stored| stored.offset.get()..stored.offset.get() + stored.row.bytes().len())
            .collect();
        for place in std::iter::from_fn(|| space.take(&page, len)).take(8) {
            let new = place.offset.get()..place.offset.get() + len;
            assert_eq!(page.pointer(place.line), Pointer::Unused);
            assert!(
                new.end <= page.end() && taken.iter().all(|old| old.end <= new.start || new.end <= old.start)
            );
            taken.push(new);
        }
    }
}

/// A record that does not apply would stop the primary, and then every replay.
fn pruning(page: Page<'_>, indexed: bool) {
    let Ok(pruning) = prune::plan(page, &ByRemainder, |xid| xid.0 % 8 < 4, indexed) else { return };
    let (epoch, room) =
        (Epoch { redo: 1, first_xid: Xid(100) }, if indexed { Room::ForUpdate } else { Room::ForRow(2000) });
    let Ok(moves) = moves::plan(page, ORIGIN.block, &pruning, epoch, room) else { return };
    let mut payload = Vec::new();
    CleanupPlan {
        block: ORIGIN.block,
        moves: &moves,
        page,
        pruning: &pruning,
        freezes: &[],
        horizon: Xid::INVALID,
        trim_lines: indexed,
    }
    .encode(&mut payload);
    let mut after = *page.bytes();
    let mut editor = Editor::new(&mut after);
    assert_eq!(apply(&Record::decode(Kind::Cleanup, &payload).unwrap(), ORIGIN, &mut editor, None), Ok(()));
    editor.finish();
    let after = Page::new(&after).unwrap();
    assert_eq!(after.rows().flatten().count(), pruning.survivors.len());
    assert_eq!(after.check_digest(), page.check_digest());
}

/// Spreads a short input over the parts of a page that readers look at: the header's bounds and
/// flags, line pointers from the front, and rows up to the special area.
pub fn page_from(input: &[u8]) -> PageBytes {
    let mut bytes = [0; PAGE_SIZE];
    PageMut(&mut bytes).init(Form::Current);
    let Some((head, rest)) = input[..input.len().min(SPECIAL - 24)].split_first_chunk::<8>() else {
        return bytes;
    };
    bytes[10..16].copy_from_slice(&head[..6]);
    bytes[PAGE_SIZE - 2..].copy_from_slice(&head[6..]);
    let lower = usize::from(u16::from_le_bytes([head[2], head[3]]));
    let (pointers, rows) = rest.split_at(lower.saturating_sub(24).min(rest.len()));
    bytes[24..24 + pointers.len()].copy_from_slice(pointers);
    bytes[SPECIAL - rows.len()..SPECIAL].copy_from_slice(rows);
    bytes
}

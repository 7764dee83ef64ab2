//! Every single bit of a repaired page, flipped in turn, gives the right rows or an error (R10).

use crate::support::sheet::{Sheet, noise};
use crate::support::xacts::Xacts;
use std::collections::BTreeMap;
use wal_delta_storage::ids::{Line, Xid};
use wal_delta_storage::mvcc::freeze::Freeze;
use wal_delta_storage::mvcc::locking::xmax_of;
use wal_delta_storage::mvcc::xact::{Fate, Holder, LockMode};
use wal_delta_storage::page::space::Space;
use wal_delta_storage::page::{Damage, Flag, PAGE_SIZE, Page, PageBytes, PageMut, Pointer, SPECIAL};
use wal_delta_storage::row::{Command, Header, Xmax, info};
use wal_delta_storage::wal::record::{Kind, Link};
use wal_delta_storage::wal::repair::{flag, prove};

/// Update chains, a redirect, a dead line, an aborted update, a lock, a multixact and frozen rows, with hints.
fn busy_page(seed: u32) -> Sheet {
    let (mut sheet, xacts) = (Sheet::new(), Xacts::with([(40, Fate::Aborted)]));
    (1..=40).for_each(|line| _ = sheet.insert(10, &noise(seed + line, 20 + 5 * line as usize)));
    let second = sheet.update(11, 1, &noise(seed, 25)).unwrap();
    sheet.delete(12, 2);
    sheet.prune(&xacts, 20, true);
    let third = sheet.update(30, second, &noise(seed + 1, 30)).unwrap();
    sheet.update(31, third, &noise(seed + 2, 30)).unwrap();
    sheet.delete(32, 3);
    sheet.update(40, 4, &noise(seed + 3, 40)).unwrap();
    sheet.mark(Kind::Lock, 5, Xmax::key_sharer(Xid(41)), Link::Own);
    let sharers = [42, 43].map(|xid| Holder { xid: Xid(xid), mode: LockMode::Share, writes: false });
    sheet.mark(Kind::Lock, 6, xmax_of(&sharers, &xacts), Link::Own);
    (20..=40).for_each(|line| freeze(&mut sheet, line));
    (3..12).for_each(|line| sheet.edit(line, |header| header.infomask |= info::XMIN_COMMITTED));
    sheet.edit(3, |header| header.infomask |= info::XMAX_COMMITTED);
    sheet.edit(4, |header| header.infomask |= info::XMAX_INVALID);
    sheet
}

fn settled_page(seed: u32) -> Sheet {
    let mut sheet = Sheet::new();
    while let Some(line) = sheet.insert(10, &noise(seed, 9)) {
        freeze(&mut sheet, line);
    }
    sheet.change(|page| page.page.set_flag(Flag::AllVisible, true));
    sheet
}

fn freeze(sheet: &mut Sheet, line: Line) {
    let offset = sheet.row(line).offset;
    sheet.change(|page| {
        page.edit_header(offset, |header| Freeze { xmin: true, xmax: None }.apply(header)).unwrap()
    });
}

type Contents = (bool, usize, Vec<Pointer>, Vec<(Header, Vec<u8>)>);

/// All that a query or a later record can learn from a flagged page, hints included.
fn as_read(mut bytes: PageBytes) -> Result<Contents, Damage> {
    flag(&mut bytes);
    let flagged = bytes;
    prove(Page::new(&flagged)?, |offset, infomask| {
        PageMut(&mut bytes).edit_header(offset, |header| header.infomask = infomask);
    })?;
    let page = Page::new(&bytes)?;
    Space::exact(&page)?;
    let rows = page.rows().flatten().map(|stored| {
        // Commands matter only to a transaction that the crash has ended, and a link only with an xmax.
        let mut header = stored.row.header();
        header.set_command(Command::default());
        header.ctid = if header.raw_xmax == 0 { Default::default() } else { header.ctid };
        (header, stored.row.body().to_vec())
    });
    let pointers = (1..=page.lines()).map(|line| page.pointer(line)).collect();
    Ok((page.has(Flag::AllVisible), page.upper(), pointers, rows.collect()))
}

/// The field that a bit belongs to. Each flag of a row counts as a field.
fn field(page: Page<'_>, at: usize, bit: usize) -> String {
    let within = |start: usize, len: usize| at.checked_sub(start).filter(|&within| within < len);
    match page.rows().flatten().find_map(|stored| within(stored.offset.get(), stored.row.bytes().len())) {
        Some(at @ 18..22) => format!("row byte {at} bit {bit}"),
        Some(at) => format!("row byte {}", at.min(23)),
        None if (24..SPECIAL).contains(&at) => format!("line pointer byte {}", at % 4),
        None => format!("page byte {at} bit {bit}"),
    }
}

#[test]
fn no_field_is_missed() {
    let (mut caught, mut missed) = (0, BTreeMap::<String, u32>::new());
    for sheet in (0..3).flat_map(|seed| [busy_page(100 * seed), settled_page(seed)]) {
        let right = as_read(*sheet.bytes).unwrap();
        for (at, bit) in (0..PAGE_SIZE).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
            let mut bytes = *sheet.bytes;
            bytes[at] ^= 1 << bit;
            match as_read(bytes) {
                Err(_) => caught += 1,
                Ok(found) if found == right => {}
                Ok(_) => *missed.entry(field(sheet.page(), at, bit)).or_default() += 1,
            }
        }
    }
    println!("{caught} flips were reported, and these were missed: {missed:?}");
    // Chance misses one in 65,536. A field that the digest left out would be missed on each of three like pages.
    assert!(caught > 200_000 && missed.values().sum::<u32>() <= 3 * caught / 65_536, "{missed:?}");
    assert!(missed.iter().all(|(field, &count)| count < 3 || field == "row byte 23"), "{missed:?}");
}

//! The leaf level of an insert. What happens to a leaf is decided, done and logged under one hold of its lock.

use super::protect::Protection;
use super::unique::{self, Check, Verdict};
use super::{room, split};
use crate::pg::btree::insertion::{Insertion, Place};
use crate::pg::btree::leaf::{Item, LockedLeaf};
use crate::pg::btree::log::{self, Added};
use crate::pg::runtime::error::{Level, Report};
use crate::pg::wal::xlog;
use storage::ids::Block;
use storage::leaf::page::{HIGH_KEY, LeafMut, flag};
use storage::leaf::protect::Change;

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub check: Option<Check>,
    /// The entry is for a new version of a row, whose key has not changed.
    pub unchanged: bool,
    pub protection: Protection<'a>,
}

/// What an insert does to a leaf's lines.
#[derive(Clone, Copy)]
pub(super) struct Edit<'a> {
    /// The tuple for the new line.
    pub new: Item<'a>,
    /// What replaces the posting list in the line before it.
    pub list: Option<Item<'a>>,
    pub logged: Added<'a>,
}

/// Returns whether the key is known to be unique.
pub fn insert(mut insertion: Insertion, terms: Terms) -> bool {
    let check = terms.check.filter(|_| !insertion.is_distinct_by_null());
    let mut is_unique = terms.check.is_some();
    let mut versions = terms.unchanged;
    let mut leaf = match check {
        None => first_leaf(&mut insertion),
        Some(check) => {
            let (leaf, outcome) = check_key(&mut insertion, check, terms.protection);
            (is_unique, versions) = (outcome.is_unique, versions || outcome.met_the_key);
            leaf
        }
    };
    if terms.check == Some(Check::Recheck) {
        return is_unique;
    }
    // A serializable reader of this key has locked the first leaf that the key could be on.
    leaf.check_predicate_locks();
    insertion.check_size(&leaf);
    while check.is_some() && lies_beyond(&insertion, &leaf) {
        // The next leaf is locked before this one is released, so that no rival's check can pass between.
        (leaf, versions) = (next_leaf(&insertion, &leaf), true);
        insertion.forget_bounds();
    }
    if !leaf.view().has_room_for(insertion.size()) {
        room::make(&mut insertion, &mut leaf, room::Clues { versions, unique: check.is_some() });
    }
    add(&mut insertion, leaf, terms.protection);
    is_unique
}

struct Checked {
    is_unique: bool,
    met_the_key: bool,
}

/// Returns with the first leaf that the key could be on, whose lock keeps every rival for the key out.
fn check_key<'a>(
    insertion: &mut Insertion<'a>,
    check: Check,
    protection: Protection,
) -> (LockedLeaf<'a>, Checked) {
    insertion.compare_rows(false);
    loop {
        let mut leaf = first_leaf(insertion);
        let (verdict, met_the_key) = unique::judge(insertion, &mut leaf, check, protection);
        match verdict {
            Verdict::Unique | Verdict::Doubtful => {
                insertion.compare_rows(true);
                return (leaf, Checked { is_unique: matches!(verdict, Verdict::Unique), met_the_key });
            }
            Verdict::Wait(writer) => {
                drop(leaf);
                insertion.wait_for(writer);
            }
            Verdict::Duplicate => {
                // A serialization failure takes precedence, since a retry may then succeed.
                leaf.check_predicate_locks();
                drop(leaf);
                insertion.raise_duplicate();
            }
            Verdict::EntryMissing => {
                drop(leaf);
                insertion.raise_entry_missing();
            }
        }
    }
}

/// Rising keys all go to the last leaf. While that has room and is not contended, they skip the descent.
#[inline]
fn first_leaf<'a>(insertion: &mut Insertion<'a>) -> LockedLeaf<'a> {
    if let Some(block) = insertion.index.target_block() {
        insertion.start_over();
        let takes_it = |leaf: &LockedLeaf| {
            let page = leaf.view();
            page.is_proved()
                && page.has_sound_header()
                && page.is_live()
                && page.is_last()
                && page.lines() > 0
                && page.has_room_for(insertion.size())
                && insertion.compare(leaf, *page.entries().start()).is_gt()
        };
        if let Some(leaf) = LockedLeaf::try_read(insertion.index, block).filter(takes_it) {
            return leaf;
        }
        insertion.index.set_target_block(Block::MAX);
    }
    let leaf = insertion.descend();
    // A skeleton or an image will read all of it. Read first, it spares the search a wait for memory at each step.
    if log::is_cold(leaf.view().lsn()) {
        leaf.warm();
    }
    leaf
}

/// Whether the entry's row puts it after a run of its key that goes on past this leaf.
#[inline]
fn lies_beyond(insertion: &Insertion, leaf: &LockedLeaf) -> bool {
    insertion.known_greater(leaf).is_none()
        && !leaf.view().is_last()
        && insertion.compare(leaf, HIGH_KEY).is_gt()
}

/// Locks the next leaf that takes entries. It may have to be split, so an earlier split is finished first.
fn next_leaf<'a>(insertion: &Insertion, from: &LockedLeaf<'a>) -> LockedLeaf<'a> {
    loop {
        let next = unique::live_sibling(from.index(), from.view().links().right);
        if next.view().links().flags & flag::INCOMPLETE_SPLIT == 0 {
            return next;
        }
        insertion.finish_split(next);
    }
}

#[inline]
fn add(insertion: &mut Insertion, mut leaf: LockedLeaf, protection: Protection) {
    let mut place = insertion.search(&leaf);
    if place == Place::InDeadList {
        room::delete_hinted(insertion, &mut leaf);
        place = insertion.search(&leaf);
    }
    let (entry, swapped) = (insertion.entry(), &mut None);
    let logged = |line, in_list| Added { line, tuple: entry.tuple(), in_list };
    let edit = match place {
        Place::Before(line) => Edit { new: entry, list: None, logged: logged(line, None) },
        Place::InList(line, position)
            if leaf.item(line).tuple().list().is_some() && !leaf.view().is_dead(line) =>
        {
            let (list, new) = &*swapped.insert(insertion.swap_into(leaf.item(line), position));
            Edit { new: new.item(), list: Some(list.item()), logged: logged(line + 1, Some(position)) }
        }
        _ => leaf.damaged(&format!("It has an entry for row {} already.", insertion.row())),
    };
    if !leaf.view().has_sound_header() {
        leaf.damaged("Its header is invalid.");
    }
    if !leaf.view().has_room_for(insertion.size()) {
        return split::split(insertion, leaf, edit, protection);
    }
    add_in_place(&mut leaf, edit, protection);
    let (links, block) = (leaf.view().links(), leaf.block());
    if leaf.view().is_last() && links.flags & flag::ROOT == 0 {
        drop(leaf);
        insertion.index.set_target_block(block);
    }
}

#[inline]
fn add_in_place(leaf: &mut LockedLeaf, edit: Edit<'_>, protection: Protection) {
    let line = edit.logged.line;
    protection.before(edit.list.map_or(Change::Small, |_| Change::List(line - 1)), leaf);
    xlog::critical(|section| {
        let mut page = LeafMut(leaf.change(section));
        if !(edit.list.is_none_or(|list| page.replace(line - 1, list.tuple()))
            && page.insert(line, edit.new.tuple()))
        {
            Report::internal("could not add an entry to a leaf that had room for it").emit(Level::Panic);
        }
        log::insert(section, leaf, edit.logged);
    });
}

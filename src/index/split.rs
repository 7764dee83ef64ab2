//! Splitting a full leaf in two. Core does all that follows above the leaves.

use super::insert::Edit;
use super::protect::Protection;
use crate::counters::{self, Event};
use crate::pg::btree::insertion::Insertion;
use crate::pg::btree::leaf::{Item, LockedLeaf};
use crate::pg::btree::log::{self, Halves};
use crate::pg::wal::xlog;
use storage::leaf::page::{HIGH_KEY, LeafMut, flag};
use storage::leaf::protect::Change;
use storage::leaf::{Leaf, Links};
use storage::page::PAGE_SIZE;

#[inline(never)]
pub(super) fn split(insertion: &Insertion, mut left: LockedLeaf, edit: Edit<'_>, protection: Protection) {
    let (old, lsn, was_bare) = (left.view().links(), left.view().lsn(), left.view().is_bare());
    let cut = insertion.choose_cut(&left, edit.logged.line, edit.new);
    let entries = entries_after(&left, edit);
    let on_left =
        usize::from(cut.first_on_right - left.view().entries().start()) + usize::from(cut.new_on_left);
    let Some((low @ [.., last], high @ [first, ..])) = entries.split_at_checked(on_left) else {
        left.damaged("It is full, and has too few entries to be split.");
    };
    let separator = insertion.separator(*last, *first);
    let old_high_key = (!left.view().is_last()).then(|| left.item(HIGH_KEY));
    let mut pages = [[0; PAGE_SIZE]; 2];
    for (page, (high_key, entries)) in
        pages.iter_mut().zip([(Some(separator.item()), low), (old_high_key, high)])
    {
        if !LeafMut(page).build(Links::default(), high_key.iter().chain(entries).map(|item| item.tuple())) {
            left.damaged("Half of its entries do not fit a page.");
        }
    }

    // Whatever may fail comes before the new page is taken, so that no half-made page is left behind.
    let mut sibling = (!left.view().is_last()).then(|| LockedLeaf::read(left.index(), old.right));
    if let Some(sibling) = &mut sibling {
        if sibling.view().links().left != left.block() {
            sibling.damaged(&format!("Its left link does not lead back to block {}.", left.block()));
        }
        protection.before(Change::Small, sibling);
    }
    let mut right = LockedLeaf::allocate(left.index(), insertion.table);

    // A vacuum that starts after this has yet to lock both halves. One that is running may have passed the
    // right half's block, and goes back along the leaves that have its number, up to the end of the run.
    let cycle = left.running_vacuum();
    let ends_run = sibling.as_ref().is_some_and(|sibling| sibling.view().links().cycle != cycle);
    let flags =
        [flag::LEAF | flag::INCOMPLETE_SPLIT, flag::LEAF | if ends_run { flag::SPLIT_END } else { 0 }];
    let [left_page, right_page] = &mut pages;
    LeafMut(left_page).set_links(Links { left: old.left, right: right.block(), flags: flags[0], cycle });
    LeafMut(right_page).set_links(Links { left: left.block(), right: old.right, flags: flags[1], cycle });
    // By this, core decides whether the record needs an image of its own accord.
    LeafMut(left_page).set_lsn(lsn);

    xlog::critical(|section| {
        *left.change(section) = *left_page;
        *right.change(section) = *right_page;
        if let Some(sibling) = &mut sibling {
            let links = Links { left: right.block(), ..sibling.view().links() };
            LeafMut(sibling.change(section)).set_links(links);
        }
        let halves = Halves {
            left: &mut left,
            right: &mut right,
            sibling: sibling.as_mut(),
            image_of_left: was_bare,
            high_key: separator.item().tuple(),
            right_tuples: Leaf(right_page).tuple_area(),
        };
        log::split(section, halves, cut, edit.logged);
    });
    if was_bare {
        counters::note(Event::LeafImaged);
    }
    drop(sibling);
    left.share_predicate_locks(&right);
    drop(right);
    #[cfg(feature = "pg_test")]
    crate::pg::runtime::pause::point("leaf_split");
    insertion.finish_split(left);
}

/// The leaf's entries as they would be if it had room for the edit.
fn entries_after<'a>(leaf: &'a LockedLeaf, edit: Edit<'a>) -> Vec<Item<'a>> {
    let lines = leaf.view().entries();
    let at = usize::from(edit.logged.line - lines.start());
    let mut entries = Vec::with_capacity(lines.len() + 1);
    entries.extend(lines.map(|line| leaf.item(line)));
    if let Some(list) = edit.list {
        entries[at - 1] = list;
    }
    entries.insert(at, edit.new);
    entries
}

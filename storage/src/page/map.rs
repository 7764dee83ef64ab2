//! The visibility map: core's format of two bits per table page, changed by this engine's records.

use crate::ids::Block;
use crate::page::{Flag, Form, PAGE_HEADER_SIZE, PAGE_SIZE, PageBytes, PageMut};
use serde::Serialize;

pub const ALL_VISIBLE: u8 = 1;
pub const ALL_FROZEN: u8 = 2;
const BLOCKS_PER_BYTE: Block = 4;
const BLOCKS_PER_PAGE: Block = (PAGE_SIZE - PAGE_HEADER_SIZE) as Block * BLOCKS_PER_BYTE;

/// The map page that covers a table page.
pub fn map_block(block: Block) -> Block {
    block / BLOCKS_PER_PAGE
}

fn position(block: Block) -> (usize, u32) {
    (PAGE_HEADER_SIZE + (block % BLOCKS_PER_PAGE / BLOCKS_PER_BYTE) as usize, block % BLOCKS_PER_BYTE * 2)
}

/// The bits of a table page, given its map page.
pub fn bits(map: &PageBytes, block: Block) -> u8 {
    let (byte, shift) = position(block);
    map[byte] >> shift & (ALL_VISIBLE | ALL_FROZEN)
}

/// Makes an empty map page.
pub fn init(map: &mut PageBytes) {
    PageMut(map).init(Form::Heap);
}

/// What a record says about a page from now on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MapChange {
    /// Neither all-visible nor all-frozen.
    Clear = 0,
    /// All-visible, and not all-frozen.
    Visible = 1,
    /// Not all-frozen; all-visible or not, as before.
    Thaw = 2,
    /// All-visible and all-frozen.
    Frozen = 3,
}

impl MapChange {
    const OF_OLD_PAGE: u8 = 4;

    /// One byte of a map block's data. It is about the record's main page or its old page.
    pub fn encode(self, of_old_page: bool) -> u8 {
        self as u8 | if of_old_page { Self::OF_OLD_PAGE } else { 0 }
    }

    pub fn decode(byte: u8) -> Option<(MapChange, bool)> {
        let all = [MapChange::Clear, MapChange::Visible, MapChange::Thaw, MapChange::Frozen];
        let change = *all.get(usize::from(byte & !Self::OF_OLD_PAGE))?;
        Some((change, byte & Self::OF_OLD_PAGE != 0))
    }

    pub fn sets_bits(self) -> bool {
        matches!(self, MapChange::Visible | MapChange::Frozen)
    }

    pub fn apply_to_map(self, map: &mut PageBytes, block: Block) {
        let (byte, shift) = position(block);
        let (cleared, set) = match self {
            MapChange::Thaw => (ALL_FROZEN, 0),
            _ => (ALL_VISIBLE | ALL_FROZEN, self as u8),
        };
        map[byte] = map[byte] & !(cleared << shift) | set << shift;
    }

    pub fn apply_to_page(self, page: &mut PageBytes) {
        if self != MapChange::Thaw {
            PageMut(page).set_flag(Flag::AllVisible, self != MapChange::Clear);
        }
    }
}

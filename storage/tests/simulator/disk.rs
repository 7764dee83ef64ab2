//! What a crash may leave of a file: each page is any mix of the versions that it could have had.

use crate::rng::Rng;
use std::rc::Rc;
use wal_delta_storage::page::{PAGE_SIZE, PageBytes};

/// Also stands for a block past the end of the file.
pub const ZEROS: PageBytes = [0; PAGE_SIZE];

#[derive(Clone)]
pub struct DiskPage {
    pub bytes: Rc<PageBytes>,
    /// These bytes were written together, so their checksum holds.
    pub intact: bool,
}

impl DiskPage {
    pub fn written(bytes: &PageBytes) -> DiskPage {
        DiskPage { bytes: Rc::new(*bytes), intact: true }
    }

    /// `versions` are oldest first, and there is at least one.
    pub fn mixed(versions: &[DiskPage], rng: &mut Rng) -> DiskPage {
        let (oldest, newest) = (&versions[0], &versions[versions.len() - 1]);
        let grain = match rng.below(8) {
            _ if versions.len() == 1 => return oldest.clone(),
            0 => return oldest.clone(),
            1 => return newest.clone(),
            2 => PAGE_SIZE,
            3 => 4096,
            4..=6 => 512,
            _ => 1,
        };
        let mut bytes = ZEROS;
        for start in (0..PAGE_SIZE).step_by(grain) {
            let version = &versions[rng.below(versions.len())].bytes;
            if grain == 1 {
                bytes[start] = version[start];
            } else {
                bytes[start..start + grain].copy_from_slice(&version[start..start + grain]);
            }
        }
        let intact = versions.iter().any(|version| version.intact && *version.bytes == bytes);
        DiskPage { bytes: Rc::new(bytes), intact }
    }
}

//! What a disk may hold after a crash. Killing processes loses no write, so tests undo writes themselves.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use lab::{Cluster, Sql};

use super::{Ledger, PAGE_SIZE};

const SECTOR_SIZE: usize = 512;

/// Copies of every fork of the ledger and its TOAST table, taken since the last checkpoint finished.
#[derive(Clone)]
pub struct Disk {
    files: Vec<File>,
    rng: Rng,
}

#[derive(Clone)]
struct File {
    /// Relative to the data directory, so that it also names the file in a backup.
    path: PathBuf,
    /// Oldest first, with `None` while the file did not exist.
    copies: Vec<Option<Vec<u8>>>,
}

impl Disk {
    /// Takes the first copy. No checkpoint may finish from now until the crash.
    pub fn watch(ledger: &Ledger, cluster: &Cluster) -> Self {
        let paths: Vec<String> = cluster.connect().column(
            "SELECT pg_relation_filepath(relation) || fork
             FROM pg_class, unnest(ARRAY[oid, reltoastrelid]) relation, unnest(ARRAY['', '_fsm', '_vm']) fork
             WHERE oid = 'ledger'::regclass",
        );
        Self::watch_files(paths, ledger.rng(), cluster)
    }

    /// The same for any files of the data directory. What is asserted of the table is asserted of the first.
    pub fn watch_files(paths: Vec<String>, rng: Rng, cluster: &Cluster) -> Self {
        let files = paths.into_iter().map(|path| File { path: path.into(), copies: Vec::new() }).collect();
        let mut disk = Self { files, rng };
        disk.copy(cluster);
        disk
    }

    /// Takes another copy.
    pub fn copy(&mut self, cluster: &Cluster) {
        for file in &mut self.files {
            file.copies.push(read(&cluster.data_dir().join(&file.path)));
        }
    }

    /// Whether the table's main fork differs from its last copy.
    pub fn has_changed(&self, cluster: &Cluster) -> bool {
        let table = &self.files[0];
        table.copies.last() != Some(&read(&cluster.data_dir().join(&table.path)))
    }

    /// Rebuilds the stopped cluster's files with each sector from any copy, or from the file as it is.
    /// Asserts that this leaves some page of the table as a mixture that the server never wrote.
    #[track_caller]
    pub fn tear(&mut self, cluster: &Cluster) {
        self.copy(cluster);
        let mut torn_pages = Vec::new();
        for file in &self.files {
            let Some(Some(current)) = file.copies.last() else { continue };
            let copies: Vec<&[u8]> =
                file.copies.iter().map(|copy| copy.as_deref().unwrap_or_default()).collect();
            let mut mixed = vec![0; current.len()];
            for (number, sector) in mixed.chunks_mut(SECTOR_SIZE).enumerate() {
                // Beyond the end of a copy, the sector stays zero, as after a lost extension.
                let source = copies[self.rng.usize(..copies.len())].chunks(SECTOR_SIZE).nth(number);
                source.into_iter().flatten().zip(sector).for_each(|(from, to)| *to = *from);
            }
            let is_torn = |&(block, page): &(usize, &[u8])| {
                copies.iter().all(|copy| copy.chunks(PAGE_SIZE).nth(block) != Some(page))
            };
            torn_pages.push(mixed.chunks(PAGE_SIZE).enumerate().filter(is_torn).count());
            cluster.write_file(cluster.data_dir().join(&file.path), mixed);
        }
        assert!(torn_pages[0] > 0, "no page was torn, so the test would prove nothing");
        self.copy(cluster);
    }

    /// Puts the stopped cluster's files back as they were in the first copy, at their old lengths.
    #[track_caller]
    pub fn lose_all_writes(&mut self, cluster: &Cluster) {
        self.copy(cluster);
        let table = &self.files[0].copies;
        assert!(table.first() != table.last(), "no write was lost, so the test would prove nothing");
        for file in &self.files {
            let path = cluster.data_dir().join(&file.path);
            match &file.copies[0] {
                Some(contents) => drop(cluster.write_file(path, contents)),
                None if path.exists() => fs::remove_file(path).expect("the file can be removed"),
                None => {}
            }
        }
    }
}

/// `pg_control` as it once was. Putting it back makes recovery start from that time's checkpoint, on pages
/// that a later checkpoint has written: a crash just before the later one finished.
pub struct SavedControlFile(Vec<u8>);

impl SavedControlFile {
    const PATH: &str = "data/global/pg_control";

    /// The cluster must keep its WAL from here on, through `wal_keep_size`.
    pub fn save(cluster: &Cluster) -> Self {
        Self(read(&cluster.dir().join(Self::PATH)).expect("a control file"))
    }

    pub fn put_back(self, cluster: &Cluster) {
        cluster.write_file(Self::PATH, self.0);
    }
}

/// Changes one page of a stopped cluster's file.
pub fn edit_page(path: &Path, block: usize, edit: impl FnOnce(&mut [u8])) {
    let mut contents = read(path).expect("the table has a file");
    edit(&mut contents[block * PAGE_SIZE..][..PAGE_SIZE]);
    fs::write(path, contents).expect("the file is writable");
}

/// A page from the row at `line` on.
pub fn row_at(page: &mut [u8], line: usize) -> &mut [u8] {
    let offset = u16::from_le_bytes([page[20 + 4 * line], page[21 + 4 * line]]) & 0x7fff;
    &mut page[offset.into()..]
}

fn read(path: &Path) -> Option<Vec<u8>> {
    match fs::read(path) {
        Ok(contents) => Some(contents),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => panic!("cannot read {}: {error}", path.display()),
    }
}

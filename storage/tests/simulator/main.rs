//! A seeded simulator of crashes without page images, over the real pages, records and protocol.
//!
//! `SIM_CRASHES` sets how many crashes to run, and `SIM_SEED` the first seed. `docs/testing.md` has more.

mod check;
mod disk;
mod failover;
mod log;
mod model;
mod redo;
mod rng;
mod rows;
mod server;
#[path = "../support/mod.rs"]
mod support;
mod toast;
mod upkeep;
mod workload;

use rng::Rng;
use server::Server;
use std::collections::BTreeMap;
use wal_delta_storage::ids::Tid;
use wal_delta_storage::wal::record::Kind;

/// Few pages, so that space is soon reused.
const BLOCKS: usize = 4;
/// Where the map page is kept among them.
const MAP: usize = BLOCKS;
const CRASHES_PER_SEED: u64 = 10;
const DEFAULT_CRASHES: u64 = 5000;

/// A lie to the protocol that breaks one of its rules, to show that the simulator would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Breach {
    /// R1: redo skips a record if the page's LSN says that it has it.
    SkipByLsn,
    /// R2: any row may be a delta's source.
    StaleSource,
    /// R2: the epoch's transaction ID was read before its redo pointer was seen.
    XidBeforeRedo,
    /// R3: a delta stands although a checkpoint began meanwhile.
    NoRestate,
    /// R3: the race is looked for with the shared epoch, not the writer's own copy.
    RenewedEpoch,
    /// R4: rows that were copied get no image although a checkpoint began meanwhile.
    NoImage,
    /// R4: pruning may move a row that is not fresh.
    MoveStaleRow,
    /// B1: a borrowed row lends.
    BorrowedSource,
    /// B1: a row lends to a version on another page.
    BorrowAcrossPages,
    /// B2: a source goes, and its borrowed row stays as it is.
    NeverSettle,
    /// B2: pruning leaves a borrowed row whose transaction has failed.
    AbortedBorrowerStays,
    /// B5: a folded row counts as fresh.
    FreshFolded,
}

#[derive(Clone, Copy, Debug)]
struct Setup {
    breach: Option<Breach>,
    checksums: bool,
    page_images: bool,
    /// Whether pages go to heap form and back.
    converts: bool,
    row_size: usize,
    /// The fewest records from one redo pointer to the next.
    checkpoint_distance: u64,
}

#[derive(Debug)]
enum Fault {
    /// A committed row is missing or has other contents.
    LostRow(Tid),
    Other(String),
}

#[derive(Debug, Default)]
struct Counts(BTreeMap<&'static str, u64>);

impl Counts {
    fn add(&mut self, what: &'static str, happened: bool) {
        *self.0.entry(what).or_default() += u64::from(happened);
    }
}

/// Names the seed of a run that panics.
struct Running(u64);

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("to repeat: SIM_SEED={} SIM_CRASHES={CRASHES_PER_SEED}", self.0);
        }
    }
}

/// One table's life: work, a crash, recovery, and more work on the recovered pages.
fn run(seed: u64, breach: Option<Breach>, counts: &mut Counts) -> Result<(), Fault> {
    let mut rng = Rng(seed);
    let setup = Setup {
        breach,
        checksums: !rng.one_in(3),
        page_images: rng.one_in(16),
        converts: breach.is_none() && rng.one_in(4),
        row_size: [40, 200, 700][rng.below(3)],
        checkpoint_distance: [0, 20, 50][rng.below(3)],
    };
    let mut server = Server::new(setup, rng, counts);
    for _ in 0..CRASHES_PER_SEED {
        for _ in 0..server.rng.between(1, 200) {
            server.step();
        }
        let wreck = server.crash();
        server.counts.add("crashes", true);
        let (log, again) = ((wreck.redo + 1, &wreck.log[..]), server.rng.below(4).saturating_sub(1));
        let mut pages = redo::recover(setup, wreck.disk.clone(), log, again, &mut server.rng, server.counts)?;
        check::pages(&mut pages, &server.model, &server.xacts, server.counts)?;
        if breach.is_none() {
            check::bit_rot(&mut server, &wreck)?;
        }
        server.start_up(pages);
    }
    Ok(())
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn no_crash_loses_a_row() {
    let (first, crashes) = (setting("SIM_SEED", 0), setting("SIM_CRASHES", DEFAULT_CRASHES));
    let mut counts = Counts::default();
    for seed in (0..crashes.div_ceil(CRASHES_PER_SEED)).map(|index| first.wrapping_add(index)) {
        let _running = Running(seed);
        match run(seed, None, &mut counts) {
            Ok(()) => {}
            Err(Fault::LostRow(tid)) => panic!("committed row {tid} is lost"),
            Err(Fault::Other(what)) => panic!("{what}"),
        }
    }
    println!("{counts:#?}");

    // A 16-bit digest misses one change in 65,536.
    let missed = counts.0.remove("flips that the digest missed").unwrap_or(0);
    assert!(
        missed <= 2 + counts.0.get("flips that were reported").unwrap_or(&0) / 16_384,
        "{missed} flips were missed"
    );
    if crashes >= DEFAULT_CRASHES {
        let kinds = Kind::ALL.map(|kind| kind.name().to_str().unwrap());
        let rare = [
            "truncations",
            "rows frozen",
            "patches logged as deltas",
            "patched values read back",
            "flips that were reported",
            "rows folded",
            "rows moved by a copy",
            "rows moved or settled whole",
            "pages adopted",
            "pages released",
            "changes replayed in heap form",
            "pages found ahead of replay",
        ];
        for what in counts.0.keys().chain(&kinds).chain(&rare) {
            assert!(counts.0.get(what).is_some_and(|&count| count > 0), "the run had no {what}");
        }
    }
}

/// A control stops at the first seed that shows the breach.
const SEEDS: u64 = 5000;

fn assert_loses_rows(breach: Breach) {
    let loses = |seed| matches!(run(seed, Some(breach), &mut Counts::default()), Err(Fault::LostRow(_)));
    let first = (0..SEEDS).position(loses).expect("no seed lost a committed row");
    println!("{breach:?} first lost a committed row with seed {first}");
}

#[test]
fn control_r1_skipping_by_page_lsn_loses_rows() {
    assert_loses_rows(Breach::SkipByLsn);
}

#[test]
fn control_r2_a_delta_against_any_row_loses_rows() {
    assert_loses_rows(Breach::StaleSource);
}

#[test]
fn control_r2_an_epoch_with_an_earlier_xid_loses_rows() {
    assert_loses_rows(Breach::XidBeforeRedo);
}

#[test]
fn control_r3_not_restating_loses_rows() {
    assert_loses_rows(Breach::NoRestate);
}

#[test]
fn control_r3_comparing_with_the_shared_epoch_loses_rows() {
    assert_loses_rows(Breach::RenewedEpoch);
}

#[test]
fn control_r4_copying_without_an_image_loses_rows() {
    assert_loses_rows(Breach::NoImage);
}

#[test]
fn control_r4_moving_a_stale_row_loses_rows() {
    assert_loses_rows(Breach::MoveStaleRow);
}

#[test]
fn control_b1_a_borrowed_source_loses_rows() {
    assert_loses_rows(Breach::BorrowedSource);
}

#[test]
fn control_b1_borrowing_across_pages_loses_rows() {
    assert_loses_rows(Breach::BorrowAcrossPages);
}

#[test]
fn control_b2_not_settling_loses_rows() {
    assert_loses_rows(Breach::NeverSettle);
}

/// Nobody sees such a row, but it fails its page's digest.
#[test]
fn control_b2_leaving_an_aborted_borrowed_row_spoils_the_page() {
    assert!(
        (0..SEEDS).any(|seed| run(seed, Some(Breach::AbortedBorrowerStays), &mut Counts::default()).is_err())
    );
}

#[test]
fn control_b5_a_folded_row_as_a_fresh_one_loses_rows() {
    assert_loses_rows(Breach::FreshFolded);
}

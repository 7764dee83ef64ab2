//! Running the variants of one case in alternation.

use std::cell::OnceCell;
use std::io::IsTerminal;
use std::time::Instant;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::Options;
use crate::pgbench::Pace;
use crate::report::{CaseResult, Goal, Report};
use crate::server::Compression;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    Heap,
    /// Heap once more. Its distance from heap is the noise floor.
    HeapAgain,
    /// Heap with fillfactor 85, `wal_compression = zstd` and lz4 TOAST.
    TunedHeap,
    WalDelta,
    /// wal_delta with `wal_compression = zstd`.
    CompressedWalDelta,
    /// Heap with `full_page_writes = off`. It is unsafe, and the floor of any design that only drops images.
    HeapWithoutImages,
    /// The noise floor where wal_delta is the baseline.
    WalDeltaAgain,
    /// wal_delta with `wal_delta_writes.so` preloaded.
    SmallWrites,
}

impl Variant {
    pub const TIMED: &[Self] = &[Self::Heap, Self::HeapAgain, Self::TunedHeap, Self::WalDelta];
    pub const UNTUNED: &[Self] = &[Self::Heap, Self::HeapAgain, Self::WalDelta];
    /// For seeded, single-client counts, which have no noise.
    pub const COUNTED: &[Self] = &[Self::Heap, Self::TunedHeap, Self::WalDelta];

    pub fn label(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::HeapAgain => "heap again",
            Self::TunedHeap => "tuned heap",
            Self::WalDelta => "wal_delta",
            Self::CompressedWalDelta => "wal_delta, zstd",
            Self::HeapWithoutImages => "heap, no images",
            Self::WalDeltaAgain => "wal_delta again",
            Self::SmallWrites => "small writes",
        }
    }

    pub fn access_method(self) -> String {
        match self {
            Self::Heap | Self::HeapAgain | Self::TunedHeap | Self::HeapWithoutImages => "heap".to_owned(),
            _ => lab::access_method(),
        }
    }

    pub fn fillfactor(self) -> Option<u32> {
        (self == Self::TunedHeap).then_some(85)
    }

    /// What follows the columns in `CREATE TABLE`.
    pub fn storage(self) -> String {
        let options = self.fillfactor().map(|percent| format!(" WITH (fillfactor = {percent})"));
        format!("USING {}{}", self.access_method(), options.unwrap_or_default())
    }
}

/// What one run of one variant measured: each metric's name, unit included, and value.
pub type Sample = Vec<(&'static str, f64)>;

/// One section's run.
pub struct Bench<'a> {
    pub options: &'a Options,
    /// Known once a server has started.
    pub compression: OnceCell<Compression>,
    cases: Vec<CaseResult>,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, compression: OnceCell::new(), cases: Vec::new() }
    }

    pub fn into_report(self, section: &str) -> Report {
        Report::new(
            section,
            self.options.quick,
            self.compression.into_inner().unwrap_or_default(),
            self.cases,
        )
    }

    /// Chooses by `--quick`.
    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.options.quick { quick } else { full }
    }

    pub fn seconds(&self, full: u32) -> u32 {
        self.options.seconds.unwrap_or(self.size(full, 1))
    }

    pub fn pace(&self, clients: usize, full_seconds: u32) -> Pace {
        Pace { clients, seconds: self.seconds(full_seconds), rate: self.options.rate }
    }

    /// Whether `--case` lets this case run. Ask before a costly set-up.
    pub fn wants(&self, name: &str) -> bool {
        name.contains(&self.options.case)
    }

    /// A case with the timed variants and three rounds.
    pub fn case<'b>(&'b mut self, name: &str, conditions: &str) -> Case<'a, 'b> {
        let result = CaseResult::new(name, conditions);
        Case { bench: self, result, variants: Variant::TIMED.to_vec(), rounds: 3, goals: Vec::new() }
    }
}

#[must_use]
pub struct Case<'a, 'b> {
    bench: &'b mut Bench<'a>,
    result: CaseResult,
    variants: Vec<Variant>,
    rounds: u32,
    goals: Vec<Goal>,
}

impl Case<'_, '_> {
    /// The first is the baseline.
    pub fn variants(mut self, variants: &[Variant]) -> Self {
        self.variants = variants.to_vec();
        self
    }

    pub fn rounds(mut self, rounds: u32) -> Self {
        self.rounds = rounds;
        self
    }

    pub fn goals(mut self, goals: impl IntoIterator<Item = Goal>) -> Self {
        self.goals.extend(goals);
        self
    }

    /// Runs and prints the case. Each round starts one variant later, so that none always follows another's
    /// leftovers from the same position.
    pub fn run(mut self, mut trial: impl FnMut(Variant) -> Sample) {
        let chosen = &self.bench.options.variants;
        self.variants.retain(|variant| chosen.is_empty() || chosen.contains(variant));
        if !self.bench.wants(&self.result.name) || self.variants.is_empty() {
            return;
        }
        self.goals.retain(|goal| goal.variants().all(|variant| self.variants.contains(&variant)));
        // Sections ask for more than three rounds only where a round is short.
        let quick_rounds = if self.rounds > 3 { 2 } else { 1 };
        let rounds = self.bench.options.rounds.unwrap_or(self.bench.size(self.rounds, quick_rounds));
        let started = Instant::now();
        for round in 1..=rounds {
            for &variant in &self.variants {
                let (name, label, elapsed) =
                    (&self.result.name, variant.label(), started.elapsed().as_secs());
                show_progress(&format!("{name}: round {round} of {rounds}, {label} ({elapsed} s)"));
                self.result.add(variant, trial(variant));
            }
            self.variants.rotate_left(1);
        }
        show_progress("");
        self.result.judge(self.goals);
        print!("{}", self.result);
        self.bench.cases.push(self.result);
    }
}

fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        eprint!("\r\x1b[K{text}");
    } else if !text.is_empty() {
        eprintln!("{text}");
    }
}

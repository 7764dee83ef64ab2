//! VACUUM: a scan that prunes and freezes, passes over the indexes, and truncation.

mod indexes;
mod page;
mod scan;
mod truncate;

use crate::pg::buffer::Strategy;
use crate::pg::maintain::checking;
use crate::pg::maintain::vacuum::indexes::{IndexFigures, Indexes};
use crate::pg::maintain::vacuum::summary::{Bypass, Start, Summary, Tally};
use crate::pg::maintain::vacuum::{self, ClassFigures, Names, Options};
use crate::pg::relation::Relation;
use crate::pg::runtime::context::with_context;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::runtime::stats::report_progress;
use crate::pg::sys;
use crate::wal::log;
use std::cell::{Cell, RefCell};
use storage::ids::Block;
use storage::mvcc::freeze::{Cutoffs, Oldest};
use storage::upkeep::verify::IdRange;

/// What the vacuum is at, for the context of messages.
enum Step {
    Other,
    Scanning(Option<Block>),
    Vacuuming(Option<Block>),
    VacuumingIndex(String),
    CleaningIndex(String),
    Truncating(Block),
}

impl Step {
    fn describe(&self, Names { schema, table, .. }: &Names) -> Option<String> {
        let relation = format!("relation \"{schema}.{table}\"");
        let part = |block: &Option<Block>| block.map_or(String::new(), |block| format!("block {block} of "));
        Some(match self {
            Step::Other => return None,
            Step::Scanning(block) => format!("while scanning {}{relation}", part(block)),
            Step::Vacuuming(block) => format!("while vacuuming {}{relation}", part(block)),
            Step::VacuumingIndex(index) => format!("while vacuuming index \"{index}\" of {relation}"),
            Step::CleaningIndex(index) => format!("while cleaning up index \"{index}\" of {relation}"),
            Step::Truncating(blocks) => format!("while truncating {relation} to {blocks} blocks"),
        })
    }
}

struct Vacuum<'a> {
    relation: Relation<'a>,
    options: &'a Options,
    names: &'a Names,
    step: &'a RefCell<Step>,
    strategy: Strategy<'a>,
    cutoffs: Cutoffs,
    ids: Cell<IdRange>,
    /// Whether everything that must be frozen has to be, even if that means waiting.
    aggressive: bool,
    indexed: bool,
    bypass: Option<Bypass>,
    tally: Tally,
    /// The oldest IDs that stay in the table, unless a page that may hold some was skipped.
    oldest: Option<Oldest>,
    /// No page from this one on was seen to keep a row.
    in_use: Block,
}

pub fn run(relation: Relation, options: &Options, strategy: Strategy) {
    log::require_preloading(relation);
    let (start, names, step) = (Start::of_vacuum(relation), Names::of(relation), RefCell::new(Step::Other));
    vacuum::set_failsafe(false);
    // Pages added after this hold only IDs that are no older than the cutoffs.
    let (cutoffs, aggressive) = options.cutoffs(relation);
    let mut vacuum = Vacuum {
        relation,
        options,
        names: &names,
        step: &step,
        strategy,
        cutoffs,
        ids: Cell::new(checking::id_range(relation)),
        aggressive,
        indexed: false,
        bypass: (!options.cleans_indexes()).then_some(Bypass::Chosen),
        tally: Tally { blocks: relation.blocks(), ..Tally::default() },
        oldest: Some(Oldest { xid: cutoffs.may_xid, multi: Some(cutoffs.may_multi) }),
        in_use: 0,
    };
    let indexes = with_context(&|| step.try_borrow().ok()?.describe(&names), || vacuum.work());
    vacuum.finish(&start, &indexes);
}

impl Vacuum<'_> {
    fn work(&mut self) -> Vec<IndexFigures> {
        if self.options.is_verbose() {
            let how = if self.aggressive { "aggressively " } else { "" };
            self.tell(format!("{how}vacuuming \"{}\"", self.names.full()));
        }
        let hurried = self.check_failsafe();
        let mut indexes =
            Indexes::open(self.relation, self.options, self.tally.blocks, self.strategy, hurried);
        self.indexed = indexes.count() > 0;
        self.scan(&mut indexes);
        let cleaned = self.clean_up_indexes(&mut indexes);
        let figures = indexes.close(cleaned);
        if self.options.truncates() && !self.in_failsafe() {
            self.truncate();
        }
        figures
    }

    fn finish(&self, start: &Start, indexes: &[IndexFigures]) {
        report_progress(sys::PROGRESS_VACUUM_PHASE, sys::PROGRESS_VACUUM_PHASE_FINAL_CLEANUP);
        let Vacuum { relation, options, names, aggressive, bypass, ref cutoffs, ref tally, .. } = *self;
        let mut figures = ClassFigures {
            blocks: tally.blocks - tally.truncated,
            rows: tally.live_rows,
            has_index: self.indexed,
            oldest: self.oldest.and_then(|oldest| Some((oldest.xid, oldest.multi?))),
            ..ClassFigures::default()
        };
        figures.count_map(relation);
        let advanced = figures.store(relation);
        start.end_vacuum(relation, tally);
        Summary { names, options, aggressive, cutoffs, tally, bypass, indexes, advanced }.report(start);
    }

    fn at(&self, step: Step) {
        self.step.replace(step);
    }

    /// Says what only VERBOSE shows.
    fn tell(&self, message: String) {
        Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message).emit(self.options.level());
    }

    fn in_failsafe(&self) -> bool {
        self.bypass == Some(Bypass::Failsafe)
    }

    /// Close to wraparound, drops all work but pruning and freezing. Returns whether it has.
    fn check_failsafe(&mut self) -> bool {
        if !self.in_failsafe() && vacuum::wraparound_is_near(&self.cutoffs) {
            (self.bypass, self.strategy) = (Some(Bypass::Failsafe), Strategy::NONE);
            vacuum::set_failsafe(true);
            let message = format!(
                "bypassing nonessential maintenance of table \"{}\" as a failsafe after {} index scans",
                self.names.full(),
                self.tally.index_passes
            );
            Report::new(Code::ERRCODE_WARNING, message)
                .detail("The table's relfrozenxid or relminmxid is too far in the past.")
                .hint(
                    "Consider increasing configuration parameter \"maintenance_work_mem\" or \
                     \"autovacuum_work_mem\".\nYou might also need to consider other ways for VACUUM to keep \
                     up with the allocation of transaction IDs.",
                )
                .emit(Level::Warning);
        }
        self.in_failsafe()
    }
}

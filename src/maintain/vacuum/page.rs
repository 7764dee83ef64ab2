//! Vacuum's two visits to a page: to prune and freeze it, and to free its dead lines.

use super::Vacuum;
use crate::pg::buffer::maps::{self, VisibilityReader};
use crate::pg::buffer::{Exclusive, Locked, Pin};
use crate::pg::maintain::checking;
use crate::pg::maintain::vacuum::FREEZES_WITH_IMAGES;
use crate::pg::maintain::vacuum::dead_items::Lines;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::wal::xlog;
use crate::pg::xact::Xacts;
use crate::pg::xact::snapshot::Horizon;
use crate::table::damage::{self, OrDamaged};
use crate::table::prune::Cleanup;
use crate::table::{adoption, hints};
use crate::wal::epoch;
use storage::ids::{Block, Line, Xid};
use storage::page::map::{ALL_FROZEN, ALL_VISIBLE, MapChange};
use storage::page::space::Space;
use storage::page::{self, Damage, Flag, Form, Page, Pointer};
use storage::upkeep::moves::Room;
use storage::upkeep::prune::Pruning;
use storage::upkeep::vacuum::{self, FalseMark, Occasion, Survey};

/// What the first visit leaves behind.
struct Visit {
    survey: Survey,
    has_rows: bool,
    /// What to tell the free space map, unless the second visit will.
    free: Option<usize>,
}

impl Vacuum<'_> {
    /// Returns the lines that wait for the indexes to forget them.
    pub(super) fn scan_page(&mut self, pin: &mut Pin, eager: bool, map: &mut VisibilityReader) -> Vec<Line> {
        let occasion = if eager && self.relation.needs_wal() {
            Occasion::Eager(epoch::current())
        } else {
            Occasion::Usual
        };
        let block = pin.block();
        let cleaned = pin.try_cleanup().map(|locked| self.clean(locked, occasion, map));
        let visit = cleaned.or_else(|| self.only_look(pin).transpose());
        let visit = visit.unwrap_or_else(|| self.clean(pin.cleanup(), occasion, map));
        let Visit { mut survey, mut has_rows, free } = visit.or_damaged(self.relation, block);
        if !self.indexed {
            // No second visit will come for the dead lines of a page that could not be pruned.
            has_rows |= !survey.dead_lines.is_empty();
            survey.census.missed += survey.dead_lines.drain(..).len() as u64;
        }
        self.tally.scanned += 1;
        self.tally.census += survey.census;
        self.tally.pages_missed += Block::from(survey.census.missed > 0);
        self.tally.dead_lines.add_page(survey.dead_lines.len());
        if let Some(oldest) = &mut self.oldest {
            oldest.merge(survey.oldest);
        }
        if has_rows {
            self.in_use = block + 1;
        }
        if let Some(free) = free {
            maps::record_free_space(self.relation, block, free);
        }
        survey.dead_lines
    }

    fn visit(&self, page: Page<'_>, pruning: &Pruning, survey: Survey) -> Result<Visit, Damage> {
        let is_last = survey.dead_lines.is_empty() || !self.indexed || self.bypass.is_some();
        let free = is_last.then(|| Space::of(&page).map(|space| space.advertised())).transpose()?;
        Ok(Visit { survey, has_rows: !pruning.survivors.is_empty(), free })
    }

    /// Vacuum reads every row anyway, so it is where damage that no checksum shows is found.
    fn proved<'a>(&self, locked: &'a Locked<'_>) -> Result<Page<'a>, Damage> {
        let page = damage::checked(self.relation, locked);
        // The current form's digest covers the layout. The range is read again only for a row that may be newer.
        let is_sound = self.ids.get().check_page(page).is_ok();
        if !is_sound || page.form() != Form::Current {
            Space::exact(&page)?;
        }
        if !is_sound {
            self.ids.set(checking::id_range(self.relation));
            self.ids.get().check_page(page)?;
        }
        Ok(page)
    }

    /// For a page that someone else has pinned. Returns `None` if vacuum has to wait for it.
    fn only_look(&self, pin: &mut Pin) -> Result<Option<Visit>, Damage> {
        let (locked, xacts) = (pin.share(), Xacts::default());
        let page = self.proved(&locked)?;
        let rows = vacuum::without_pruning(page, &xacts)?;
        let survey = Survey::of(page, &rows, &self.cutoffs, &xacts)?;
        let must_wait = self.aggressive && survey.must_freeze(&self.cutoffs);
        (!must_wait).then(|| self.visit(page, &rows, survey)).transpose()
    }

    /// Prunes and freezes under a cleanup lock.
    fn clean(
        &mut self,
        mut locked: Exclusive<'_>,
        occasion: Occasion,
        map: &mut VisibilityReader,
    ) -> Result<Visit, Damage> {
        let page = self.proved(&locked)?;
        if page.is_new() {
            // Whoever added the page may be about to use it. Its first row will initialise it.
            return self.visit(page, &Pruning::default(), Survey::default());
        }
        let (xacts, horizon) = (Xacts::default(), Horizon::of(self.relation));
        // The horizon can lag behind the cutoff, and a deleted row before the cutoff cannot be frozen.
        let is_past = |xid: Xid| xid.precedes(self.cutoffs.may_xid) || horizon.is_past(xid);
        let pruning = storage::upkeep::prune::plan(page, &xacts, is_past, self.indexed)?;
        let mut survey = Survey::of(page, &pruning, &self.cutoffs, &xacts)?;
        let occasion = if self.is_cold(page, &pruning) { Occasion::Cold } else { occasion };
        // A page in heap form is about to cost an image, which may as well adopt it.
        let wants_adopting =
            !page.has(Flag::AllVisible) || survey.must_freeze(&self.cutoffs) || !self.options.skips_pages();
        if wants_adopting && page.form() == Form::Heap && adoption::adopt(self.relation, &mut locked) {
            return self.clean(locked, occasion, map);
        }
        let page = damage::checked(self.relation, &locked);
        survey.freeze_if_due(page, &pruning, occasion, &self.cutoffs, &xacts)?;
        self.carry_out(&mut locked, &pruning, &survey, map);
        if !pruning.changes.is_empty() {
            adoption::adopt(self.relation, &mut locked);
        }
        self.tally.removed += u64::from(pruning.removed);
        self.tally.frozen.add_page(survey.freezes.len());
        self.visit(damage::checked(self.relation, &locked), &pruning, survey)
    }

    /// See [`Occasion::Cold`].
    fn is_cold(&self, page: Page<'_>, pruning: &Pruning) -> bool {
        let has_hints = || {
            pruning.next_prune_xid != page.prune_xid() || pruning.survivors.iter().any(|row| row.hints.0 != 0)
        };
        FREEZES_WITH_IMAGES
            && self.relation.needs_wal()
            && (!pruning.changes.is_empty() || hints::need_a_record(self.relation) && has_hints())
            && page::lsn(page.bytes()) <= xlog::redo_pointer()
    }

    /// Frees dead lines that no index points to any more. Others may have died since the first visit.
    pub(super) fn free_lines(
        &mut self,
        pin: &mut Pin,
        lines: &Lines,
        map: &mut VisibilityReader,
    ) -> Result<(), Damage> {
        let (mut locked, xacts) = (pin.exclusive(), Xacts::default());
        let page = damage::checked(self.relation, &locked);
        let mut pruning = vacuum::without_pruning(page, &xacts)?;
        let freed =
            (1..=page.lines()).filter(|&line| lines.contains(line) && page.pointer(line) == Pointer::Dead);
        pruning.changes.extend(freed.map(|line| (line, Pointer::Unused)));
        let survey = Survey::of(page, &pruning, &self.cutoffs, &xacts)?;
        self.carry_out(&mut locked, &pruning, &survey, map);
        let space = Space::of(&damage::checked(self.relation, &locked))?;
        drop(locked);
        maps::record_free_space(self.relation, pin.block(), space.advertised());
        Ok(())
    }

    fn carry_out(
        &mut self,
        locked: &mut Exclusive<'_>,
        pruning: &Pruning,
        survey: &Survey,
        map: &mut VisibilityReader,
    ) {
        // The page's bits change only under its lock.
        let bits = map.bits(locked.block());
        let marking = survey.marking(damage::checked(self.relation, locked), bits, &self.cutoffs);
        if let Some(fault) = marking.fault {
            self.warn_of(fault, locked.block());
        }
        let (freezes, map, horizon) = (&survey.freezes[..], marking.change, marking.horizon);
        Cleanup { pruning, freezes, map, horizon, room: Room::AsItFalls, log_for_hints: true }
            .carry_out(self.relation, locked);

        let was_visible = bits & ALL_VISIBLE != 0;
        let newly_frozen = map == Some(MapChange::Frozen) && bits & ALL_FROZEN == 0;
        self.tally.set_visible += Block::from(!was_visible && map.is_some_and(|to| to != MapChange::Clear));
        self.tally.set_frozen += Block::from(newly_frozen);
        self.tally.upgraded += Block::from(newly_frozen && was_visible);
    }

    #[cold]
    fn warn_of(&self, fault: FalseMark, block: Block) {
        let what = match fault {
            FalseMark::InMap => "page is not marked all-visible but visibility map bit is set",
            FalseMark::OnPage => "page containing dead items or tuples is marked as all-visible",
        };
        let message = format!("{what} in relation \"{}\" page {block}", self.names.table);
        Report::new(Code::ERRCODE_WARNING, message).emit(Level::Warning);
    }
}

//! Heap-only chains: the versions of a row that share one index entry.

use crate::ids::{Line, Xid};
use crate::mvcc::xact::Transactions;
use crate::page::{Damage, MAX_LINES, Page, Pointer, Stored};

/// One entry per line, by line number.
pub type PerLine<T> = [T; MAX_LINES as usize + 1];

/// Walks a chain from its root, oldest version first.
pub struct Chain<'a, T> {
    page: Page<'a>,
    xacts: &'a T,
    step: Step<'a>,
    /// A chain longer than the page has lines is a loop.
    budget: Line,
}

enum Step<'a> {
    Root(Line),
    After(Stored<'a>),
    End,
}

impl<'a, T: Transactions> Chain<'a, T> {
    /// Yields nothing if no chain starts at `root`.
    #[inline]
    pub fn from_root(page: Page<'a>, root: Line, xacts: &'a T) -> Self {
        Chain { page, xacts, step: Step::Root(root), budget: page.lines() }
    }

    /// The versions that follow `version`.
    #[inline]
    pub fn after(page: Page<'a>, version: Stored<'a>, xacts: &'a T) -> Self {
        Chain { page, xacts, step: Step::After(version), budget: page.lines() }
    }

    #[inline(always)]
    pub fn next_version(&mut self) -> Result<Option<Stored<'a>>, Damage> {
        let found = match std::mem::replace(&mut self.step, Step::End) {
            Step::End => None,
            Step::Root(root) => match self.page.pointer(root) {
                Pointer::Redirect(to) => {
                    let first = self.page.row(to)?.filter(|first| first.row.header().is_heap_only());
                    Some(first.ok_or(Damage::Chain(root))?)
                }
                _ => self.page.row(root)?.filter(|first| !first.row.header().is_heap_only()),
            },
            Step::After(version) => self.successor(&version)?,
        };
        if let Some(version) = found {
            self.budget = self.budget.checked_sub(1).ok_or(Damage::Chain(version.line))?;
            self.step = Step::After(version);
        }
        Ok(found)
    }

    /// After a failed update the link may lead to a line that another row has taken since.
    #[inline(always)]
    fn successor(&self, version: &Stored<'a>) -> Result<Option<Stored<'a>>, Damage> {
        let header = version.row.header();
        if !header.is_hot_updated() {
            return Ok(None);
        }
        let writer = self.xacts.writer(&header).unwrap_or(Xid::INVALID);
        Ok(self.page.row(header.ctid.line)?.filter(|next| {
            let next = next.row.header();
            next.is_heap_only() && next.xmin() == writer
        }))
    }
}

/// The root of each row's chain, or 0 for a heap-only version that no chain reaches.
pub fn roots(page: Page<'_>, xacts: &impl Transactions) -> Result<PerLine<Line>, Damage> {
    let mut roots = [0; MAX_LINES as usize + 1];
    for root in 1..page.lines() + 1 {
        let mut chain = Chain::from_root(page, root, xacts);
        while let Some(version) = chain.next_version()? {
            roots[usize::from(version.line)] = root;
        }
    }
    Ok(roots)
}

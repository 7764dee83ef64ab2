//! Records in words, for pg_walinspect and for error messages in recovery.

use super::{Body, Cleanup, Insert, Link, Mark, Moved, NewRow, Record, Step};
use std::fmt::{Display, Formatter, Result};

impl Display for Record<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Record::Insert(insert) => insert.fmt(f),
            Record::Update(update) => {
                write!(
                    f,
                    "old_offset: {}, {}, heap_only: {}",
                    update.old_offset.get(),
                    update.new,
                    update.heap_only
                )?;
                if update.borrowed { f.write_str(", borrowed") } else { Ok(()) }
            }
            Record::Delete(mark) | Record::Lock(mark) => mark.fmt(f),
            Record::Confirm(settle) | Record::Abandon(settle) => write!(f, "line: {}", settle.line),
            Record::Cleanup(cleanup) => cleanup.fmt(f),
            Record::Restate(restate) => {
                write!(f, "offset: {}, bytes: {}", restate.offset.get(), restate.body.len())
            }
            Record::Image => f.write_str("the whole page"),
        }
    }
}

impl Display for NewRow<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let form = if matches!(self.body, Body::Raw(_)) { "raw" } else { "encoded" };
        let NewRow { line, offset, len, body, .. } = self;
        write!(f, "line: {line}, offset: {}, length: {len}, {form}: {}", offset.get(), body.logged_len())
    }
}

impl Display for Insert<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "rows: {}", self.rows().count())?;
        match self.rows().next() {
            Some(Ok(first)) => write!(f, ", {first}")?,
            Some(Err(error)) => write!(f, ", {error}")?,
            None => {}
        }
        let flags = [
            (self.flags.frozen, "frozen"),
            (self.flags.speculative, "speculative"),
            (self.flags.toast, "toast"),
        ];
        flags.iter().filter(|(on, _)| *on).try_for_each(|(_, name)| write!(f, ", {name}"))
    }
}

impl Display for Mark {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "line: {}, xmax: {}, infomask: {:#06x}", self.line, self.xmax.raw, self.xmax.bits)?;
        match self.link {
            Link::Keep | Link::Own => Ok(()),
            Link::Moved => f.write_str(", moved to another partition"),
            Link::To(tid) => write!(f, ", next: {tid}"),
        }
    }
}

impl Display for Cleanup<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (mut unused, mut dead, mut redirected, mut frozen) = (0u32, 0u32, 0u32, 0u32);
        for step in self.steps() {
            match step {
                Ok(Step::Unused { first, last }) => unused += u32::from(last - first + 1),
                Ok(Step::Dead { first, last }) => dead += u32::from(last - first + 1),
                Ok(Step::Redirect { unused: freed, .. }) => {
                    redirected += 1;
                    unused += u32::from(freed.is_some());
                }
                Ok(Step::Freeze { .. }) => frozen += 1,
                Err(error) => return error.fmt(f),
            }
        }
        write!(f, "horizon: {}, redirected: {redirected}, dead: {dead}, ", self.horizon)?;
        write!(f, "unused: {unused}, frozen: {frozen}")?;
        self.moves().try_for_each(|moved| match moved {
            Ok(moved @ Moved::Written { folded: true, .. }) => write!(f, ", folded: line {}", moved.line()),
            Ok(moved) => write!(f, ", moved: line {}", moved.line()),
            Err(error) => write!(f, ", {error}"),
        })
    }
}

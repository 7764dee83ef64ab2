//! Records that change only the header of one row.

use super::RecordError;
use super::bytes::{Bits, Format, Input, Pack, put_xmax};
use crate::ids::{Line, Offset, Tid};
use crate::row::Xmax;
use serde::Serialize;

/// What becomes of a row's ctid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// It stays, since an update of the row is in force.
    Keep,
    /// It names the row itself.
    Own,
    /// It says that the row has moved to another partition.
    Moved,
    /// It names a next version that is not heap-only.
    To(Tid),
}

/// A new xmax for a row: a deletion or a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Mark {
    pub line: Line,
    pub offset: Offset,
    pub xmax: Xmax,
    pub link: Link,
    /// Logical decoding should pass the deletion on.
    pub decoded: bool,
}

impl Mark {
    #[inline(always)]
    pub(super) fn decode(mut input: Input<'_>) -> Result<Mark, RecordError> {
        let mut bits = Bits(input.u32()?);
        let (line, offset) = (bits.line()?, Offset::from_units(bits.take(Offset::BITS)));
        let (link, decoded) = (bits.take(2), bits.flag());
        let xmax = input.xmax()?;
        let link = match link {
            0 => Link::Keep,
            1 => Link::Own,
            2 => Link::Moved,
            _ => Link::To(Tid::from_bytes(input.array()?)),
        };
        input.finish(bits.version().finish(Mark { line, offset, xmax, link, decoded })?)
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let link = match self.link {
            Link::Keep => 0,
            Link::Own => 1,
            Link::Moved => 2,
            Link::To(_) => 3,
        };
        let place = Pack::default().line(self.line).field(self.offset.units(), Offset::BITS);
        out.clear();
        out.extend(place.field(link, 2).flag(self.decoded).version().u32());
        put_xmax(out, self.xmax);
        if let Link::To(tid) = self.link {
            out.extend(tid.to_bytes());
        }
    }
}

/// The end of a speculative insertion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Settle {
    pub line: Line,
    pub offset: Offset,
    /// Logical decoding should hear of it.
    pub decoded: bool,
}

impl Settle {
    pub(super) fn decode(mut input: Input<'_>, format: &mut Format) -> Result<Settle, RecordError> {
        let mut bits = Bits(input.u32()?);
        let (line, offset, decoded) =
            (bits.line()?, Offset::from_units(bits.take(Offset::BITS)), bits.flag());
        format.inner_digest(&mut input)?;
        input.finish(bits.version().finish(Settle { line, offset, decoded })?)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let place = Pack::default().line(self.line).field(self.offset.units(), Offset::BITS);
        out.clear();
        out.extend(place.flag(self.decoded).version().u32());
    }
}

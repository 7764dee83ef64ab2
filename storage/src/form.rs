//! Lays out a new row from its columns' values, byte for byte as heap has it.
//!
//! Core's `heap_form_tuple` in its place costs `CREATE TABLE AS` 13% more instructions on two integers.

use crate::row::columns::Layout;
use crate::row::varlena::{self, Form, LONG_HEADER_LEN};
use crate::row::{HEADER_SIZE, Header, Row, info};

const WORD: usize = size_of::<u64>();

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    /// A value that is passed in the low bytes of a word.
    Word(u64),
    /// Any other value of fixed length.
    Fixed(&'a [u8]),
    /// With its header. `packable` says that the column allows a one-byte header in place of a long one.
    Varlena {
        bytes: &'a [u8],
        packable: bool,
    },
    /// A C string, which no table has.
    Unsupported,
}

/// Builds the row at the start of `out`, with a header that holds only its shape. `None` if room runs short,
/// or a value is unsupported or points elsewhere. `has_nulls` says whether any of `values` is null.
#[inline]
pub fn row<'a, 'v>(
    values: impl ExactSizeIterator<Item = (Layout, Value<'v>)>,
    has_nulls: bool,
    out: &'a mut [u8],
) -> Option<Row<'a>> {
    let mut header = Header::with_shape(values.len() as u16, if has_nulls { info::HAS_NULL } else { 0 });
    let (head, data) = out.split_at_mut_checked(header.data_at.into())?;
    let (head, bitmap) = head.split_first_chunk_mut::<HEADER_SIZE>()?;
    match bitmap {
        [padding] => *padding = 0,
        _ => bitmap.fill(0),
    }
    let mut data = Data { bytes: data, len: 0 };
    for (index, (layout, value)) in values.enumerate() {
        match value {
            Value::Null => continue,
            Value::Unsupported => return None,
            Value::Word(word) => {
                data.align(layout)?;
                *data.next_word()? = word.to_le_bytes();
                data.len += usize::try_from(layout.len).ok().filter(|&len| len <= WORD)?;
            }
            Value::Fixed(bytes) => {
                data.align(layout)?;
                data.push(bytes)?;
            }
            Value::Varlena { bytes, packable } => {
                header.infomask |= info::HAS_VARWIDTH;
                data.push_varlena(layout, bytes, packable)?;
            }
        }
        if has_nulls {
            *bitmap.get_mut(index / 8)? |= 1 << (index % 8);
        }
    }
    header.write(head);
    let len = usize::from(header.data_at) + data.len;
    Row::new(out.get(..len)?)
}

/// The columns so far. What lies past `len` is arbitrary.
struct Data<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl Data<'_> {
    #[inline]
    fn next_word(&mut self) -> Option<&mut [u8; WORD]> {
        self.bytes.get_mut(self.len..)?.first_chunk_mut()
    }

    #[inline]
    fn align(&mut self, layout: Layout) -> Option<()> {
        *self.next_word()? = [0; WORD];
        self.len = layout.padded(self.len);
        Some(())
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.bytes.get_mut(self.len..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
        self.len += bytes.len();
        Some(())
    }

    #[inline]
    fn push_varlena(&mut self, layout: Layout, bytes: &[u8], packable: bool) -> Option<()> {
        match varlena::parse(bytes)?.0 {
            Form::OnDisk | Form::InMemory => return None,
            Form::Short => return self.push(bytes),
            Form::Plain if packable => {
                let contents = bytes.get(LONG_HEADER_LEN..)?;
                if let Some(header) = varlena::short_header(contents.len()) {
                    self.push(&[header])?;
                    return self.push(contents);
                }
            }
            _ => {}
        }
        self.align(layout)?;
        self.push(bytes)
    }
}

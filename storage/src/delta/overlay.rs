//! Overlays: the bytes that turn a source into a target when they are written over it.
//!
//! Applying one reads nothing, so unlike a delta it does not matter what the source's place holds meanwhile.
//! It is a list of stretches: how many bytes to pass, how many to write, and those bytes.

use super::DeltaError;
use super::compare::common_prefix;
use std::ops::Range;

/// Passing this few bytes costs as much as writing them.
const NEAR: usize = 2;
/// A count has seven bits in its first byte, and eight more in a second one if the first has this bit.
const LONG: usize = 0x80;

/// Where `target` differs from `source`, or goes beyond it.
fn stretches<'a>(source: &'a [u8], target: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    let same = move |at: usize| common_prefix(source.get(at..).unwrap_or_default(), &target[at..]);
    let mut start = same(0);
    std::iter::from_fn(move || {
        let mut end = Some(start).filter(|&start| start < target.len())?;
        loop {
            end += (end..target.len()).take_while(|&at| source.get(at) != Some(&target[at])).count();
            let calm = same(end);
            if calm > NEAR || end + calm == target.len() {
                return Some(std::mem::replace(&mut start, end + calm)..end);
            }
            end += calm;
        }
    })
}

/// About how long the overlay is, if that is at most `limit`.
pub fn size_within(source: &[u8], target: &[u8], limit: usize) -> Option<usize> {
    stretches(source, target)
        .try_fold(0, |size, stretch| Some(size + 2 + stretch.len()).filter(|&size| size <= limit))
}

/// Appends the overlay for a target no longer than a page, and says whether applying it gave the target.
pub fn encode(source: &[u8], target: &[u8], out: &mut Vec<u8>) -> bool {
    let (start, mut done) = (out.len(), 0);
    for stretch in stretches(source, target) {
        for count in [stretch.start - done, stretch.len()] {
            match count < LONG {
                true => out.push(count as u8),
                false => out.extend([(count | LONG) as u8, (count / LONG) as u8]),
            }
        }
        done = stretch.end;
        out.extend_from_slice(&target[stretch]);
    }
    let mut rebuilt = source.to_vec();
    rebuilt.resize(target.len(), 0);
    apply(&out[start..], &mut rebuilt).is_ok() && rebuilt == target
}

/// `place` has the target's length, and begins where the source did.
pub fn apply(mut overlay: &[u8], mut place: &mut [u8]) -> Result<(), DeltaError> {
    while !overlay.is_empty() {
        let (passed, len) = (count(&mut overlay)?, count(&mut overlay)?);
        let bytes = overlay.split_off(..len).ok_or(DeltaError::Truncated)?;
        place.split_off_mut(..passed + len).ok_or(DeltaError::PastTarget)?[passed..].copy_from_slice(bytes);
    }
    Ok(())
}

fn count(overlay: &mut &[u8]) -> Result<usize, DeltaError> {
    let mut next = || overlay.split_off_first().map(|&byte| usize::from(byte)).ok_or(DeltaError::Truncated);
    let low = next()?;
    Ok(if low < LONG { low } else { low - LONG + next()? * LONG })
}

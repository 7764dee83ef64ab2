//! TOAST pointers and chunk rows are heap's, and a slice is put together only from the right chunks.

use wal_delta_storage::row::Row;
use wal_delta_storage::toast::{CHUNK_LEN, CHUNK_ROW_LEN, Chunk, Fault, Gather, Pointer, ValuePointer};

const LEN: usize = 2 * CHUNK_LEN + 100;

fn value() -> Vec<u8> {
    (0..LEN).map(|at| (at % 251) as u8).collect()
}

fn gather_whole(chunks: &[Chunk<'_>]) -> Result<(), Fault> {
    let mut gather = Gather::new(LEN, 0..LEN);
    assert_eq!(gather.wanted(), None);
    chunks.iter().try_for_each(|&chunk| gather.add(chunk).map(drop))?;
    gather.finish()
}

#[test]
fn a_pointer_has_the_layout_of_varatt_external() {
    let lz4_of_1000_bytes = [0xe8, 3, 0, 0x40, 9, 9];
    let pointer = Pointer { value: ValuePointer::compressed(7, &lz4_of_1000_bytes), table: 0x1234 };
    let bytes = [1, 18, 0xec, 3, 0, 0, 6, 0, 0, 0x40, 7, 0, 0, 0, 0x34, 0x12, 0, 0];
    assert_eq!(pointer.to_bytes(), bytes);
    assert_eq!(Pointer::parse(&bytes), Some(pointer));
    assert_eq!(Pointer::parse(&bytes[..17]), None);
    assert_eq!(
        (pointer.value.method(), pointer.value.stored_len(), pointer.value.data_len()),
        (Some(1), 6, 1000)
    );
    assert_eq!(ValuePointer::uncompressed(7, 1000).method(), None);
}

#[test]
fn impossible_sizes_are_told() {
    let sizes = |raw_size, ext_info| ValuePointer { value_id: 1, raw_size, ext_info }.is_plausible();
    assert!(sizes(104, 100) && sizes(104, 1 << 30 | 20));
    assert!(!sizes(104, 101) && !sizes(104, 0) && !sizes(0, 0) && !sizes(1 << 30, 100));
}

#[test]
fn a_chunk_row_reads_back_unless_its_header_is_wrong() {
    let chunk = Chunk { value_id: 0x0102, number: 3, data: &[9; CHUNK_LEN] };
    let mut bytes = Vec::new();
    chunk.write(&mut bytes);
    assert_eq!(bytes.len(), CHUNK_ROW_LEN);
    assert_eq!(bytes[24..37], [2, 1, 0, 0, 3, 0, 0, 0, 0x40, 0x1f, 0, 0, 9]);
    let fault =
        |bytes: &[u8]| Chunk::parse(Row::new(bytes).unwrap()).map(|read| assert_eq!(read, chunk)).err();
    assert_eq!(fault(&bytes), None);
    assert_eq!(fault(&bytes[..30]), Some(Fault::Malformed));
    assert_eq!(fault(&bytes[..100]), Some(Fault::Malformed));
    bytes[32] |= 2;
    assert_eq!(fault(&bytes), Some(Fault::Toasted));
}

#[test]
fn every_slice_comes_from_the_chunks_that_it_asks_for() {
    let value = value();
    let edges = [0, 1, CHUNK_LEN - 1, CHUNK_LEN, CHUNK_LEN + 1, 2 * CHUNK_LEN, LEN - 1, LEN];
    for (at, &start) in edges.iter().enumerate() {
        for &end in &edges[at + 1..] {
            let mut out = vec![0; end - start];
            let mut gather = Gather::new(LEN, start..end);
            let wanted = gather.wanted().unwrap_or(0..=i32::MAX);
            for chunk in Chunk::split(1, 0, &value).filter(|chunk| wanted.contains(&chunk.number)) {
                let (at, bytes) = gather.add(chunk).unwrap();
                out[at..][..bytes.len()].copy_from_slice(bytes);
            }
            assert_eq!(gather.finish(), Ok(()));
            assert_eq!(out, value[start..end]);
        }
    }
}

#[test]
fn wrong_chunks_get_the_messages_of_heap() {
    let value = value();
    let [a, b, c] = Chunk::split(1, 0, &value).collect::<Vec<_>>()[..] else { panic!("three chunks") };
    let message = |chunks: &[Chunk<'_>]| gather_whole(chunks).unwrap_err().to_string();
    assert_eq!(gather_whole(&[a, b, c]), Ok(()));
    assert_eq!(message(&[]), "missing chunk number 0");
    assert_eq!(message(&[a, b]), "missing chunk number 2");
    assert_eq!(message(&[a, c]), "unexpected chunk number 2 (expected 1)");
    assert_eq!(message(&[a, a]), "unexpected chunk number 0 (expected 1)");
    assert_eq!(
        message(&[a, b, c, Chunk { number: 3, ..c }]),
        "unexpected chunk number 3 (out of range 0..2)"
    );
    assert_eq!(
        message(&[a, Chunk { number: 1, ..c }]),
        "unexpected chunk size 100 (expected 1996) in chunk 1 of 3"
    );
}

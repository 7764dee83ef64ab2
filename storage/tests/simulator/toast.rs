//! TOAST values of one chunk, and their patches. They share the file with plain rows: redo cannot tell.

use crate::model::{Role, Version};
use crate::server::Server;
use wal_delta_storage::ids::{Tid, Xid};
use wal_delta_storage::toast::ValuePointer;
use wal_delta_storage::toast::patch::{self, Patch};
use wal_delta_storage::wal::record::{InsertFlags, Kind};

/// The padding after the row's header, and the value's ID.
const CHUNK_PREFIX: usize = 5;

pub fn chunk_data(body: &[u8]) -> &[u8] {
    &body[CHUNK_PREFIX..]
}

fn chunk(id: u32, data: &[u8]) -> Vec<u8> {
    [&[0], &id.to_le_bytes()[..], data].concat()
}

impl Server<'_> {
    fn store_chunk(&mut self, xid: Xid, body: Vec<u8>, role: Role) {
        self.insert(xid, &[(body, role)], InsertFlags { toast: true, ..InsertFlags::default() });
    }

    pub fn store_base(&mut self, xid: Xid, value: &[u8]) {
        let id = self.rng.word() as u32;
        self.store_chunk(xid, chunk(id, value), Role::Base(id));
    }

    /// Edits the value that a base or a patch stands for.
    pub fn edit_value(&mut self, xid: Xid, tid: Tid, old: &Version) {
        let stored = chunk_data(&old.body);
        let (value_id, value, predecessor) = match &old.role {
            Role::Plain => unreachable!("not a TOAST value"),
            Role::Base(id) => (*id, stored, None),
            Role::Patch(value) => {
                let fresh = self.epoch().is_fresh(&self.row(tid).row.header());
                let patch = Patch::parse(stored).unwrap();
                (patch.base().value_id, &value[..], Some(patch.as_predecessor(fresh)))
            }
        };
        let value = self.rng.edited(value);
        let base = self.model.base(value_id, &self.xacts).map(|(_, base)| base.body.clone());
        let patch = base.and_then(|base| {
            let base = chunk_data(&base);
            let pointer =
                ValuePointer { value_id, raw_size: base.len() as u32 + 4, ext_info: base.len() as u32 };
            patch::make(pointer, base, &value, predecessor)
        });
        let Some(patch) = patch else {
            self.delete(xid, tid);
            return self.store_base(xid, &value);
        };
        let (body, role) = (chunk(self.rng.word() as u32, &patch), Role::Patch(value.into()));
        if predecessor.is_none() {
            return self.store_chunk(xid, body, role);
        }
        let kind = self.update(xid, tid, &body, role);
        self.counts.add("patches logged as deltas", kind == Some(Kind::Delta));
    }
}

//! Walks from a file up to the root, across mounts.

use super::Generator;
use super::asm::{Address, Alu, If, Label, Reg::*};
use super::layout::{self, Counter};
use crate::node::Space;

/// How many folders and mounts `--path` looks through.
const MOST_STEPS: i16 = 48;

/// Where a walk has got to. R9 counts its steps.
#[derive(Clone, Copy)]
pub struct Walk {
    pub dentry: Address,
    mount: Address,
    again: Label,
    /// The root has been reached.
    pub top: Label,
}

impl Generator<'_> {
    /// Loads a field of the struct whose address is kept at `pointer`.
    pub(super) fn peek(&mut self, pointer: Address, offset: i16, bytes: u8, unknown: Label) {
        self.asm.load(8, R0, pointer);
        self.asm.alu(Alu::Add, R0, i32::from(offset));
        self.fetch(bytes, Space::Kernel, unknown);
    }

    /// Begins a loop, at the `struct path` whose address is in R0. It uses two slots.
    pub(super) fn begin_walk(&mut self, depth: i16, unknown: Label) -> Walk {
        let [again, top] = self.asm.labels();
        let (dentry, mount) = (self.slot(depth), self.slot(depth + 1));
        self.asm.store(8, mount, R0);
        self.peek(mount, self.offset("path", "dentry"), 8, unknown);
        self.asm.store(8, dentry, R0);
        self.peek(mount, self.offset("path", "mnt"), 8, unknown);
        self.asm
            .alu(Alu::Sub, R0, i32::from(self.offset("mount", "mnt")));
        self.asm.store(8, mount, R0);
        self.asm.mov(R9, 0);
        self.asm.place(again);
        Walk {
            dentry,
            mount,
            again,
            top,
        }
    }

    /// Ends the loop, and comes out only if the steps have run out. `leave` sees each dentry
    /// whose name is part of the path.
    pub(super) fn step_up(
        &mut self,
        walk: Walk,
        most: i16,
        unknown: Label,
        leave: impl FnOnce(&mut Self),
    ) {
        let [within_mount, next] = self.asm.labels();
        self.peek(walk.mount, self.offset("mount", "mnt.mnt_root"), 8, unknown);
        self.asm.load(8, R1, walk.dentry);
        self.asm.branch(R0, If::Ne, R1, within_mount);
        self.peek(
            walk.mount,
            self.offset("mount", "mnt_mountpoint"),
            8,
            unknown,
        );
        self.asm.store(8, walk.dentry, R0);
        self.move_to_parent(
            walk.mount,
            self.offset("mount", "mnt_parent"),
            walk.top,
            unknown,
        );
        self.asm.jump(next);
        self.asm.place(within_mount);
        leave(self);
        self.move_to_parent(
            walk.dentry,
            self.offset("dentry", "d_parent"),
            walk.top,
            unknown,
        );
        self.asm.place(next);
        self.asm.alu(Alu::Add, R9, 1);
        self.asm.branch(R9, If::Lt, i32::from(most), walk.again);
    }

    /// A root is its own parent.
    fn move_to_parent(&mut self, pointer: Address, offset: i16, top: Label, unknown: Label) {
        self.peek(pointer, offset, 8, unknown);
        self.asm.load(8, R1, pointer);
        self.asm.branch(R0, If::Eq, R1, top);
        self.asm.store(8, pointer, R0);
    }

    /// Replaces the inode's address in R0 with its [`layout::identity`]. It uses two slots.
    pub(super) fn identify(&mut self, depth: i16, unknown: Label) {
        let (inode, hash) = (self.slot(depth), self.slot(depth + 1));
        self.asm.store(8, inode, R0);
        self.asm.store(8, hash, 0);
        for (field, bytes) in [("i_ino", 8), ("i_sb", 8), ("i_generation", 4)] {
            self.peek(inode, self.offset("inode", field), bytes, unknown);
            self.asm.load(8, R1, hash);
            self.asm.alu(Alu::Xor, R0, R1);
            self.asm.constant(R1, layout::MIXER);
            self.asm.alu(Alu::Mul, R0, R1);
            self.asm.store(8, hash, R0);
        }
    }

    /// Replaces the address of a `struct path` in R0 with whether `--path` admits it.
    pub(super) fn is_below(&mut self, depth: i16, unknown: Label) {
        let [found, go_on] = self.asm.labels();
        let walk = self.begin_walk(depth, unknown);
        self.peek(walk.dentry, self.offset("dentry", "d_inode"), 8, unknown);
        // A name that is being created has no inode yet.
        self.asm.branch(R0, If::Eq, 0, go_on);
        self.identify(depth + 2, unknown);
        self.branch_if_among(&self.shared.paths, found);
        self.asm.place(go_on);
        self.step_up(walk, MOST_STEPS, unknown, |_| {});
        self.count(Counter::Untracked);
        self.asm.place(walk.top);
        self.truth(false, found);
    }
}

//! The programs that serve the filters: following a command, and learning about the tracer.

use capture::generated::Code;
use model::Result;

use super::asm::{Alu, Helper, If, Label, Reg, Reg::*};
use super::{Generator, Shared};
use crate::catalog::Catalog;
use crate::node::{Node, Space};

/// There is a byte for every process id, which each fork rewrites.
pub const PID_LIMIT: usize = 1 << 22;
/// The tracer's child, which becomes the command when it execs.
const ABOUT_TO_BE: i32 = 1;
const FOLLOWED: i32 = 2;

impl Generator<'_> {
    /// Points `to` at the byte of the process whose id is in R0.
    fn mark_of(&mut self, followed: i32, to: Reg) {
        self.asm.alu(Alu::And, R0, PID_LIMIT as i32 - 1);
        self.asm.map_value(to, followed);
        self.asm.alu(Alu::Add, to, R0);
    }

    /// Loads the mark of the running process into R0, and leaves its address in R1.
    fn own_mark(&mut self, followed: i32) {
        self.half_of(Helper::PidAndTid, true);
        self.mark_of(followed, R1);
        self.asm.load(1, R0, (R1, 0));
    }

    pub(super) fn require_followed(&mut self, followed: i32, skip: Label) {
        self.own_mark(followed);
        self.asm.branch(R0, If::Ne, FOLLOWED, skip);
    }

    fn end_at(mut self, end: Label) -> Result<Code> {
        self.asm.place(end);
        self.asm.exit(0);
        self.finish()
    }
}

/// For the tracepoint `task_newtask`.
pub fn follow_fork(catalog: &Catalog, shared: &Shared, followed: i32) -> Result<Code> {
    let mut it = Generator::new(catalog, shared);
    let [end, inherit] = it.asm.labels();
    it.asm.load(8, R0, (R1, 0));
    it.asm
        .alu(Alu::Add, R0, i32::from(it.offset("task_struct", "tgid")));
    it.fetch(4, Space::Kernel, end);
    it.asm.mov(R6, R0);
    it.mark_of(followed, R7);
    it.half_of(Helper::PidAndTid, true);
    it.asm.branch(R0, If::Eq, R6, end);
    it.asm.branch(R0, If::Ne, shared.tracer_pid, inherit);
    it.asm.store(1, (R7, 0), ABOUT_TO_BE);
    it.asm.jump(end);
    it.asm.place(inherit);
    it.own_mark(followed);
    it.asm.store(1, (R7, 0), R0);
    it.end_at(end)
}

/// For the tracepoint `sched_process_exec`.
pub fn follow_exec(catalog: &Catalog, shared: &Shared, followed: i32) -> Result<Code> {
    let mut it = Generator::new(catalog, shared);
    let end = it.asm.label();
    it.own_mark(followed);
    it.asm.branch(R0, If::Ne, ABOUT_TO_BE, end);
    it.asm.store(1, (R1, 0), FOLLOWED);
    it.end_at(end)
}

/// Stores each value in the array `answers`, up to the first that is unknown.
pub fn evaluate(catalog: &Catalog, nodes: &[Node], answers: i32) -> Result<Code> {
    let shared = Shared::default();
    let mut it = Generator::new(catalog, &shared);
    let end = it.asm.label();
    for (at, node) in (0..).step_by(8).zip(nodes) {
        it.value(node, 0, end);
        it.asm.map_value(R1, answers);
        it.asm.store(8, (R1, at), R0);
    }
    it.end_at(end)
}

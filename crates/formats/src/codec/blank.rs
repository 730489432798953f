//! Records for a reader to fill in.

use model::{Blame, Call, CallFlags, CallOp, Extent, Request, Syscall};

pub fn blank_call() -> Call {
    Call {
        id: 0,
        task: None,
        file: None,
        op: CallOp::Open,
        syscall: Syscall::Open,
        flags: CallFlags::empty(),
        offset: None,
        length: None,
        bytes: None,
        error: None,
        start_ns: 0,
        latency_ns: None,
        seen_ns: 0,
        until_sleep_ns: 0,
        after_wake_ns: 0,
        off_cpu_ns: None,
        throttled_ns: 0,
        detail: None,
    }
}

pub fn blank_request(extent: Extent) -> Request {
    Request {
        id: 0,
        extent,
        blame: Blame::default(),
        links: Default::default(),
        bio_based: false,
        queued_ns: None,
        allocated_ns: None,
        inserted_ns: None,
        issued_ns: None,
        completed_ns: 0,
        segments: None,
        merges: 0,
        splits: 0,
        requeues: 0,
        error: 0,
    }
}

//! The types of `wire.h`, as generated with the skeleton, and their passage to and from bytes.

use std::sync::atomic::{AtomicBool, Ordering};

#[allow(clippy::undocumented_unsafe_blocks)]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/skeleton.rs"));
}

pub use skeleton::types::*;
pub use skeleton::{IotrailSkel as Skeleton, IotrailSkelBuilder as SkeletonBuilder};

pub const UNKNOWN: u64 = u64::MAX;

/// Whether the skeleton opens the probes that were built with `CAST_LOADS`.
pub static CAST_LOADS: AtomicBool = AtomicBool::new(false);

/// The skeleton calls this with its own object: see `build.rs`.
fn object(helper_loads: &'static [u8]) -> &'static [u8] {
    #[repr(C, align(8))]
    struct Aligned<T: ?Sized>(T);
    static CAST: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(
        env!("OUT_DIR"),
        "/CAST_LOADS/iotrail.o"
    )));
    if CAST_LOADS.load(Ordering::Relaxed) {
        &CAST.0
    } else {
        helper_loads
    }
}

/// # Safety
/// The type holds only integers and has no implicit padding, so any bytes are a valid value.
pub unsafe trait Plain: Copy {
    /// The value at the start of `bytes`, and the bytes after it.
    fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (own, rest) = bytes.split_at_checked(size_of::<Self>())?;
        // SAFETY: `own` is long enough, the read is unaligned, and any bytes are a valid `Self`.
        Some((
            unsafe { own.as_ptr().cast::<Self>().read_unaligned() },
            rest,
        ))
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        Self::split(bytes).map(|(value, _)| value)
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: with no implicit padding, every byte of `self` is initialised.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

macro_rules! plain {
    ($($name:ty),+) => {$(
        // SAFETY: a C struct of integers, whose padding the generator spells out as fields.
        unsafe impl Plain for $name {}
    )+};
}

plain!(
    u32,
    head,
    task_record,
    file_record,
    stack_record,
    call_record,
    detail,
    event_record,
    bio_record,
    link_record,
    request_record
);
plain!(
    bio_state,
    hot_sums,
    sum_record,
    sum_key,
    sum_value,
    chunk,
    cpu_state,
    path_filter,
    granularity
);

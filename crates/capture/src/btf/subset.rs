//! The few kernel types that the probes name, as BTF of their own.
//!
//! libbpf searches all of a kernel's types once for each type that it relocates, which would be a
//! third of the time to start. It also reads modules' types only with CAP_SYS_ADMIN.

use std::ffi::CString;
use std::ptr::NonNull;

use libbpf_rs::libbpf_sys::{self as sys, btf};
use libbpf_rs::{AsRawLibbpf, Btf, OpenObject};
use rustc_hash::{FxHashMap, FxHashSet};

use super::raw::Types;

/// Those with a type in `kernel.h` or `kernel_fs.h`.
const MODULES: [&str; 3] = ["loop", "btrfs", "xfs"];
/// `LOAD` gives this type's id to the verifier, so it must keep the id that it has in the kernel.
const WORD_TYPE: &[u8] = b"__kernel_timespec";

struct Owned(Types);

impl Owned {
    fn new(raw: *mut btf) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self(Types(raw)))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: libbpf made it, and this is its one owner.
        unsafe { sys::btf__free(self.0.0.as_ptr()) }
    }
}

/// A type, by the number of its source and its id there. Source zero is the kernel itself.
type Key = (usize, u32);

/// `None` if libbpf runs out of memory.
pub fn for_probes(kernel: &Btf<'_>, probes: &OpenObject) -> Option<Vec<u8>> {
    // SAFETY: the object outlives this function, and owns its types.
    let own = unsafe { sys::bpf_object__btf(probes.as_libbpf_object().as_ptr()) };
    let own = Types(NonNull::new(own)?);
    let wanted: FxHashSet<&[u8]> = (1..own.count())
        .filter_map(|id| own.root_name(id))
        .collect();

    let base = Types(kernel.as_libbpf_object());
    let parse = |module: &&str| {
        let path = CString::new(format!("/sys/kernel/btf/{module}")).ok()?;
        // SAFETY: the path is a C string, and the base outlives the module's types.
        Owned::new(unsafe { sys::btf__parse_raw_split(path.as_ptr(), base.0.as_ptr()) })
    };
    let modules: Vec<Owned> = MODULES.iter().filter_map(parse).collect();
    let sources: Vec<Types> = std::iter::once(base)
        .chain(modules.iter().map(|it| it.0))
        .collect();
    let key = |source: usize, id: u32| (if id < base.count() { 0 } else { source }, id);

    let mut chosen: Vec<Key> = Vec::new();
    for (source, types) in sources.iter().enumerate() {
        // A module's own type counts only where the kernel has none of that name.
        let taken: Vec<_> = chosen
            .iter()
            .map(|(at, id)| sources[*at].root_name(*id))
            .collect();
        let is_wanted = |id: &u32| {
            let name = types.root_name(*id);
            name.is_some_and(|name| wanted.contains(name)) && !taken.contains(&name)
        };
        let first = if source == 0 { 1 } else { base.count() };
        chosen.extend(
            (first..types.count())
                .filter(is_wanted)
                .map(|id| (source, id)),
        );
    }
    let mut seen: FxHashSet<Key> = chosen.iter().copied().chain([(0, 0)]).collect();
    let mut next = 0;
    while let Some(&(source, id)) = chosen.get(next) {
        let parts = sources[source]
            .parts(id)
            .into_iter()
            .map(|part| key(source, part));
        chosen.extend(parts.filter(|part| seen.insert(*part)));
        next += 1;
    }

    // In the order of their new ids, from one. `None` is a filler.
    let mut order: Vec<Option<Key>> = chosen.iter().copied().map(Some).collect();
    let is_word = |(source, id): &Key| *source == 0 && base.root_name(*id) == Some(WORD_TYPE);
    if let Some(at) = chosen.iter().position(is_word) {
        let place = chosen[at].1 as usize - 1;
        order.resize(order.len().max(place + 1), None);
        order.swap(at, place);
    }
    let numbered = order.iter().zip(1..);
    let ids: FxHashMap<Key, u32> = numbered
        .filter_map(|(key, id)| Some(((*key)?, id)))
        .collect();

    // SAFETY: it takes no arguments.
    let subset = Owned::new(unsafe { sys::btf__new_empty() })?;
    let out = subset.0.0.as_ptr();
    for entry in order {
        let Some((source, id)) = entry else {
            // SAFETY: `out` is live.
            u32::try_from(unsafe { sys::btf__add_ptr(out, 0) }).ok()?;
            continue;
        };
        let from = sources[source];
        // SAFETY: both are live, and the type is the source's own.
        let added = unsafe { sys::btf__add_type(out, from.0.as_ptr(), from.raw(id)) };
        let places = subset.0.references(added.try_into().ok()?);
        for (place, part) in places.into_iter().zip(from.parts(id)) {
            // SAFETY: the place is within the copy, which is in libbpf's writable heap.
            unsafe { place.write(ids.get(&key(source, part)).copied().unwrap_or(0)) };
        }
    }
    let mut size = 0;
    // SAFETY: `out` is live, and libbpf returns `size` bytes that live as long as it does.
    unsafe {
        let bytes = NonNull::new(sys::btf__raw_data(out, &mut size).cast_mut())?;
        Some(std::slice::from_raw_parts(bytes.as_ptr().cast(), size as usize).to_vec())
    }
}

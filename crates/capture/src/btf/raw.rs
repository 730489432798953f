//! Types as libbpf holds them. libbpf-rs measures the name of each type that it passes, which is
//! slow over all of a kernel's.

use std::ffi::CStr;
use std::ptr::NonNull;

use libbpf_rs::libbpf_sys::{self as sys, btf, btf_type};

/// Valid for as long as whoever owns it lives.
#[derive(Clone, Copy)]
pub struct Types(pub NonNull<btf>);

pub fn kind(of: &btf_type) -> u32 {
    of.info >> 24 & 0x1f
}

impl Types {
    pub fn count(self) -> u32 {
        // SAFETY: see `Types`.
        unsafe { sys::btf__type_cnt(self.0.as_ptr()) }
    }

    pub fn raw(self, id: u32) -> *const btf_type {
        assert!(id < self.count());
        // SAFETY: see `Types`.
        unsafe { sys::btf__type_by_id(self.0.as_ptr(), id) }
    }

    pub fn get(&self, id: u32) -> &btf_type {
        // SAFETY: libbpf returns a type for every id below the count.
        unsafe { &*self.raw(id) }
    }

    pub fn name(&self, of: &btf_type) -> &[u8] {
        // SAFETY: libbpf checked each name's offset, and that the names end in NUL, when it parsed.
        unsafe { CStr::from_ptr(sys::btf__name_by_offset(self.0.as_ptr(), of.name_off)) }.to_bytes()
    }

    /// The name, less any `___flavour`, of a type that a relocation can start from.
    pub fn root_name(&self, id: u32) -> Option<&[u8]> {
        let found = self.get(id);
        let roots = [
            sys::BTF_KIND_STRUCT,
            sys::BTF_KIND_UNION,
            sys::BTF_KIND_ENUM,
            sys::BTF_KIND_ENUM64,
        ];
        if found.name_off == 0 || !roots.contains(&kind(found)) {
            return None;
        }
        let name = self.name(found);
        let flavour = name.windows(3).skip(1).position(|three| three == b"___");
        Some(&name[..flavour.map_or(name.len(), |at| at + 1)])
    }

    /// Where a type keeps the ids of other types.
    pub fn references(self, id: u32) -> Vec<*mut u32> {
        let words = self.raw(id).cast::<u32>().cast_mut();
        let found = self.get(id);
        let places: Vec<usize> = match kind(found) {
            sys::BTF_KIND_STRUCT | sys::BTF_KIND_UNION => {
                let members = found.info as usize & 0xffff;
                (0..members).map(|member| 4 + 3 * member).collect()
            }
            sys::BTF_KIND_ARRAY => vec![3, 4],
            sys::BTF_KIND_PTR
            | sys::BTF_KIND_TYPEDEF
            | sys::BTF_KIND_VOLATILE
            | sys::BTF_KIND_CONST
            | sys::BTF_KIND_RESTRICT
            | sys::BTF_KIND_TYPE_TAG => vec![2],
            _ => Vec::new(),
        };
        places
            .into_iter()
            .map(|at| words.wrapping_add(at))
            .collect()
    }

    /// The types that one holds by value. What a pointer points to plays no part in relocation.
    pub fn parts(self, id: u32) -> Vec<u32> {
        if kind(self.get(id)) == sys::BTF_KIND_PTR {
            return vec![0];
        }
        // SAFETY: each place is within the type, by the layout of its kind.
        let read = |place: *mut u32| unsafe { place.read() };
        self.references(id).into_iter().map(read).collect()
    }
}

//! Loading `tp_btf` and fentry programs that libbpf has relocated. libbpf would have the kernel
//! verify them one after another, which is most of the time to start.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Mutex;
use std::thread;

use libbpf_rs::libbpf_sys as sys;

/// Few programs are large, so more threads would gain little.
const MOST_THREADS: usize = 4;

pub fn owned(fd: i32) -> io::Result<OwnedFd> {
    if fd < 0 {
        return Err(io::Error::from_raw_os_error(-fd));
    }
    // SAFETY: libbpf has just made this descriptor, and nothing else holds it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

#[derive(Default)]
pub struct Code {
    pub name: CString,
    pub instructions: Vec<sys::bpf_insn>,
    /// The object's BTF, as a descriptor, and where each function of it starts.
    pub types: Option<(i32, Vec<sys::bpf_func_info>)>,
}

impl Code {
    /// # Safety
    /// `object` is open and has been prepared, and `program` is one of its own.
    pub unsafe fn copy(object: *const sys::bpf_object, program: *const sys::bpf_program) -> Self {
        // SAFETY: libbpf keeps the name and both tables, of these lengths, until the object closes.
        unsafe {
            let count = sys::bpf_program__insn_cnt(program) as usize;
            let instructions = std::slice::from_raw_parts(sys::bpf_program__insns(program), count);
            let count = sys::bpf_program__func_info_cnt(program) as usize;
            let table = sys::bpf_program__func_info(program);
            let functions = (!table.is_null()).then(|| std::slice::from_raw_parts(table, count));
            Self {
                name: CStr::from_ptr(sys::bpf_program__name(program)).into(),
                instructions: instructions.to_vec(),
                types: functions.map(|it| (sys::bpf_object__btf_fd(object), it.to_vec())),
            }
        }
    }

    /// `target` is the id, in the kernel's BTF, of the tracepoint's type or of the function.
    pub fn load(&self, way: sys::bpf_attach_type, target: u32) -> io::Result<OwnedFd> {
        let mut options = sys::bpf_prog_load_opts {
            sz: size_of::<sys::bpf_prog_load_opts>() as _,
            expected_attach_type: way,
            attach_btf_id: target,
            ..Default::default()
        };
        if let Some((btf, functions)) = &self.types {
            options.prog_btf_fd = *btf as u32;
            options.func_info = functions.as_ptr().cast();
            options.func_info_cnt = functions.len() as u32;
            options.func_info_rec_size = size_of::<sys::bpf_func_info>() as u32;
        }
        // SAFETY: each pointer is to a live value or slice, of the size that is given with it.
        owned(unsafe {
            sys::bpf_prog_load(
                sys::BPF_PROG_TYPE_TRACING,
                self.name.as_ptr(),
                c"Dual MIT/GPL".as_ptr(),
                self.instructions.as_ptr(),
                self.instructions.len() as _,
                &mut options,
            )
        })
    }
}

/// Loads each for its tracepoint, several at a time. Those that the kernel refuses are left out.
pub fn load_together<K: Send>(mut jobs: Vec<(K, Code, u32)>) -> Vec<(K, OwnedFd)> {
    // The largest are taken first, so that the threads end together.
    jobs.sort_by_key(|(_, code, _)| code.instructions.len());
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let threads = cpus.min(MOST_THREADS).min(jobs.len());
    let jobs = Mutex::new(jobs);
    let work = || -> Vec<_> {
        std::iter::from_fn(|| jobs.lock().ok()?.pop())
            .filter_map(|(key, code, target)| {
                Some((key, code.load(sys::BPF_TRACE_RAW_TP, target).ok()?))
            })
            .collect()
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut loaded = work();
        loaded.extend(helpers.into_iter().flat_map(|it| it.join()).flatten());
        loaded
    })
}

/// Attaches a program to the named tracepoint, or else to what it was loaded for. Returns the link.
pub fn attach(program: BorrowedFd<'_>, tracepoint: Option<&CStr>) -> io::Result<OwnedFd> {
    let name = tracepoint.map_or(std::ptr::null(), CStr::as_ptr);
    // SAFETY: the name is a live C string, or null for a program that names its own hook.
    owned(unsafe { sys::bpf_raw_tracepoint_open(name, program.as_raw_fd()) })
}

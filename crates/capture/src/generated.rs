//! Loading and attaching programs that are generated at run time. The verifier is what makes it
//! safe to take any instructions.

mod attach;
mod machine;
mod maps;

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;

use libbpf_rs::libbpf_sys as sys;

use crate::tracing::owned;

pub use crate::functions::Way;
pub use crate::live::monotonic_ns;
pub use crate::loader::check_permission;
pub use crate::symbols::Symbols;
pub use machine::*;
pub use maps::{Map, MapKind, Ring};

const LOG_BYTES: usize = 1 << 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    pub opcode: u8,
    pub to: u8,
    pub from: u8,
    pub offset: i16,
    pub immediate: i32,
}

#[derive(Clone, Debug, Default)]
pub struct Code {
    pub instructions: Vec<Instruction>,
    /// Where each callback begins, in ascending order.
    pub callbacks: Vec<u32>,
}

/// Where a program runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Nowhere, but for [`Program::run_once`].
    None,
    /// Its arguments are plain numbers.
    Tracepoint(String),
    /// By the id of its `btf_trace_` type in vmlinux. Pointers among its arguments can be followed.
    TypedTracepoint(u32),
    Fentry {
        type_id: u32,
        module: Option<String>,
        returns: bool,
    },
    Kprobe {
        symbol: String,
        returns: bool,
    },
    Uprobe {
        file: PathBuf,
        offset: u64,
        returns: bool,
    },
}

#[derive(Debug)]
pub struct Refusal {
    pub error: io::Error,
    /// The verifier's, if it was asked for.
    pub log: String,
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        let log = String::new();
        Self { error, log }
    }
}

/// Dropping it detaches it.
pub struct Program {
    link: Option<OwnedFd>,
    fd: OwnedFd,
    hook: Hook,
}

fn c_string(bytes: impl Into<Vec<u8>>) -> io::Result<CString> {
    Ok(CString::new(bytes)?)
}

/// The kernel takes callbacks only with a type for each function. Type 3 is `static int f()`.
fn function_types() -> io::Result<OwnedFd> {
    let info = |kind: u32| kind << 24;
    let types = [
        &[1, info(sys::BTF_KIND_INT), 4, 32][..],
        &[0, info(sys::BTF_KIND_FUNC_PROTO), 1],
        &[5, info(sys::BTF_KIND_FUNC), 2],
    ]
    .concat();
    let names = b"\0int\0iotrail\0";
    let type_bytes = size_of_val(&types[..]) as u32;
    let mut blob = [&0xeb9f_u16.to_ne_bytes()[..], &[1, 0]].concat();
    let header = [24, 0, type_bytes, type_bytes, names.len() as u32];
    blob.extend(header.iter().chain(&types).flat_map(|it| it.to_ne_bytes()));
    blob.extend(names);
    // SAFETY: the pointer and length are those of `blob`, and the options may be null.
    owned(unsafe { sys::bpf_btf_load(blob.as_ptr().cast(), blob.len() as _, std::ptr::null_mut()) })
}

impl Program {
    pub fn load(hook: Hook, code: &Code, with_log: bool) -> Result<Self, Refusal> {
        let encode = |it: &Instruction| {
            let mut raw = sys::bpf_insn {
                code: it.opcode,
                off: it.offset,
                imm: it.immediate,
                ..Default::default()
            };
            raw.set_dst_reg(it.to);
            raw.set_src_reg(it.from);
            raw
        };
        let instructions: Vec<_> = code.instructions.iter().map(encode).collect();
        let mut options = sys::bpf_prog_load_opts {
            sz: size_of::<sys::bpf_prog_load_opts>() as _,
            ..Default::default()
        };
        let mut module_types = None;
        let kind = match &hook {
            Hook::None | Hook::Tracepoint(_) => sys::BPF_PROG_TYPE_RAW_TRACEPOINT,
            Hook::Kprobe { .. } | Hook::Uprobe { .. } => sys::BPF_PROG_TYPE_KPROBE,
            Hook::TypedTracepoint(type_id) => {
                options.expected_attach_type = sys::BPF_TRACE_RAW_TP;
                options.attach_btf_id = *type_id;
                sys::BPF_PROG_TYPE_TRACING
            }
            Hook::Fentry {
                type_id,
                module,
                returns,
            } => {
                options.expected_attach_type = match returns {
                    true => sys::BPF_TRACE_FEXIT,
                    false => sys::BPF_TRACE_FENTRY,
                };
                options.attach_btf_id = *type_id;
                module_types = module.as_deref().map(attach::module_types).transpose()?;
                sys::BPF_PROG_TYPE_TRACING
            }
        };
        let number = |fd: &Option<OwnedFd>| fd.as_ref().map_or(0, |fd| fd.as_raw_fd() as u32);
        options.attach_btf_obj_fd = number(&module_types);

        let starts = [0].iter().chain(&code.callbacks);
        let functions: Vec<_> = starts
            .map(|&insn_off| sys::bpf_func_info {
                insn_off,
                type_id: 3,
            })
            .collect();
        let types = (functions.len() > 1).then(function_types).transpose()?;
        if types.is_some() {
            options.prog_btf_fd = number(&types);
            options.func_info = functions.as_ptr().cast();
            options.func_info_cnt = functions.len() as u32;
            options.func_info_rec_size = size_of::<sys::bpf_func_info>() as u32;
        }
        // At level 0, libbpf asks for the log only once a load has failed.
        let mut log = vec![0u8; if with_log { LOG_BYTES } else { 0 }];
        if with_log {
            options.log_buf = log.as_mut_ptr().cast();
            options.log_size = log.len() as u32;
        }
        // SAFETY: each pointer is to a live value or slice, of the size that is given with it.
        let loaded = owned(unsafe {
            sys::bpf_prog_load(
                kind,
                c"iotrail".as_ptr(),
                c"Dual MIT/GPL".as_ptr(),
                instructions.as_ptr(),
                instructions.len() as _,
                &mut options,
            )
        });
        let fd = loaded.map_err(|error| {
            let text = log.split(|&byte| byte == 0).next().unwrap_or_default();
            let log = String::from_utf8_lossy(text).into_owned();
            Refusal { error, log }
        })?;
        let link = None;
        Ok(Self { link, fd, hook })
    }

    pub fn attach(&mut self) -> io::Result<()> {
        self.link = Some(attach::attach(self.fd.as_fd(), &self.hook)?);
        Ok(())
    }

    /// Runs it in the calling thread.
    pub fn run_once(&self) -> io::Result<()> {
        let mut options = sys::bpf_test_run_opts {
            sz: size_of::<sys::bpf_test_run_opts>() as _,
            ..Default::default()
        };
        // SAFETY: `options` states its own size and holds no pointer.
        status(unsafe { sys::bpf_prog_test_run_opts(self.fd.as_raw_fd(), &mut options) })
    }

    pub fn recursion_misses(&self) -> u64 {
        crate::loader::recursion_misses(self.fd.as_fd())
    }
}

fn status(result: i32) -> io::Result<()> {
    match result {
        0.. => Ok(()),
        _ => Err(io::Error::from_raw_os_error(-result)),
    }
}

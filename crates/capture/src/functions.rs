//! Probes on kernel functions: which way this kernel allows, and the set of `vfs_` functions.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;

use libbpf_rs::libbpf_sys as sys;
use libbpf_rs::skel::Skel;
use libbpf_rs::{AsRawLibbpf, KprobeOpts, Link};
use model::{Error, Result};

use crate::btf::Kernel;
use crate::loader::{Loaded, recursion_misses};
use crate::tracing::{Code, owned};

/// Set to `kprobe`, it passes over fentry, so that both ways can be tested on one kernel.
const CHOICE: &str = "IOTRAIL_FUNCTION_PROBES";
const KPROBE_SOURCE: &str = "/sys/bus/event_source/devices/kprobe";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Fentry,
    Kprobe,
}

/// Loads `code` for one function and attaches it. Returns the program and its link.
fn fentry(code: &Code, function: u32, cookie: u64) -> io::Result<[OwnedFd; 2]> {
    let program = code.load(sys::BPF_TRACE_FENTRY, function)?;
    let mut attach = sys::bpf_link_create_opts {
        sz: size_of::<sys::bpf_link_create_opts>() as _,
        ..Default::default()
    };
    attach.__bindgen_anon_1.tracing.cookie = cookie;
    // SAFETY: `attach` states its own size and holds no pointer.
    let link = owned(unsafe {
        sys::bpf_link_create(program.as_raw_fd(), 0, sys::BPF_TRACE_FENTRY, &attach)
    })?;
    Ok([program, link])
}

/// Attaches a program that does nothing, since only the attempt shows what a kernel allows.
fn try_fentry(kernel: &Kernel) -> io::Result<()> {
    let instruction = |code: u32| sys::bpf_insn {
        code: code as u8,
        ..Default::default()
    };
    let nothing = Code {
        instructions: vec![
            instruction(sys::BPF_ALU64 | sys::BPF_MOV),
            instruction(sys::BPF_JMP | sys::BPF_EXIT),
        ],
        ..Code::default()
    };
    let function = kernel.functions.get("vfs_read");
    fentry(&nothing, *function.ok_or(io::ErrorKind::NotFound)?, 0).map(drop)
}

pub fn way(kernel: &Kernel) -> Result<Way> {
    let choose = || {
        let refusal = if std::env::var(CHOICE).is_ok_and(|way| way == "kprobe") {
            format!("{CHOICE} passes over fentry")
        } else {
            match try_fentry(kernel) {
                Ok(()) => return Ok(Way::Fentry),
                Err(error) => format!("this kernel refuses fentry ({})", error.kind()),
            }
        };
        if Path::new(KPROBE_SOURCE).exists() {
            return Ok(Way::Kprobe);
        }
        Err(format!(
            "needs probes on kernel functions, but {refusal} and there are no kprobes; use a kernel that allows fentry or has CONFIG_KPROBE_EVENTS"
        ))
    };
    let way = kernel.way.get_or_init(choose);
    way.clone().map_err(Error::Unsupported)
}

/// Whether the layers that need function probes can be traced here, or why not.
pub fn check_function_probes() -> Result<()> {
    way(&Kernel::inspect()?).map(drop)
}

/// The probes on the `vfs_` functions, for as long as this lives.
#[derive(Default)]
pub struct VfsProbes {
    /// By cookie.
    pub names: Vec<Rc<String>>,
    /// The functions that the kernel will not have probed.
    pub refused: Vec<String>,
    fentries: Vec<[OwnedFd; 2]>,
    kprobes: Vec<Link>,
}

impl VfsProbes {
    pub fn attach(loaded: &Loaded, kernel: &Kernel) -> Result<Self> {
        let mut probes = Self::default();
        let object = loaded.skeleton.object();
        let mut programs = object.progs_mut().filter(|program| {
            ["fentry_vfs", "kprobe_vfs"]
                .iter()
                .any(|name| program.name() == *name && loaded.has(name))
        });
        let Some(program) = programs.next() else {
            return Ok(probes);
        };
        // An fentry program is verified for one function, so each gets a copy of the loaded one.
        let (object, raw) = (object.as_libbpf_object(), program.as_libbpf_object());
        // SAFETY: the object is loaded, and the program is its own.
        let code = unsafe { Code::copy(object.as_ptr(), raw.as_ptr()) };
        // The caches are set up at boot, by code that is then freed.
        let is_wanted =
            |name: &str| name.starts_with("vfs_") && !name.starts_with("vfs_caches_init");
        let functions = kernel.functions.iter();
        for (name, &function) in functions.filter(|(name, _)| is_wanted(name)) {
            let cookie = probes.names.len() as u64;
            let attached = if program.name() == "fentry_vfs" {
                let fds = fentry(&code, function, cookie);
                fds.map(|fds| probes.fentries.push(fds)).is_ok()
            } else {
                let options = KprobeOpts {
                    cookie,
                    ..Default::default()
                };
                let link = program.attach_kprobe_with_opts(false, name, options);
                link.map(|link| probes.kprobes.push(link)).is_ok()
            };
            if attached {
                probes.names.push(Rc::new(name.clone()));
            } else {
                probes.refused.push(name.clone());
            }
        }
        if probes.names.is_empty() {
            return Err(Error::Unsupported(
                "the kernel refused a probe on every vfs_ function; vfsstat needs none".into(),
            ));
        }
        Ok(probes)
    }

    pub fn recursion_misses(&self) -> u64 {
        let programs = self.fentries.iter().map(|[program, _]| program.as_fd());
        programs.map(recursion_misses).sum()
    }
}

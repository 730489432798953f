//! Names for the frames of a stack.

use std::os::unix::fs::MetadataExt;

use blazesym::symbolize::source::{Elf, Kernel, Source};
use blazesym::symbolize::{Input, Symbolized, Symbolizer};
use model::File;

const UNKNOWN: &str = "[unknown]";

pub struct Symbols(Symbolizer);

impl Default for Symbols {
    fn default() -> Self {
        Self::new()
    }
}

impl Symbols {
    pub fn new() -> Self {
        Self(
            Symbolizer::builder()
                .enable_code_info(false)
                .enable_inlined_fns(false)
                .enable_auto_reload(false)
                .build(),
        )
    }

    fn name(&self, source: &Source<'_>, input: Input<u64>) -> Option<String> {
        match self.0.symbolize_single(source, input) {
            Ok(Symbolized::Sym(symbol)) => Some(symbol.name.into_owned()),
            _ => None,
        }
    }

    /// The probe's own frames, at the top, are left out.
    pub fn kernel(&self, addresses: &[u64]) -> Vec<String> {
        let source = Source::Kernel(Kernel {
            vmlinux: blazesym::MaybeDefault::None,
            debug_syms: false,
            ..Kernel::default()
        });
        // A return address may lie just past the end of the function that it returns to.
        let name = |address: &u64| {
            self.name(&source, Input::AbsAddr(address.saturating_sub(1)))
                .unwrap_or_else(|| UNKNOWN.into())
        };
        let mut names: Vec<String> = addresses.iter().map(name).collect();
        // Further down, such a frame is another tracer's, and what lies above it is real.
        let may_be_own = |name: &&String| {
            name.contains("bpf") || name.starts_with("__traceiter_") || *name == UNKNOWN
        };
        let top = names.iter().take_while(may_be_own).count();
        let own = names[..top].iter().rposition(|name| {
            ["bpf_prog_", "bpf_trace_run", "__bpf_trace_", "__traceiter_"]
                .iter()
                .any(|own| name.starts_with(own))
        });
        names.split_off(own.map_or(0, |last| last + 1))
    }

    pub fn user(&self, file: Option<&File>, offset: u64) -> String {
        let Some((path, inode)) = file.and_then(|file| file.path.as_ref().zip(file.inode)) else {
            return UNKNOWN.into();
        };
        // In a container, or after an upgrade, the same path is another program.
        let same = std::fs::metadata(path)
            .is_ok_and(|found| found.is_file() && found.ino() == inode.number);
        let symbol = same
            .then(|| self.name(&Source::Elf(Elf::new(path)), Input::FileOffset(offset)))
            .flatten();
        symbol.unwrap_or_else(|| format!("{}+{offset:#x}", path.rsplit('/').next().unwrap_or(path)))
    }
}

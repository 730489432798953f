//! The syscalls on names, mappings and mounts: their numbers, and what their arguments mean.

use model::{CallOp, Syscall};

use super::{ABSENT, NONE, arch};
use crate::wire::{self, name_shape};

/// x86-64, i386, arm64 and arm. A 32-bit mmap is mmap2.
#[rustfmt::skip]
const NUMBERS: [(Syscall, [usize; 4]); 30] = [
    (Syscall::Stat, [4, 106, ABSENT, 106]),
    (Syscall::Stat, [ABSENT, 195, ABSENT, 195]),
    (Syscall::Lstat, [6, 107, ABSENT, 107]),
    (Syscall::Lstat, [ABSENT, 196, ABSENT, 196]),
    (Syscall::Fstat, [5, 108, 80, 108]),
    (Syscall::Fstat, [ABSENT, 197, ABSENT, 197]),
    (Syscall::Newfstatat, [262, 300, 79, 327]),
    (Syscall::Statx, [332, 383, 291, 397]),
    (Syscall::Statfs, [137, 99, 43, 99]),
    (Syscall::Statfs, [ABSENT, 268, ABSENT, 266]),
    (Syscall::Fstatfs, [138, 100, 44, 100]),
    (Syscall::Fstatfs, [ABSENT, 269, ABSENT, 267]),
    (Syscall::Unlink, [87, 10, ABSENT, 10]),
    (Syscall::Unlinkat, [263, 301, 35, 328]),
    (Syscall::Rmdir, [84, 40, ABSENT, 40]),
    (Syscall::Mkdir, [83, 39, ABSENT, 39]),
    (Syscall::Mkdirat, [258, 296, 34, 323]),
    (Syscall::Rename, [82, 38, ABSENT, 38]),
    (Syscall::Renameat, [264, 302, 38, 329]),
    (Syscall::Renameat2, [316, 353, 276, 382]),
    (Syscall::Mmap, [9, 192, 222, 192]),
    (Syscall::Mount, [165, 21, 40, 21]),
    (Syscall::Umount2, [166, 52, 39, 52]),
    (Syscall::OpenTree, [428; 4]),
    (Syscall::MoveMount, [429; 4]),
    (Syscall::Fsopen, [430; 4]),
    (Syscall::Fsconfig, [431; 4]),
    (Syscall::Fsmount, [432; 4]),
    (Syscall::Fspick, [433; 4]),
    (Syscall::MountSetattr, [442; 4]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The descriptor of the call's file.
    File,
    /// The directory of the path that follows.
    Start,
    Path,
    Text,
    Descriptor,
    Flags,
    Mode,
    Number,
    Pointer,
}

/// What a call does, and the part that each of its arguments plays.
pub fn signature(syscall: Syscall) -> Option<(CallOp, &'static [Role])> {
    use CallOp as Op;
    use Role::*;
    use Syscall as S;
    Some(match syscall {
        S::Open => (Op::Open, &[Path, Flags, Mode]),
        S::Creat => (Op::Open, &[Path, Mode]),
        S::Openat | S::Openat2 | S::IoUring => (Op::Open, &[Start, Path, Flags, Mode]),
        S::OpenByHandleAt => (Op::Open, &[Descriptor, Pointer, Flags]),
        S::Stat | S::Lstat | S::Statfs => (Op::Stat, &[Path]),
        S::Fstat | S::Fstatfs => (Op::Stat, &[File]),
        S::Newfstatat => (Op::Stat, &[Start, Path, Pointer, Flags]),
        S::Statx => (Op::Stat, &[Start, Path, Flags]),
        S::Unlink => (Op::Unlink, &[Path]),
        S::Unlinkat => (Op::Unlink, &[Start, Path, Flags]),
        S::Rmdir => (Op::Rmdir, &[Path]),
        S::Mkdir => (Op::Mkdir, &[Path, Mode]),
        S::Mkdirat => (Op::Mkdir, &[Start, Path, Mode]),
        S::Rename => (Op::Rename, &[Path, Path]),
        S::Renameat => (Op::Rename, &[Start, Path, Start, Path]),
        S::Renameat2 => (Op::Rename, &[Start, Path, Start, Path, Flags]),
        S::Mmap => (Op::Mmap, &[Pointer, Number, Mode, Flags, File, Number]),
        S::Mount => (Op::Mount, &[Text, Path, Text, Flags, Text]),
        S::Umount2 => (Op::Mount, &[Path, Flags]),
        S::Fsopen => (Op::Mount, &[Text, Flags]),
        S::Fsconfig => (Op::Mount, &[Descriptor, Number, Text, Text, Descriptor]),
        S::Fsmount => (Op::Mount, &[Descriptor, Flags, Flags]),
        S::MoveMount => (Op::Mount, &[Start, Path, Start, Path, Flags]),
        S::OpenTree | S::Fspick => (Op::Mount, &[Start, Path, Flags]),
        S::MountSetattr => (Op::Mount, &[Start, Path, Flags, Pointer, Number]),
        _ => return None,
    })
}

/// Paths take the first slots for texts, and other texts the next.
pub fn shape_of(syscall: Syscall) -> Option<name_shape> {
    let (op, roles) = signature(syscall)?;
    let places = |wanted: Role| (0u8..).zip(roles).filter(move |(_, role)| **role == wanted);
    let mut shape = name_shape {
        op: op as u8 + 1,
        route: syscall as u8,
        fd: places(Role::File).next().map_or(NONE, |(arg, _)| arg),
        starts: [NONE; _],
        texts: [NONE; _],
        paths: 0,
    };
    for (slot, (arg, role)) in places(Role::Path).chain(places(Role::Text)).enumerate() {
        shape.texts[slot] = arg;
        shape.paths += u8::from(*role == Role::Path);
        if arg > 0 && roles[usize::from(arg) - 1] == Role::Start {
            shape.starts[slot] = arg - 1;
        }
    }
    Some(shape)
}

pub fn fill_shapes(shapes: &mut [[name_shape; wire::limit::MAX_SYSCALLS.0 as usize]; 2], ops: u32) {
    for (syscall, numbers) in NUMBERS {
        let wanted = |op: u8| ops >> op & 1 != 0;
        let also_rmdir = syscall == Syscall::Unlinkat && wanted(CallOp::Rmdir as u8 + 1);
        let Some(shape) = shape_of(syscall).filter(|shape| wanted(shape.op) || also_rmdir) else {
            continue;
        };
        for (abi, column) in arch::COLUMNS.into_iter().enumerate() {
            if let Some(slot) = shapes[abi].get_mut(numbers[column]) {
                *slot = shape;
            }
        }
    }
}

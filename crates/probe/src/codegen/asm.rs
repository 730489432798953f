//! BPF instructions, with labels. The numbers are those of RFC 9669.

use capture::generated::{Code, Instruction};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reg {
    R0,
    R1,
    R2,
    R3,
    R4,
    R5,
    R6,
    R7,
    R8,
    R9,
    /// The top of the stack.
    Frame,
}

/// A base register and an offset.
pub type Address = (Reg, i16);

#[derive(Clone, Copy)]
pub enum Operand {
    Reg(Reg),
    Immediate(i32),
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<i32> for Operand {
    fn from(value: i32) -> Self {
        Self::Immediate(value)
    }
}

#[derive(Clone, Copy)]
pub enum Alu {
    Add = 0x00,
    Sub = 0x10,
    Mul = 0x20,
    Div = 0x30,
    Or = 0x40,
    And = 0x50,
    Lsh = 0x60,
    Rsh = 0x70,
    Mod = 0x90,
    Xor = 0xa0,
    Mov = 0xb0,
    Arsh = 0xc0,
}

#[derive(Clone, Copy)]
pub enum If {
    Eq = 0x10,
    Gt = 0x20,
    Ge = 0x30,
    AnyBit = 0x40,
    Ne = 0x50,
    SignedGt = 0x60,
    SignedGe = 0x70,
    Lt = 0xa0,
    Le = 0xb0,
    SignedLt = 0xc0,
    SignedLe = 0xd0,
}

#[derive(Clone, Copy)]
pub enum Helper {
    MapLookup = 1,
    MapUpdate = 2,
    MapDelete = 3,
    Now = 5,
    Cpu = 8,
    PidAndTid = 14,
    UidAndGid = 15,
    Comm = 16,
    Task = 35,
    UnderCgroup = 37,
    Stack = 67,
    ReadUser = 112,
    ReadKernel = 113,
    ReadUserString = 114,
    ReadKernelString = 115,
    RingOutput = 130,
    RingQuery = 134,
    TypedTask = 158,
    FindVma = 180,
    Loop = 181,
}

const JUMP: u8 = 0x05;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;
const WIDE_LOAD: u8 = 0x18;
const ATOMIC: u8 = 0xdb;
const FROM_REGISTER: u8 = 0x08;
/// What the immediate of a wide load stands for.
const MAP: u8 = 1;
const MAP_VALUE: u8 = 2;
const FUNCTION: u8 = 4;

#[derive(Clone, Copy)]
pub struct Label(usize);

/// An instruction, and the label that it jumps to or takes the address of.
type Step = (Instruction, Option<Label>);

#[derive(Default)]
pub struct Asm {
    steps: Vec<Step>,
    labels: Vec<usize>,
}

fn width(bytes: u8) -> u8 {
    match bytes {
        1 => 0x10,
        2 => 0x08,
        4 => 0x00,
        _ => 0x18,
    }
}

impl Asm {
    fn push(&mut self, opcode: u8, to: Reg, from: u8, offset: i16, immediate: i32) {
        let instruction = Instruction {
            opcode,
            to: to as u8,
            from,
            offset,
            immediate,
        };
        self.steps.push((instruction, None));
    }

    fn with_operand(&mut self, opcode: u8, to: Reg, operand: Operand) {
        match operand {
            Operand::Reg(from) => self.push(opcode | FROM_REGISTER, to, from as u8, 0, 0),
            Operand::Immediate(value) => self.push(opcode, to, 0, 0, value),
        }
    }

    fn wide(&mut self, to: Reg, meaning: u8, low: i32, high: i32) {
        self.push(WIDE_LOAD, to, meaning, 0, low);
        self.push(0, Reg::R0, 0, 0, high);
    }

    fn refer(&mut self, back: usize, label: Label) {
        let at = self.steps.len() - back;
        self.steps[at].1 = Some(label);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(usize::MAX);
        Label(self.labels.len() - 1)
    }

    pub fn labels<const N: usize>(&mut self) -> [Label; N] {
        std::array::from_fn(|_| self.label())
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.steps.len();
    }

    pub fn alu(&mut self, operation: Alu, to: Reg, operand: impl Into<Operand>) {
        self.with_operand(0x07 | operation as u8, to, operand.into());
    }

    pub fn mov(&mut self, to: Reg, operand: impl Into<Operand>) {
        self.alu(Alu::Mov, to, operand);
    }

    pub fn low_half(&mut self, to: Reg, from: Reg) {
        self.with_operand(0x04 | Alu::Mov as u8, to, from.into());
    }

    pub fn constant(&mut self, to: Reg, value: u64) {
        match i32::try_from(value as i64) {
            Ok(small) => self.mov(to, small),
            Err(_) => self.wide(to, 0, value as i32, (value >> 32) as i32),
        }
    }

    pub fn address(&mut self, to: Reg, (base, offset): Address) {
        self.mov(to, base);
        self.alu(Alu::Add, to, i32::from(offset));
    }

    pub fn map(&mut self, to: Reg, fd: i32) {
        self.wide(to, MAP, fd, 0);
    }

    /// The one value of an array.
    pub fn map_value(&mut self, to: Reg, fd: i32) {
        self.wide(to, MAP_VALUE, fd, 0);
    }

    pub fn callback(&mut self, to: Reg, function: Label) {
        self.wide(to, FUNCTION, 0, 0);
        self.refer(2, function);
    }

    pub fn load(&mut self, bytes: u8, to: Reg, (base, offset): Address) {
        self.push(0x61 | width(bytes), to, base as u8, offset, 0);
    }

    pub fn store(&mut self, bytes: u8, (base, offset): Address, operand: impl Into<Operand>) {
        match operand.into() {
            Operand::Reg(from) => self.push(0x63 | width(bytes), base, from as u8, offset, 0),
            Operand::Immediate(value) => self.push(0x62 | width(bytes), base, 0, offset, value),
        }
    }

    /// `bytes` is a multiple of eight.
    pub fn zero(&mut self, (base, offset): Address, bytes: i16) {
        for at in (offset..offset + bytes).step_by(8) {
            self.store(8, (base, at), 0);
        }
    }

    pub fn atomic_add(&mut self, (base, offset): Address, from: Reg) {
        self.push(ATOMIC, base, from as u8, offset, 0);
    }

    pub fn exchange(&mut self, (base, offset): Address, with: Reg) {
        self.push(ATOMIC, base, with as u8, offset, 0xe1);
    }

    pub fn jump(&mut self, to: Label) {
        self.push(JUMP, Reg::R0, 0, 0, 0);
        self.refer(1, to);
    }

    pub fn branch(&mut self, left: Reg, test: If, right: impl Into<Operand>, to: Label) {
        self.with_operand(JUMP | test as u8, left, right.into());
        self.refer(1, to);
    }

    pub fn call(&mut self, helper: Helper) {
        self.push(CALL, Reg::R0, 0, 0, helper as i32);
    }

    /// A helper that takes a map and a pointer, with any further arguments in place.
    pub fn call_on(&mut self, helper: Helper, map: i32, pointer: Address) {
        self.map(Reg::R1, map);
        self.address(Reg::R2, pointer);
        self.call(helper);
    }

    pub fn exit(&mut self, result: i32) {
        self.mov(Reg::R0, result);
        self.push(EXIT, Reg::R0, 0, 0, 0);
    }

    fn reachable(&self) -> Vec<bool> {
        let mut reached = vec![false; self.steps.len()];
        let mut pending = vec![0];
        while let Some(at) = pending.pop() {
            if std::mem::replace(&mut reached[at], true) {
                continue;
            }
            let (instruction, label) = &self.steps[at];
            pending.extend(label.map(|label| self.labels[label.0]));
            pending.extend((![JUMP, EXIT].contains(&instruction.opcode)).then_some(at + 1));
        }
        reached
    }

    /// Drops the code that nothing leads to, which the verifier would refuse. `None` if a jump is
    /// too long.
    pub fn finish(self) -> Option<Code> {
        let reached = self.reachable();
        let positions = reached.iter().scan(0, |next, &is_kept| {
            Some(std::mem::replace(next, *next + i32::from(is_kept)))
        });
        let positions: Vec<i32> = positions.collect();
        let mut code = Code::default();
        for (at, &(mut instruction, label)) in self.steps.iter().enumerate() {
            if !reached[at] {
                continue;
            }
            if let Some(label) = label {
                let target = positions[self.labels[label.0]];
                let distance = target - positions[at] - 1;
                if instruction.opcode == WIDE_LOAD {
                    instruction.immediate = distance;
                    code.callbacks.push(target as u32);
                } else {
                    instruction.offset = distance.try_into().ok()?;
                }
            }
            code.instructions.push(instruction);
        }
        code.callbacks.sort_unstable();
        Some(code)
    }
}

//! The kernel's types, read in place.
//!
//! libbpf-rs reads no module's BTF from a file, and listing types should not need root.

use std::ops::Range;
use std::rc::Rc;

pub mod kind {
    pub const VOID: u32 = 0;
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FORWARD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const PROTOTYPE: u32 = 13;
    pub const VARIABLE: u32 = 14;
    pub const SECTION: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECLARATION_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

const MAGIC: u16 = 0xeb9f;
/// A type begins with its name, its kind and length, and its size or the type that it refers to.
const HEAD_WORDS: usize = 3;

pub struct Btf {
    bytes: Vec<u8>,
    /// Where each type begins.
    types: Vec<u32>,
    strings: Range<usize>,
    /// A module's ids and string offsets go on from those of vmlinux.
    base: Option<Rc<Btf>>,
    pub module: Option<String>,
}

fn word(bytes: &[u8], at: usize) -> u32 {
    let found = bytes.get(at..).and_then(<[u8]>::first_chunk);
    found.map_or(0, |bytes| u32::from_ne_bytes(*bytes))
}

impl Btf {
    /// `None` if it is damaged, or has a kind of type that is unknown here.
    pub fn parse(bytes: Vec<u8>, module: Option<(String, Rc<Btf>)>) -> Option<Self> {
        if *bytes.first_chunk()? != MAGIC.to_ne_bytes() {
            return None;
        }
        let section = |at: usize| {
            let start = word(&bytes, 4) as usize + word(&bytes, at) as usize;
            Some(start..start + word(&bytes, at + 4) as usize).filter(|it| it.end <= bytes.len())
        };
        let (Range { mut start, end }, strings) = (section(8)?, section(16)?);
        let mut types = Vec::with_capacity((end - start) / 24);
        while start < end {
            types.push(start as u32);
            let info = word(&bytes, start + 4);
            let length = (info & 0xff_ffff) as usize;
            let words = match info >> 24 & 0x7f {
                kind::INT | kind::VARIABLE | kind::DECLARATION_TAG => 1,
                kind::ARRAY => 3,
                kind::ENUM | kind::PROTOTYPE => 2 * length,
                kind::STRUCT | kind::UNION | kind::SECTION | kind::ENUM64 => 3 * length,
                ..=kind::ENUM64 => 0,
                _ => return None,
            };
            start += 4 * (HEAD_WORDS + words);
        }
        let (module, base) = module.unzip();
        Some(Self {
            bytes,
            types,
            strings,
            base,
            module,
        })
    }

    fn first_id(&self) -> u32 {
        self.base.as_ref().map_or(0, |base| base.types.len() as u32) + 1
    }

    /// From that offset to the end of all strings.
    fn string_bytes(&self, offset: u32) -> &[u8] {
        let inherited = self.base.as_ref().map_or(0, |base| base.strings.len());
        match (&self.base, (offset as usize).checked_sub(inherited)) {
            (Some(base), None) => base.string_bytes(offset),
            (_, own) => {
                let start = self.strings.start + own.unwrap_or(0);
                self.bytes.get(start..self.strings.end).unwrap_or_default()
            }
        }
    }

    fn string(&self, offset: u32) -> &str {
        let text = std::ffi::CStr::from_bytes_until_nul(self.string_bytes(offset));
        text.ok().and_then(|it| it.to_str().ok()).unwrap_or("")
    }

    pub fn get(&self, id: u32) -> Type<'_> {
        match (&self.base, id.checked_sub(self.first_id())) {
            (Some(base), None) => base.get(id),
            (_, own) => {
                let start = own.and_then(|index| self.types.get(index as usize));
                let bytes = start.map_or(&[][..], |&start| &self.bytes[start as usize..]);
                Type {
                    btf: self,
                    id,
                    bytes,
                }
            }
        }
    }

    /// Its own types of these kinds, without those of its base.
    pub fn all(&self, kinds: &'static [u32]) -> impl Iterator<Item = Type<'_>> {
        let types = (self.first_id()..).zip(&self.types);
        let types = types.map(|(id, &start)| Type {
            btf: self,
            id,
            bytes: &self.bytes[start as usize..],
        });
        types.filter(|it| kinds.contains(&it.kind()))
    }
}

#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub btf: &'a Btf,
    pub id: u32,
    /// Empty for `void`, all of whose words read as zero.
    bytes: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a str,
    pub of: Type<'a>,
    pub bit_offset: u32,
    /// Zero unless it is a bitfield.
    pub bits: u32,
}

impl<'a> Type<'a> {
    fn word(self, index: usize) -> u32 {
        word(self.bytes, 4 * index)
    }

    /// What follows the head, in entries of `N` words.
    fn entries<const N: usize>(self) -> impl Iterator<Item = [u32; N]> {
        let entry = move |at| std::array::from_fn(|i| self.word(HEAD_WORDS + N * at + i));
        (0..(self.word(1) & 0xff_ffff) as usize).map(entry)
    }

    pub fn name(self) -> &'a str {
        self.btf.string(self.word(0))
    }

    /// Quicker than comparing [`Self::name`], which counts when every type is tried.
    pub fn name_after(self, prefix: &str) -> Option<&'a str> {
        let bytes = self.btf.string_bytes(self.word(0));
        (bytes.starts_with(prefix.as_bytes())).then(|| self.name().strip_prefix(prefix))?
    }

    pub fn kind(self) -> u32 {
        self.word(1) >> 24 & 0x7f
    }

    /// An enum is signed, a forward declaration is of a union, or a struct may have bitfields.
    pub fn flag(self) -> bool {
        self.word(1) >> 31 != 0
    }

    /// Of an integer, float, enum, struct or union.
    pub fn size(self) -> u32 {
        self.word(2)
    }

    /// What it points to, names, qualifies or returns; a function's prototype.
    pub fn target(self) -> Self {
        self.btf.get(self.word(2))
    }

    /// Without typedefs and qualifiers.
    pub fn bare(mut self) -> Self {
        while matches!(self.kind(), kind::TYPEDEF..=kind::RESTRICT | kind::TYPE_TAG) {
            self = self.target();
        }
        self
    }

    pub fn is_signed_integer(self) -> bool {
        self.word(HEAD_WORDS) >> 24 & 1 != 0
    }

    /// An array's element and length.
    pub fn elements(self) -> (Self, u32) {
        let element = self.btf.get(self.word(HEAD_WORDS));
        (element, self.word(HEAD_WORDS + 2))
    }

    /// With those of its anonymous structs and unions in their place.
    pub fn members(self) -> Vec<Member<'a>> {
        let mut members = Vec::new();
        for [name, of, place] in self.entries() {
            let (name, of) = (self.btf.string(name), self.btf.get(of));
            let (bit_offset, bits) = match self.flag() {
                true => (place & 0xff_ffff, place >> 24),
                false => (place, 0),
            };
            if !name.is_empty() {
                members.push(Member {
                    name,
                    of,
                    bit_offset,
                    bits,
                });
            } else if matches!(of.bare().kind(), kind::STRUCT | kind::UNION) {
                members.extend(of.bare().members().into_iter().map(|inner| Member {
                    bit_offset: bit_offset + inner.bit_offset,
                    ..inner
                }));
            }
        }
        members
    }

    /// Of a prototype. A `...` is left out.
    pub fn parameters(self) -> impl Iterator<Item = (&'a str, Self)> {
        let named = self.entries().filter(|[_, of]| *of != 0);
        named.map(move |[name, of]| (self.btf.string(name), self.btf.get(of)))
    }

    pub fn enumerators(self) -> Vec<(&'a str, i64)> {
        let name = |offset| self.btf.string(offset);
        let narrow = |[offset, value]: [u32; 2]| match self.flag() {
            true => (name(offset), i64::from(value as i32)),
            false => (name(offset), i64::from(value)),
        };
        let wide =
            |[offset, low, high]: [u32; 3]| (name(offset), i64::from(high) << 32 | i64::from(low));
        match self.kind() {
            kind::ENUM64 => self.entries().map(wide).collect(),
            _ => self.entries().map(narrow).collect(),
        }
    }

    /// As C would declare `name`, which may be empty.
    pub fn declare(self, name: &str) -> String {
        let tagged = |tag: &str| match self.name() {
            "" => format!("{tag} {{...}}"),
            own => format!("{tag} {own}"),
        };
        let base = match self.kind() {
            kind::VOID => "void".into(),
            kind::POINTER if matches!(self.target().kind(), kind::PROTOTYPE | kind::ARRAY) => {
                return self.target().declare(&format!("(*{name})"));
            }
            kind::POINTER => return self.target().declare(&format!("*{name}")),
            kind::ARRAY => {
                let (element, length) = self.elements();
                return element.declare(&format!("{name}[{length}]"));
            }
            kind::PROTOTYPE => {
                let parameters: Vec<_> = self.parameters().map(|(_, of)| of.declare("")).collect();
                return (self.target()).declare(&format!("{name}({})", parameters.join(", ")));
            }
            kind::CONST if !matches!(self.target().kind(), kind::POINTER | kind::ARRAY) => {
                return format!("const {}", self.target().declare(name));
            }
            kind::VOLATILE..=kind::RESTRICT | kind::TYPE_TAG => return self.target().declare(name),
            kind::UNION => tagged("union"),
            kind::FORWARD if self.flag() => tagged("union"),
            kind::STRUCT | kind::FORWARD => tagged("struct"),
            kind::ENUM | kind::ENUM64 => tagged("enum"),
            _ => self.name().into(),
        };
        format!("{base} {name}").trim_end().into()
    }
}

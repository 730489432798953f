//! Expressions as they are written.

mod lexer;
mod parser;

use std::fmt::{self, Display};

use crate::mistake::Span;

pub use parser::{parse, parse_list};

pub const MAX_BYTES: usize = 1024;
/// Each bracket, prefix operator, cast and right-hand operand is a level.
pub const MAX_NESTING: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    BitOr,
    BitXor,
    BitAnd,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

const COMPARISON: u8 = 3;
const PREFIX: u8 = 10;
const POSTFIX: u8 = 11;

/// With how tightly each binds. Unlike in C, `flags & 4 == 0` compares the masked flags.
pub const OPERATORS: [(&str, Operator, u8); 18] = [
    ("||", Operator::Or, 1),
    ("&&", Operator::And, 2),
    ("==", Operator::Equal, COMPARISON),
    ("!=", Operator::NotEqual, COMPARISON),
    ("<", Operator::Less, COMPARISON),
    ("<=", Operator::LessOrEqual, COMPARISON),
    (">", Operator::Greater, COMPARISON),
    (">=", Operator::GreaterOrEqual, COMPARISON),
    ("|", Operator::BitOr, 4),
    ("^", Operator::BitXor, 5),
    ("&", Operator::BitAnd, 6),
    ("<<", Operator::ShiftLeft, 7),
    (">>", Operator::ShiftRight, 7),
    ("+", Operator::Add, 8),
    ("-", Operator::Subtract, 8),
    ("*", Operator::Multiply, 9),
    ("/", Operator::Divide, 9),
    ("%", Operator::Remainder, 9),
];

impl Operator {
    fn power(self) -> u8 {
        OPERATORS[self as usize].2
    }

    pub fn compares(self) -> bool {
        self.power() == COMPARISON
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// With its spelling.
    Number(u64, String),
    String(Vec<u8>),
    Name(String),
    /// With `->` or `.`, which mean the same.
    Field(Box<Expr>, &'static str, String),
    Index(Box<Expr>, Box<Expr>),
    Call(String, Vec<Expr>),
    Prefix(&'static str, Box<Expr>),
    Cast(String, Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: Kind,
    pub span: Span,
    /// Its own part of that: the operator, or the name of the field, function or type.
    pub focus: Span,
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

/// An expression of a list, and the name that `as` gave it.
#[derive(Clone, Debug)]
pub struct Named {
    pub expr: Expr,
    pub alias: Option<String>,
}

impl Expr {
    fn power(&self) -> u8 {
        match self.kind {
            Kind::Binary(operator, ..) => operator.power(),
            Kind::Prefix(..) | Kind::Cast(..) => PREFIX,
            _ => POSTFIX,
        }
    }

    /// In brackets, unless it binds at least so tightly.
    fn within(&self, power: u8) -> String {
        match self.power() < power {
            true => format!("({self})"),
            false => self.to_string(),
        }
    }

    pub fn is_name(&self, wanted: &str) -> bool {
        matches!(&self.kind, Kind::Name(name) if name == wanted)
    }

    pub fn mentions(&self, name: &str) -> bool {
        match &self.kind {
            Kind::Number(..) | Kind::String(_) | Kind::Name(_) => self.is_name(name),
            Kind::Field(of, ..) | Kind::Prefix(_, of) | Kind::Cast(_, of) => of.mentions(name),
            Kind::Index(a, b) | Kind::Binary(_, a, b) => a.mentions(name) || b.mentions(name),
            Kind::Call(_, arguments) => arguments.iter().any(|it| it.mentions(name)),
        }
    }
}

/// One spelling for each expression, by which a recording knows its columns.
impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Number(_, word) | Kind::Name(word) => f.write_str(word),
            Kind::String(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Kind::Field(of, arrow, name) => write!(f, "{}{arrow}{name}", of.within(POSTFIX)),
            Kind::Index(of, index) => write!(f, "{}[{index}]", of.within(POSTFIX)),
            Kind::Call(name, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(Expr::to_string).collect();
                write!(f, "{name}({})", arguments.join(", "))
            }
            Kind::Prefix(operator, of) => write!(f, "{operator}{}", of.within(PREFIX)),
            // After a name that may be no type, `-` and `*` would read as arithmetic.
            Kind::Cast(name, of) if matches!(of.kind, Kind::Prefix(..)) => {
                write!(f, "({name})({of})")
            }
            Kind::Cast(name, of) => write!(f, "({name}){}", of.within(PREFIX)),
            Kind::Binary(operator, left, right) => {
                let (symbol, _, power) = OPERATORS[*operator as usize];
                let left = left.within(power + u8::from(operator.compares()));
                write!(f, "{left} {symbol} {}", right.within(power + 1))
            }
        }
    }
}

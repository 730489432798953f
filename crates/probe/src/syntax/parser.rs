//! Tokens to expressions, by precedence climbing.

use super::lexer::{Token, tokens};
use super::{Expr, Kind, MAX_NESTING, Named, OPERATORS};
use crate::mistake::{Checked, Mistake, Span, mistake};
use crate::types;

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
    depth: usize,
}

pub fn parse(source: &str) -> Checked<Expr> {
    let mut parser = Parser::new(source)?;
    let expr = parser.binary(0)?;
    parser.finish("an operator").map(|()| expr)
}

/// `a, b as name`
pub fn parse_list(source: &str) -> Checked<Vec<Named>> {
    let mut parser = Parser::new(source)?;
    let mut list = Vec::new();
    loop {
        let expr = parser.binary(0)?;
        let alias = parser
            .eat(&Token::Name("as"))
            .then(|| parser.name("a name"));
        let alias = alias.transpose()?;
        list.push(Named { expr, alias });
        if !parser.eat(&Token::Symbol(",")) {
            return parser.finish("an operator or `,`").map(|()| list);
        }
    }
}

impl<'a> Parser<'a> {
    fn new(source: &'a str) -> Checked<Self> {
        Ok(Self {
            source,
            tokens: tokens(source)?,
            next: 0,
            depth: 0,
        })
    }

    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.next].0
    }

    fn span(&self) -> Span {
        self.tokens[self.next].1.clone()
    }

    fn eat(&mut self, token: &Token<'_>) -> bool {
        let found = self.peek() == token;
        self.next += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> Box<Mistake> {
        let hint = match self.peek() {
            Token::Name("and") => Some("did you mean `&&`?"),
            Token::Name("or") => Some("did you mean `||`?"),
            _ => None,
        };
        mistake(&self.span(), format!("expected {what}")).hint(hint.map(str::to_owned))
    }

    fn close(&mut self, bracket: &'static str) -> Checked<()> {
        match self.eat(&Token::Symbol(bracket)) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{bracket}`"))),
        }
    }

    fn finish(&self, otherwise: &str) -> Checked<()> {
        match self.peek() {
            Token::End => Ok(()),
            _ => Err(self.expected(otherwise)),
        }
    }

    fn name(&mut self, what: &str) -> Checked<String> {
        let &Token::Name(name) = self.peek() else {
            return Err(self.expected(what));
        };
        self.next += 1;
        Ok(name.into())
    }

    /// An expression from `start` to the last token taken.
    fn made(&self, kind: Kind, start: usize, focus: Span) -> Expr {
        let span = start..self.tokens[self.next - 1].1.end;
        Expr { kind, span, focus }
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Checked<Expr>) -> Checked<Box<Expr>> {
        if self.depth == MAX_NESTING {
            let message = format!("this is nested more than {MAX_NESTING} levels deep");
            return Err(mistake(&self.span(), message));
        }
        self.depth += 1;
        let expr = parse(self)?;
        self.depth -= 1;
        Ok(Box::new(expr))
    }

    /// Takes the operators that bind more tightly than `above`.
    fn binary(&mut self, above: u8) -> Checked<Expr> {
        let start = self.span().start;
        let mut left = self.prefixed()?;
        let mut compared = false;
        while let Some(&(_, operator, power)) = (OPERATORS.iter())
            .find(|(symbol, _, power)| *self.peek() == Token::Symbol(symbol) && *power > above)
        {
            let focus = self.span();
            if std::mem::replace(&mut compared, operator.compares()) && operator.compares() {
                return Err(mistake(&focus, "comparisons cannot be chained")
                    .hint("join them with `&&`".to_owned()));
            }
            self.next += 1;
            let right = self.nested(|parser| parser.binary(power))?;
            left = self.made(Kind::Binary(operator, Box::new(left), right), start, focus);
        }
        Ok(left)
    }

    /// Takes `(TYPE)`, if that is what comes next.
    fn cast(&mut self) -> Option<(String, Span)> {
        let [(Token::Symbol("("), _), inside @ ..] = &self.tokens[self.next..] else {
            return None;
        };
        let words = inside.iter().map_while(|(token, _)| match token {
            Token::Name(word) => Some(*word),
            _ => None,
        });
        let words: Vec<_> = words.collect();
        let stars = inside[words.len()..].iter();
        let stars = stars.take_while(|it| it.0 == Token::Symbol("*")).count();
        let length = words.len() + stars;
        let [(Token::Symbol(")"), _), (after, _), ..] = &inside[length..] else {
            return None;
        };
        let is_cast = match (&words[..], after) {
            ([], _) | (_, Token::Name("as" | "and" | "or")) => false,
            ([word], Token::Symbol("-" | "*")) if stars == 0 => types::integer(word).is_some(),
            (_, Token::Symbol(symbol)) => ["(", "!", "~", "-", "*"].contains(symbol),
            (_, after) => *after != Token::End,
        };
        if !is_cast {
            return None;
        }
        let span = inside[0].1.start..inside[length - 1].1.end;
        self.next += length + 2;
        let name = format!("{} {}", words.join(" "), "*".repeat(stars));
        Some((name.trim_end().into(), span))
    }

    fn prefixed(&mut self) -> Checked<Expr> {
        let first = self.span();
        let (kind, focus) = if let Some((name, span)) = self.cast() {
            (Kind::Cast(name, self.nested(Self::prefixed)?), span)
        } else if let &Token::Symbol(symbol @ ("-" | "!" | "~" | "*")) = self.peek() {
            self.next += 1;
            (
                Kind::Prefix(symbol, self.nested(Self::prefixed)?),
                first.clone(),
            )
        } else {
            return self.postfixed();
        };
        Ok(self.made(kind, first.start, focus))
    }

    fn postfixed(&mut self) -> Checked<Expr> {
        let start = self.span().start;
        let mut expr = self.atom()?;
        while let &Token::Symbol(symbol @ ("->" | "." | "[")) = self.peek() {
            self.next += 1;
            let focus = self.span();
            let kind = if symbol == "[" {
                let index = self.nested(|parser| parser.binary(0))?;
                self.close("]")?;
                Kind::Index(Box::new(expr), index)
            } else {
                Kind::Field(Box::new(expr), symbol, self.name("the name of a field")?)
            };
            expr = self.made(kind, start, focus);
        }
        Ok(expr)
    }

    fn atom(&mut self) -> Checked<Expr> {
        if self.eat(&Token::Symbol("(")) {
            let inner = self.nested(|parser| parser.binary(0))?;
            return self.close(")").map(|()| *inner);
        }
        let span = self.span();
        let mut kind = match self.peek() {
            Token::Number(value) => Kind::Number(*value, self.source[span.clone()].into()),
            Token::String(bytes) => Kind::String(bytes.clone()),
            Token::Name(name) => Kind::Name((*name).into()),
            Token::Symbol(_) | Token::End => return Err(self.expected("a value")),
        };
        self.next += 1;
        if let Kind::Name(name) = &kind
            && self.eat(&Token::Symbol("("))
        {
            let mut arguments = Vec::new();
            while arguments.is_empty() || self.eat(&Token::Symbol(",")) {
                arguments.push(*self.nested(|parser| parser.binary(0))?);
            }
            self.close(")")?;
            kind = Kind::Call(name.clone(), arguments);
        }
        Ok(self.made(kind, span.start, span))
    }
}

//! The Bayesian interchange format, as the Bayesian Network Repository, JavaBayes, pgmpy and pyAgrum write it.

use paceline_files::Input;

use super::network::{Conditional, Network, Row, Variable};
use super::{at_line, content, text_of, weight};
use crate::Result;
use crate::error::quoted;

/// Commas and bars only separate, so they count as spaces.
const MARKS: &str = "{}()[];";

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Mark(char),
    Word(&'a str),
    End,
}

struct Parser<'a> {
    rest: &'a str,
    line: u64,
}

type Parsed<T> = Result<T, String>;

pub fn read(input: &Input) -> Result<Network> {
    let text = text_of(input)?;
    let mut parser = Parser { rest: &text, line: 1 };
    match parser.network().map_err(|problem| at_line(input.path(), parser.line, problem))? {
        network if network.variables.is_empty() => Err(content(input.path(), "has no variables")),
        network => Ok(network),
    }
}

impl<'a> Parser<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        (self.rest, self.line) = (rest, self.line + taken.bytes().filter(|&byte| byte == b'\n').count() as u64);
        taken
    }

    fn next(&mut self) -> Parsed<Token<'a>> {
        let is_space = |letter: char| letter.is_whitespace() || letter == ',' || letter == '|';
        loop {
            self.take(self.rest.find(|letter| !is_space(letter)).unwrap_or(self.rest.len()));
            if self.rest.starts_with("//") {
                self.take(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.take(comment.find("*/").ok_or("a comment is never closed")? + 4);
            } else {
                break;
            }
        }
        Ok(match self.rest.chars().next() {
            None => Token::End,
            Some('"') => {
                Token::Word(self.take(self.rest[1..].find('"').ok_or("a quote is never closed")? + 2).trim_matches('"'))
            }
            Some(mark) if MARKS.contains(mark) => {
                self.take(1);
                Token::Mark(mark)
            }
            Some(_) => {
                Token::Word(self.take(
                    self.rest.find(|letter| is_space(letter) || MARKS.contains(letter)).unwrap_or(self.rest.len()),
                ))
            }
        })
    }

    fn expect(&mut self, mark: char) -> Parsed<()> {
        match self.next()? {
            Token::Mark(found) if found == mark => Ok(()),
            other => Err(unexpected(other, &quoted(mark))),
        }
    }

    fn until<T>(&mut self, end: char, read: impl Fn(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Token::Word(word) => items.push(read(word)?),
                Token::Mark(mark) if mark == end => return Ok(items),
                other => return Err(unexpected(other, &quoted(end))),
            }
        }
    }

    fn words(&mut self, end: char) -> Parsed<Vec<String>> {
        self.until(end, |word| Ok(word.to_owned()))
    }

    /// The text of a property. Some writers end it with the line instead of a semicolon.
    fn property(&mut self) -> &'a str {
        let mut is_quoted = false;
        let end = self.rest.find(|letter| {
            is_quoted ^= letter == '"';
            !is_quoted && matches!(letter, ';' | '\n' | '\r')
        });
        self.take(end.unwrap_or(self.rest.len()))
    }

    /// The next statement of a block in lower case, or nothing at its end. A row gives `(`.
    fn statement(&mut self) -> Parsed<Option<String>> {
        loop {
            return match self.next()? {
                Token::Mark(';') => continue,
                Token::Mark('}') => Ok(None),
                Token::Mark('(') => Ok(Some("(".into())),
                Token::Word(word) => Ok(Some(word.to_lowercase())),
                other => Err(unexpected(other, "`}`")),
            };
        }
    }

    fn network(&mut self) -> Parsed<Network> {
        let mut network = Network { is_child_slowest: true, ..Network::default() };
        loop {
            match self.next()? {
                Token::End => return Ok(network),
                Token::Mark(';') => {}
                Token::Word(word) if word.eq_ignore_ascii_case("variable") => network.variables.push(self.variable()?),
                Token::Word(word) if word.eq_ignore_ascii_case("probability") => {
                    network.conditionals.push(self.conditional()?)
                }
                Token::Word(word) if word.eq_ignore_ascii_case("network") => {
                    self.words('{')?;
                    while self.statement()?.is_some() {
                        self.property();
                    }
                }
                other => return Err(unexpected(other, "`variable` or `probability`")),
            }
        }
    }

    fn variable(&mut self) -> Parsed<Variable> {
        let mut variable = Variable { line: self.line, name: self.words('{')?.join(" "), states: Vec::new() };
        while let Some(statement) = self.statement()? {
            match statement.as_str() {
                "property" => _ = self.property(),
                "type" => {
                    let (kind, count) = (self.words('[')?.concat(), self.words(']')?.concat());
                    self.expect('{')?;
                    variable.states = self.words('}')?;
                    if !kind.eq_ignore_ascii_case("discrete") || count.parse() != Ok(variable.states.len()) {
                        let (name, declared, found) =
                            (quoted(&variable.name), quoted(format!("{kind} [{count}]")), variable.states.len());
                        return Err(format!(
                            "the variable {name} is {declared}, but it must be discrete and lists {found} states"
                        ));
                    }
                }
                other => return Err(unexpected(Token::Word(other), "`type` or `property`")),
            }
        }
        Ok(variable)
    }

    fn conditional(&mut self) -> Parsed<Conditional> {
        self.expect('(')?;
        let (line, mut names) = (self.line, self.words(')')?.into_iter());
        let child = names.next().ok_or("the probabilities name no variable")?;
        let mut conditional = Conditional { line, child, parents: names.collect(), ..Conditional::default() };
        self.expect('{')?;
        while let Some(statement) = self.statement()? {
            match statement.as_str() {
                "table" => conditional.flat = Some(self.until(';', weight)?),
                "default" => conditional.default = Some(self.until(';', weight)?),
                "(" => conditional.rows.push(Row {
                    line: self.line,
                    labels: self.words(')')?,
                    values: self.until(';', weight)?,
                }),
                // The format does not say whether such a node's rows include its leak, and the answers differ.
                "property" if self.property().split_whitespace().eq(["function", "max"]) => {
                    return Err(format!(
                        "{} is a noisy-max node, which is not supported; save the network with full tables",
                        quoted(conditional.child)
                    ));
                }
                "property" => {}
                other => return Err(unexpected(Token::Word(other), "`table` or a row")),
            }
        }
        Ok(conditional)
    }
}

fn unexpected(token: Token, expected: &str) -> String {
    match token {
        Token::End => format!("the file ends where {expected} should be; it may be a truncated copy"),
        Token::Mark(mark) => format!("{} stands where {expected} should be", quoted(mark)),
        Token::Word(word) => format!("{} stands where {expected} should be", quoted(word)),
    }
}

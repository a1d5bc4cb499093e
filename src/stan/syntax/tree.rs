//! A program as it was written. A place is a byte offset in its text.

/// What an array holds, or a value that is no array is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Int,
    Real,
    Vector,
    RowVector,
    Matrix,
}

impl Kind {
    /// Its own dimensions, which follow those of any array.
    pub fn rank(self) -> usize {
        match self {
            Self::Int | Self::Real => 0,
            Self::Vector | Self::RowVector => 1,
            Self::Matrix => 2,
        }
    }

    pub fn name(self) -> &'static str {
        ["int", "real", "vector", "row_vector", "matrix"][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Plus,
    Minus,
    Times,
    Over,
    Modulo,
    EachTimes,
    EachOver,
    WholeOver,
    Power,
    EachPower,
}

impl Operator {
    /// From the loosest binding to the tightest. A prefix binds just less tightly than the last.
    pub const LEVELS: [&[(&'static str, Self)]; 8] = [
        &[("||", Self::Or)],
        &[("&&", Self::And)],
        &[("==", Self::Equal), ("!=", Self::Unequal)],
        &[("<", Self::Less), ("<=", Self::LessOrEqual), (">", Self::Greater), (">=", Self::GreaterOrEqual)],
        &[("+", Self::Plus), ("-", Self::Minus)],
        &[
            ("*", Self::Times),
            ("/", Self::Over),
            ("%", Self::Modulo),
            (".*", Self::EachTimes),
            ("./", Self::EachOver),
        ],
        &[("%/%", Self::WholeOver)],
        &[("^", Self::Power), (".^", Self::EachPower)],
    ];

    /// With their levels.
    pub fn all() -> impl Iterator<Item = (usize, &'static str, Self)> {
        (0..)
            .zip(Self::LEVELS)
            .flat_map(|(level, all)| all.iter().map(move |&(text, operator)| (level, text, operator)))
    }

    pub fn text(self) -> &'static str {
        Self::all().find(|found| found.2 == self).map_or("", |found| found.1)
    }
}

pub enum Expr {
    Int(f64),
    Real(f64),
    Variable(String),
    Call(String, Vec<Expr>),
    Negative(Box<Expr>),
    Not(Box<Expr>),
    Transposed(Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    Ternary(Box<[Expr; 3]>),
    Indexed(Box<Expr>, Vec<Index>),
    Array(Vec<Expr>),
    Row(Vec<Expr>),
}

pub enum Index {
    /// A number, or an array of them.
    At(Expr),
    Range([Option<Expr>; 2]),
}

pub struct Statement {
    pub place: usize,
    pub action: Action,
}

pub enum Action {
    Declare(Vec<Declaration>),
    Assign {
        name: String,
        indices: Vec<Vec<Index>>,
        operator: Option<Operator>,
        value: Expr,
    },
    /// The arguments begin with the outcome.
    Sample {
        distribution: String,
        arguments: Vec<Expr>,
        truncation: [Option<Expr>; 2],
    },
    Increment(Expr),
    Call(String, Vec<Expr>),
    Reject(String),
    If(Expr, Box<Statement>, Option<Box<Statement>>),
    /// Over a range or, with no end, over a container.
    For {
        name: String,
        from: Expr,
        to: Option<Expr>,
        body: Box<Statement>,
    },
    While(Expr, Box<Statement>),
    Break,
    Continue,
    Return(Option<Expr>),
    Block(Vec<Statement>),
}

pub struct Declaration {
    pub name: String,
    pub kind: Kind,
    /// Those of the array, and then the kind's own. A square matrix has only one.
    pub sizes: Vec<Expr>,
    pub array_rank: usize,
    /// Such as `simplex`. The library has its functions.
    pub structure: Option<&'static str>,
    /// Lower, upper, offset and multiplier.
    pub bounds: [Option<Expr>; 4],
    pub value: Option<Expr>,
}

/// A type without sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unsized {
    Of {
        kind: Kind,
        array_rank: usize,
    },
    Void,
    /// For the library only: a value as it is.
    Any,
}

pub struct Function {
    pub name: String,
    pub result: Unsized,
    pub parameters: Vec<(Unsized, String)>,
    pub body: Vec<Statement>,
    pub is_library: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block {
    Data,
    TransformedData,
    Parameters,
    TransformedParameters,
    Model,
    Generated,
}

/// Something wrong, and where.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    pub place: usize,
    pub message: String,
}

#[derive(Default)]
pub struct Program {
    pub functions: Vec<Function>,
    pub blocks: Vec<(Block, Vec<Statement>)>,
    /// Each call: its place, the function's name, and the function that it is in.
    pub calls: Vec<(usize, String, Option<String>)>,
    /// What is Stan, but not in the subset.
    pub refused: Vec<Fault>,
}

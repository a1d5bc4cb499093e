//! The values of Stan's variables.

use crate::stan::graph::Real;
use crate::stan::syntax::Kind;
use std::rc::Rc;

#[derive(Debug, Clone)]
pub enum Value {
    Int(Real),
    Real(Real),
    Many(Rc<Tensor>),
}

#[derive(Debug, Clone)]
pub struct Tensor {
    kind: Kind,
    /// Those of the array, and then the kind's own.
    sizes: Vec<usize>,
    /// With the last index running fastest.
    elements: Vec<Real>,
}

impl Value {
    pub fn new(kind: Kind, sizes: Vec<usize>, mut elements: Vec<Real>) -> Self {
        match elements.pop_if(|_| sizes.is_empty()) {
            Some(only) => Self::scalar(kind, only),
            None => Self::Many(Tensor { kind, sizes, elements }.into()),
        }
    }

    /// An int if `kind` is, and otherwise a real.
    pub fn scalar(kind: Kind, real: Real) -> Self {
        if kind == Kind::Int { Self::Int(real) } else { Self::Real(real) }
    }

    pub fn count(count: usize) -> Self {
        Self::Int(Real::Known(count as f64))
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Int(_) => Kind::Int,
            Self::Real(_) => Kind::Real,
            Self::Many(tensor) => tensor.kind,
        }
    }

    /// Its kind, once ints have become reals.
    pub fn real_kind(&self) -> Kind {
        if self.kind() == Kind::Int { Kind::Real } else { self.kind() }
    }

    pub fn sizes(&self) -> &[usize] {
        if let Self::Many(tensor) = self { &tensor.sizes } else { &[] }
    }

    pub fn array_rank(&self) -> usize {
        self.sizes().len() - self.kind().rank()
    }

    pub fn elements(&self) -> &[Real] {
        match self {
            Self::Int(real) | Self::Real(real) => std::slice::from_ref(real),
            Self::Many(tensor) => &tensor.elements,
        }
    }

    pub fn elements_mut(&mut self) -> &mut [Real] {
        match self {
            Self::Int(real) | Self::Real(real) => std::slice::from_mut(real),
            Self::Many(tensor) => &mut Rc::make_mut(tensor).elements,
        }
    }

    /// A scalar's only element stands for every one.
    pub fn broadcast(&self, index: usize) -> &Real {
        &self.elements()[if self.sizes().is_empty() { 0 } else { index }]
    }

    /// The same elements as another kind with as many dimensions.
    pub fn into_kind(self, kind: Kind) -> Self {
        match self {
            _ if self.kind() == kind => self,
            Self::Int(real) | Self::Real(real) => Self::scalar(kind, real),
            Self::Many(tensor) => Self::Many(Tensor { kind, ..Rc::unwrap_or_clone(tensor) }.into()),
        }
    }

    /// What the first index picks, counted from 0.
    pub fn part(&self, index: usize) -> Self {
        let kind = match (self.array_rank(), self.kind()) {
            (0, Kind::Matrix) => Kind::RowVector,
            (0, _) => Kind::Real,
            (_, kind) => kind,
        };
        match &self.sizes()[1..] {
            [] => Self::scalar(kind, self.elements()[index].clone()),
            sizes => {
                let length: usize = sizes.iter().product();
                Self::new(kind, sizes.into(), self.elements()[index * length..][..length].into())
            }
        }
    }

    /// Whether a variable of this kind and with so many dimensions can take it.
    pub fn fits(&self, kind: Kind, rank: usize) -> bool {
        self.sizes().len() == rank && (self.kind() == kind || self.real_kind() == kind)
    }

    /// Its type, as a declaration would give it.
    pub fn describe(&self) -> String {
        describe(self.kind(), self.sizes())
    }
}

pub fn describe(kind: Kind, sizes: &[usize]) -> String {
    let (array, own) = sizes.split_at(sizes.len() - kind.rank());
    let array = if array.is_empty() { String::new() } else { format!("array{array:?} ") };
    format!("{array}{}{}", kind.name(), if own.is_empty() { String::new() } else { format!("{own:?}") })
}

/// Such as `x[2,1]`, for the element so far into an array of these sizes.
pub fn element_name(name: &str, sizes: &[usize], mut offset: usize) -> String {
    let mut indices = vec![String::new(); sizes.len()];
    for (index, size) in indices.iter_mut().zip(sizes).rev() {
        (*index, offset) = ((offset % size + 1).to_string(), offset / size);
    }
    if sizes.is_empty() { name.into() } else { format!("{name}[{}]", indices.join(",")) }
}

//! Each model's options.

use super::values::{Clamps, Scan, Size, clamps, count, number, scan, size};
use crate::error::require;
use crate::{
    Boltzmann, Boundary, Error, Format, Geometry, Lattice, Mixture, MixtureSpec, Model, Quadratic, Result,
    SpinModel, Spins, Stan, Vartype,
};
use clap::{Args, Subcommand};
use std::path::PathBuf;

/// A model with the options `T` of the verb that it follows.
#[derive(Subcommand)]
pub enum ModelArgs<T: Args> {
    /// A Gaussian mixture [default: weights 0.3,0.5,0.2, means -2,1,4, sds 0.8,0.5,1.2]
    #[command(allow_negative_numbers = true)]
    Mixture {
        #[command(flatten)]
        model: MixtureArgs,
        #[command(flatten)]
        options: T,
    },
    /// The Ising model, H = -J sum s_i s_j - h sum s_i [default: 32x32 at beta 0.4]
    #[command(allow_negative_numbers = true)]
    Ising {
        #[command(flatten)]
        lattice: LatticeArgs,
        /// J; a negative one makes an antiferromagnet
        #[arg(long, value_name = "J", value_parser = number, default_value = "1")]
        coupling: f64,
        /// h
        #[arg(long, value_name = "H", value_parser = number, default_value = "0")]
        field: f64,
        /// Triangular and honeycomb lattices have two sides
        #[arg(long, default_value = "square", ignore_case = true)]
        geometry: Geometry,
        #[command(flatten)]
        options: T,
    },
    /// The +-J spin glass, two replicas to a chain [default: 4x4x4 at beta 0.8]
    #[command(allow_negative_numbers = true)]
    SpinGlass {
        #[command(flatten)]
        lattice: LatticeArgs,
        /// Samples of the bonds
        #[arg(long, value_name = "N", value_parser = count, default_value = "128")]
        disorder: u64,
        /// Fixes the bonds, whatever --seed is
        #[arg(long, value_name = "N", default_value = "1")]
        disorder_seed: u64,
        #[command(flatten)]
        options: T,
    },
    /// The Potts model, H = -J sum delta(s_i, s_j) [default: 16x16 at beta 0.9]
    #[command(allow_negative_numbers = true)]
    Potts {
        #[command(flatten)]
        lattice: LatticeArgs,
        /// The values of a spin
        #[arg(long, default_value = "3")]
        q: u32,
        /// J
        #[arg(long, value_name = "J", value_parser = number, default_value = "1")]
        coupling: f64,
        #[command(flatten)]
        options: T,
    },
    /// The XY model, H = -J sum cos(a_i - a_j) [default: 8x8 at beta 0.8]
    #[command(allow_negative_numbers = true)]
    Xy {
        #[command(flatten)]
        lattice: LatticeArgs,
        /// J
        #[arg(long, value_name = "J", value_parser = number, default_value = "1")]
        coupling: f64,
        #[command(flatten)]
        options: T,
    },
    /// A Boltzmann machine on any graph, E = offset + sum h_i x_i + sum J_ij x_i x_j [default: beta 1]
    #[command(allow_negative_numbers = true)]
    Boltzmann {
        #[command(flatten)]
        model: BoltzmannArgs,
        #[command(flatten)]
        options: T,
    },
    /// The posterior of a Stan program
    Stan {
        /// The program
        file: PathBuf,
        /// Its data, in Stan's JSON format
        #[arg(long, value_name = "FILE")]
        data: Option<PathBuf>,
        /// Values of some parameters, as JSON, from which the search for the posterior starts
        #[arg(long, value_name = "FILE")]
        init: Option<PathBuf>,
        #[command(flatten)]
        options: T,
    },
}

impl<T: Args> ModelArgs<T> {
    pub fn build(self) -> Result<(Box<dyn Model>, T)> {
        Ok(match self {
            Self::Stan { file, data, init, options } => {
                (Box::new(Stan::read(&file, data.as_deref(), init.as_deref())?), options)
            }
            Self::Boltzmann { model, options } => (Box::new(model.build()?), options),
            Self::Mixture { model, options } => (Box::new(model.build()?), options),
            Self::Ising { lattice, coupling, field, geometry, options } => {
                (lattice.build(Spins::Ising { coupling, field }, geometry, &[32, 32], 0.4)?, options)
            }
            Self::SpinGlass { lattice, disorder, disorder_seed, options } => {
                let spins =
                    Spins::SpinGlass { disorder: disorder.try_into().unwrap_or(usize::MAX), disorder_seed };
                (lattice.build(spins, Geometry::Square, &[4, 4, 4], 0.8)?, options)
            }
            Self::Potts { lattice, q, coupling, options } => {
                (lattice.build(Spins::Potts { q, coupling }, Geometry::Square, &[16, 16], 0.9)?, options)
            }
            Self::Xy { lattice, coupling, options } => {
                (lattice.build(Spins::Xy { coupling }, Geometry::Square, &[8, 8], 0.8)?, options)
            }
        })
    }
}

#[derive(Args)]
pub struct MixtureArgs {
    /// A TOML or JSON file with weights, means, and sds or covariances
    #[arg(conflicts_with_all = ["weights", "means", "sds"])]
    file: Option<PathBuf>,
    /// Each component's weight; they need not sum to 1 [default: equal]
    #[arg(long, value_name = "LIST", value_parser = number, value_delimiter = ',', allow_hyphen_values = true, requires = "means")]
    weights: Option<Vec<f64>>,
    /// Each component's mean, such as -2,3
    #[arg(long, value_name = "LIST", value_parser = number, value_delimiter = ',', allow_hyphen_values = true, requires = "sds")]
    means: Option<Vec<f64>>,
    /// Each component's standard deviation
    #[arg(long, value_name = "LIST", value_parser = number, value_delimiter = ',', allow_hyphen_values = true, requires = "means")]
    sds: Option<Vec<f64>>,
}

impl MixtureArgs {
    fn build(self) -> Result<Mixture> {
        if let Some(path) = self.file {
            return Mixture::new(&MixtureSpec::read(&path)?)
                .map_err(|error| Error::Input(format!("{}: {error}", path.display())));
        }
        let (Some(means), Some(sds)) = (self.means, self.sds) else { return Ok(Mixture::default()) };
        Mixture::univariate(&self.weights.unwrap_or_else(|| vec![1.0; means.len()]), &means, &sds)
    }
}

#[derive(Args)]
pub struct LatticeArgs {
    /// One to three sides, such as 1000, 64x64 or 16x16x16
    #[arg(long, value_name = "SIDES", value_parser = size)]
    size: Option<Size>,
    #[command(flatten)]
    temperatures: TemperatureArgs,
    /// The same along every side
    #[arg(long, default_value = "periodic", ignore_case = true)]
    boundary: Boundary,
}

impl LatticeArgs {
    /// `size` and `beta` stand where none is given.
    fn build(self, spins: Spins, geometry: Geometry, size: &[usize], beta: f64) -> Result<Box<dyn Model>> {
        let betas = self.temperatures.betas(beta)?;
        let lattice =
            Lattice { size: self.size.map_or(size.into(), |size| size.0), boundary: self.boundary, geometry };
        Ok(Box::new(SpinModel::new(lattice, spins, &betas)?))
    }
}

#[derive(Args)]
pub struct TemperatureArgs {
    /// The inverse temperature: one value, a list such as 0.4,0.5, or FROM:TO:COUNT
    #[arg(long, value_parser = scan, allow_hyphen_values = true)]
    beta: Option<Scan>,
    /// The temperature, likewise, in place of --beta
    #[arg(long, value_name = "T", value_parser = scan, conflicts_with = "beta", allow_hyphen_values = true)]
    temperature: Option<Scan>,
}

impl TemperatureArgs {
    fn betas(self, default: f64) -> Result<Vec<f64>> {
        let inverse = |&temperature: &f64| {
            require!(temperature > 0.0, "the temperature is {temperature}, but must be positive");
            Ok(temperature.recip())
        };
        match self.temperature {
            Some(Scan(temperatures)) => temperatures.iter().map(inverse).collect(),
            None => Ok(self.beta.map_or(vec![default], |scan| scan.0)),
        }
    }
}

#[derive(Args)]
pub struct GraphArgs {
    /// The weights
    file: PathBuf,
    /// How the file is written [default: as it states]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The values of a unit [default: as the file or its format states]
    #[arg(long, ignore_case = true)]
    vartype: Option<Vartype>,
    /// The file's objective is to be maximised, so the energy is its negative. A cut always is
    #[arg(long)]
    maximize: bool,
    /// Hold these units at these values
    #[arg(long, value_name = "LABEL=VALUE,...", value_parser = clamps, allow_hyphen_values = true)]
    clamp: Vec<Clamps>,
}

impl GraphArgs {
    pub fn build(self, betas: &[f64]) -> Result<Boltzmann> {
        let quadratic = Quadratic::read(&self.file, self.format, self.vartype)?;
        let quadratic = if self.maximize { quadratic.maximized() } else { quadratic };
        Boltzmann::new(quadratic, betas)?.clamped(self.clamp.into_iter().flat_map(|clamps| clamps.0))
    }
}

#[derive(Args)]
pub struct BoltzmannArgs {
    #[command(flatten)]
    graph: GraphArgs,
    #[command(flatten)]
    temperatures: TemperatureArgs,
    /// Estimate the logarithm of the partition function too, by annealed importance sampling
    #[arg(long)]
    log_z: bool,
}

impl BoltzmannArgs {
    pub fn build(self) -> Result<Boltzmann> {
        let model = self.graph.build(&self.temperatures.betas(1.0)?)?;
        Ok(if self.log_z { model.with_log_z() } else { model })
    }
}

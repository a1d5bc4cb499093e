//! Each model's options.

use super::values::{number, size};
use crate::error::require;
use crate::{Error, Ising, Mixture, MixtureSpec, Model, Result};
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
    /// The 2D Ising model with periodic, even sides [default: 32x32 at beta 0.4]
    #[command(allow_negative_numbers = true)]
    Ising {
        #[command(flatten)]
        model: IsingArgs,
        #[command(flatten)]
        options: T,
    },
}

impl<T: Args> ModelArgs<T> {
    pub fn build(self) -> Result<(Box<dyn Model>, T)> {
        Ok(match self {
            Self::Mixture { model, options } => (Box::new(model.build()?), options),
            Self::Ising { model, options } => (Box::new(model.build()?), options),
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
pub struct IsingArgs {
    /// The two sides
    #[arg(long, value_name = "WxH", value_parser = size, default_value = "32x32")]
    size: [usize; 2],
    /// The inverse temperature, in units of 1/J
    #[arg(long, value_parser = number, default_value = "0.4")]
    beta: f64,
    /// The temperature, in place of --beta; the critical one is 2.269185
    #[arg(long, value_name = "T", value_parser = number, conflicts_with = "beta")]
    temperature: Option<f64>,
}

impl IsingArgs {
    fn build(self) -> Result<Ising> {
        let Some(temperature) = self.temperature else { return Ising::new(self.size, self.beta) };
        let least = Ising::MAX_BETA.recip();
        require!(temperature >= least, "the temperature is {temperature}, but must be at least {least}");
        Ising::new(self.size, temperature.recip())
    }
}

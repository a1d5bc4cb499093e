//! The only list of all models.

use crate::{Boltzmann, Error, Mixture, Model, Result, SpinModel, Stan};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Builds a model again from its [`Model::to_json`], such as the `model` of a [`crate::Run`].
pub fn model_from_json(json: &Value) -> Result<Box<dyn Model>> {
    let name = &json["name"];
    let betas =
        || json["beta"].as_f64().map_or_else(|| read::<Vec<f64>>(&json["beta"]), |beta| Ok(vec![beta]));
    Ok(match name.as_str() {
        Some("mixture") => {
            let mut parameters = json.clone();
            parameters.as_object_mut().and_then(|fields| fields.remove("name"));
            Box::new(Mixture::new(&read(&parameters)?)?)
        }
        Some("ising" | "spin-glass" | "potts" | "xy") => {
            Box::new(SpinModel::new(read(json)?, read(json)?, &betas()?)?)
        }
        Some("boltzmann") => Box::new(Boltzmann::from_json(json, &betas()?)?),
        Some("stan") => Box::new(Stan::new(&read(json)?)?),
        _ => return Err(Error::Input(format!("this version of metrogpu has no model named {name}"))),
    })
}

fn read<T: DeserializeOwned>(json: &Value) -> Result<T> {
    T::deserialize(json).map_err(|error| Error::Input(format!("the model cannot be read: {error}")))
}

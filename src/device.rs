//! Chooses where the chains run.

use crate::error::require;
use crate::gpu::{DeviceInfo, DeviceKind, Gpu, GpuOptions, adapters};
use crate::text::bytes;
use crate::{Error, Result};
use std::str::FromStr;
use std::sync::LazyLock;

const HOW_TO_GET_A_GPU: &str = "Install your GPU's driver, or a software one \
    (on Debian and Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1)";

/// Which device to open.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// A hardware GPU that can run the model, or else the CPU.
    #[default]
    Auto,
    Cpu,
    /// The best adapter, a software one included.
    Gpu,
    /// The best hardware adapter.
    Hardware,
    /// A position in [`adapters`].
    Index(usize),
    /// Domain, bus, device and function.
    Pci([u32; 4]),
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            "hardware" => Ok(Self::Hardware),
            other => {
                other.parse().ok().map(Self::Index).or_else(|| pci_address(other).map(Self::Pci)).ok_or_else(
                    || {
                        Error::Input(
                        "expected auto, cpu, gpu, hardware, an index or a PCI address such as 0000:3b:00.0"
                            .into(),
                    )
                    },
                )
            }
        }
    }
}

/// Reads `3b:00.0`, `0000:3b:00.0` and nvidia-smi's `00000000:3B:00.0` alike.
fn pci_address(text: &str) -> Option<[u32; 4]> {
    let parts: Option<Vec<u32>> =
        text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect();
    match parts?[..] {
        [bus, device, function] => Some([0, bus, device, function]),
        [domain, bus, device, function] => Some([domain, bus, device, function]),
        _ => None,
    }
}

/// An open device, which any number of runs can use.
#[derive(Clone)]
pub struct Device {
    pub(crate) gpu: Option<Gpu>,
    /// Whether a model that the GPU cannot hold goes to the CPU.
    pub(crate) falls_back: bool,
    /// Why an automatic choice is the CPU.
    pub(crate) note: Option<String>,
}

impl Device {
    pub fn cpu() -> Self {
        Self { gpu: None, falls_back: false, note: None }
    }

    pub fn open(choice: &DeviceChoice) -> Result<Self> {
        Self::open_with(choice, GpuOptions::default())
    }

    pub fn open_with(choice: &DeviceChoice, options: GpuOptions) -> Result<Self> {
        if *choice == DeviceChoice::Cpu {
            return Ok(Self::cpu());
        }
        let all = adapters();
        let chosen = all.iter().enumerate().find(|(index, adapter)| match choice {
            DeviceChoice::Index(wanted) => index == wanted,
            DeviceChoice::Pci(wanted) => {
                adapter.info.pci_address.as_deref().and_then(pci_address) == Some(*wanted)
            }
            DeviceChoice::Gpu => true,
            _ => adapter.info.kind == DeviceKind::Gpu,
        });
        let opened = chosen.map(|(_, adapter)| Gpu::open(adapter, options));
        let on_cpu = |reason: String| Ok(Self { note: Some(reason), ..Self::cpu() });
        match (opened, choice) {
            (Some(Ok(gpu)), _) => Ok(Self { falls_back: *choice == DeviceChoice::Auto, ..gpu.into() }),
            (Some(Err(error)), DeviceChoice::Auto) => on_cpu(error.to_string()),
            (Some(Err(error)), _) => Err(error),
            (None, DeviceChoice::Auto) => on_cpu("no hardware GPU was found".into()),
            (None, _) if all.is_empty() => {
                Err(Error::Device(format!("no GPU adapter was found. {HOW_TO_GET_A_GPU}")))
            }
            (None, DeviceChoice::Hardware) => Err(Error::Device(
                "no hardware GPU was found. Install its driver, or use --device gpu for a software one"
                    .into(),
            )),
            (None, _) => Err(Error::Input("--device names no adapter; `metrogpu devices` lists them".into())),
        }
    }

    /// Starts some work here or, if an automatic choice cannot hold it, on the CPU. Returns it, and where it runs.
    pub(crate) fn start<T>(&self, start: impl Fn(Option<&Gpu>) -> Result<T>) -> Result<(T, Self)> {
        match start(self.gpu.as_ref()) {
            Err(Error::Unsupported(reason)) if self.falls_back => {
                Ok((start(None)?, Self { note: Some(reason), ..Self::cpu() }))
            }
            started => Ok((started?, self.clone())),
        }
    }

    /// A GPU that has failed once fails from then on, and must be opened again.
    pub fn is_healthy(&self) -> bool {
        self.gpu.as_ref().is_none_or(|gpu| gpu.ensure_healthy().is_ok())
    }

    pub fn info(&self) -> DeviceInfo {
        self.gpu.as_ref().map_or_else(cpu_info, |gpu| gpu.info().clone())
    }
}

impl From<Gpu> for Device {
    fn from(gpu: Gpu) -> Self {
        Self { gpu: Some(gpu), ..Self::cpu() }
    }
}

/// Refuses what the machine, or the job's share of it, could not hold even if nothing else ran.
pub(crate) fn require_memory(contents: &str, needed: usize, remedy: &str) -> Result<()> {
    static TOTAL: LazyLock<u64> = LazyLock::new(|| {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    });
    let total = *TOTAL;
    require!(
        total == 0 || needed as u64 <= total,
        "{contents} need {} of memory, but there are only {}; {remedy}",
        bytes(needed as f64),
        bytes(total as f64)
    );
    Ok(())
}

pub(crate) const SMALLER_RUN: &str = "use fewer --chains or a smaller model";

fn cpu_info() -> DeviceInfo {
    let level = format!("{:?}", fearless_simd::Level::new()).to_uppercase();
    let instructions = level.split('(').next().unwrap_or_default();
    let threads = rayon::current_num_threads();
    let name = format!("CPU ({threads} thread{}, {instructions})", if threads == 1 { "" } else { "s" });
    DeviceInfo { kind: DeviceKind::Cpu, name, driver: None, pci_address: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pci_addresses_read_as_lspci_and_nvidia_smi_print_them() {
        for text in ["3b:00.0", "0000:3b:00.0", "00000000:3B:00.0"] {
            assert_eq!(text.parse(), Ok(DeviceChoice::Pci([0, 0x3b, 0, 0])));
        }
        assert_eq!("2".parse(), Ok(DeviceChoice::Index(2)));
        assert!("cuda".parse::<DeviceChoice>().is_err());
    }
}

//! Finds the machine's GPUs.

use serde::{Deserialize, Serialize};
use std::fmt;
use wgpu::{Backend, Backends, DeviceType};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// A hardware GPU.
    Gpu,
    /// A driver that runs the shaders on the CPU.
    Software,
    /// The CPU reference.
    Cpu,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub kind: DeviceKind,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci_address: Option<String>,
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let remark = if self.kind == DeviceKind::Software { ", a software driver" } else { "" };
        write!(f, "{}{remark}", self.name)
    }
}

/// A GPU that can be opened.
pub struct Adapter {
    pub info: DeviceInfo,
    pub(super) inner: wgpu::Adapter,
}

/// The adapters that run compute shaders, best first. `WGPU_BACKEND` overrides where to look.
pub fn adapters() -> Vec<Adapter> {
    let descriptor = wgpu::InstanceDescriptor {
        backends: Backends::PRIMARY,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let instance = wgpu::Instance::new(descriptor.with_env());
    let mut found = pollster::block_on(instance.enumerate_adapters(Backends::all()));
    found.retain(|adapter| {
        adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    found.sort_by_cached_key(|adapter| {
        let info = adapter.get_info();
        let rank = match info.device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        };
        (rank, info.backend != Backend::Vulkan)
    });
    found.into_iter().map(|inner| Adapter { info: describe(inner.get_info()), inner }).collect()
}

fn describe(info: wgpu::AdapterInfo) -> DeviceInfo {
    let is_software = info.device_type == DeviceType::Cpu;
    DeviceInfo {
        kind: if is_software { DeviceKind::Software } else { DeviceKind::Gpu },
        name: info.name,
        driver: Some(
            format!("{:?}, {} {}", info.backend, info.driver, info.driver_info)
                .trim_end_matches([' ', ','])
                .to_owned(),
        ),
        pci_address: Some(info.device_pci_bus_id).filter(|address| !address.is_empty()),
    }
}

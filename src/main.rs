use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    // Without a desktop session, Mesa's layer that sorts GPUs by display prints errors and does nothing.
    if ["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"]
        .iter()
        .all(|name| env::var_os(name).is_none())
    {
        // SAFETY: no other thread exists yet.
        unsafe { env::set_var("NODEVICE_SELECT", "1") };
    }
    metrogpu::cli::main(env::args_os()).into()
}

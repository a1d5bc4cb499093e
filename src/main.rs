use std::alloc::{GlobalAlloc, Layout, System};
use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

/// The system's allocator, ending with a message and status 1 where Rust would abort.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn or_exit(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        _ = io::stderr().write_all(b"error: out of memory; use fewer --chains or a smaller model\n");
        signal_hook::low_level::exit(1);
    }
    memory
}

// SAFETY: each call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        or_exit(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

fn main() -> ExitCode {
    // Without a desktop session, Mesa's layer that sorts GPUs by display prints errors and does nothing.
    if ["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"]
        .iter()
        .all(|name| env::var_os(name).is_none())
    {
        // SAFETY: no other thread exists yet.
        unsafe { env::set_var("NODEVICE_SELECT", "1") };
    }
    // With a handler, a write past the limit on file size fails instead of killing the process.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(
        signal_hook::consts::SIGXFSZ,
        std::sync::Arc::<std::sync::atomic::AtomicBool>::default(),
    );
    metrogpu::cli::main(env::args_os()).into()
}

//! Runs the user's command so that whoever started this program seems to deal with the command itself.
#![allow(unsafe_code, reason = "signals are the system's interface")]

use std::io;
use std::process::{self, Command, ExitStatus};

/// Waits for a command, and passes on to it each request to stop.
#[cfg(target_os = "linux")]
pub(crate) fn run(command: &mut Command) -> io::Result<ExitStatus> {
    use std::os::unix::process::CommandExt;
    use std::ptr;
    use std::sync::atomic::{AtomicI32, Ordering};

    static CHILD: AtomicI32 = AtomicI32::new(0);
    /// A signal that has come while the command was starting.
    static EARLY_SIGNAL: AtomicI32 = AtomicI32::new(0);

    extern "C" fn pass_on(signal: libc::c_int, details: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel gives a handler valid details.
        let is_from_kernel = unsafe { (*details).si_code } == libc::SI_KERNEL;
        match CHILD.load(Ordering::SeqCst) {
            0 => EARLY_SIGNAL.store(signal, Ordering::SeqCst),
            // The terminal has sent its Ctrl-C to the command as well.
            _ if is_from_kernel && signal != libc::SIGHUP => {}
            // SAFETY: `kill` may be called from a handler.
            child => _ = unsafe { libc::kill(child, signal) },
        }
    }

    // SAFETY: all zeros is a valid action.
    let blank: libc::sigaction = unsafe { std::mem::zeroed() };
    let mut passing_on = blank;
    passing_on.sa_sigaction = pass_on as *const () as usize;
    passing_on.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    let mut replaced = Vec::new();
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2] {
        let mut previous = blank;
        // SAFETY: the handler has the type that SA_SIGINFO asks for.
        unsafe {
            libc::sigaction(signal, ptr::null(), &mut previous);
            // What is ignored, as under `nohup`, stays ignored for the command to inherit.
            if previous.sa_sigaction != libc::SIG_IGN {
                libc::sigaction(signal, &passing_on, ptr::null_mut());
            }
        }
        replaced.push((signal, previous));
    }

    // The signal that cannot be caught is passed on by the kernel.
    let die_with_parent = || {
        // SAFETY: one system call, which may be made between `fork` and `exec`.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        Ok(())
    };
    // SAFETY: the closure allocates nothing and takes no lock.
    let mut child = unsafe { command.pre_exec(die_with_parent) }.spawn()?;
    CHILD.store(child.id() as i32, Ordering::SeqCst);
    // SAFETY: this takes plain numbers, and signal 0 does nothing.
    unsafe { libc::kill(child.id() as i32, EARLY_SIGNAL.load(Ordering::SeqCst)) };
    let status = child.wait();

    for (signal, previous) in replaced {
        // SAFETY: this is the action that was there before.
        unsafe { libc::sigaction(signal, &previous, ptr::null_mut()) };
    }
    status
}

/// Waits for a command. The console sends Ctrl-C to both, and the command decides what to do about it.
#[cfg(not(target_os = "linux"))]
pub(crate) fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    #[cfg(windows)]
    {
        unsafe extern "system" {
            fn SetConsoleCtrlHandler(handler: *const std::ffi::c_void, add: i32) -> i32;
        }
        // SAFETY: with no handler, this only makes the process ignore Ctrl-C.
        unsafe { SetConsoleCtrlHandler(std::ptr::null(), 1) };
    }
    child.wait()
}

/// Ends this process as the command has ended.
pub(crate) fn exit_like(status: ExitStatus) -> ! {
    #[cfg(target_os = "linux")]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        // SAFETY: these take plain numbers. The first keeps a core dump of this process from replacing the command's.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    process::exit(status.code().unwrap_or(1))
}

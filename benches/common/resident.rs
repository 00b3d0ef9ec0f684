//! The process's memory as the system counts it, mapped pages included.

#![allow(unsafe_code)]

/// Returns the most bytes that the process has had resident.
#[cfg(not(target_os = "linux"))]
pub fn peak() -> f64 {
    // SAFETY: all zeros is a valid `rusage`, and the call only fills it in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_maxrss as f64
    }
}

/// Returns the most bytes that the process has had resident since the peak was reset.
#[cfg(target_os = "linux")]
pub fn peak() -> f64 {
    let text = std::fs::read_to_string("/proc/self/status").expect("Linux has this file");
    let kilobytes =
        text.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    1024.0 * kilobytes.expect("the status has it")
}

/// Starts a measurement. The result gives by how many bytes the peak since then exceeds what there is now. Only Linux
/// can reset the peak, so elsewhere the result is the growth beyond the earlier peak.
pub fn growth() -> impl Fn() -> f64 {
    #[cfg(target_os = "linux")]
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak can be reset");
    let before = peak();
    move || peak() - before
}

//! The process's memory as the system counts it, mapped pages included.

fn status(key: &str) -> f64 {
    let text = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let kilobytes =
        text.lines().find_map(|line| line.strip_prefix(key)?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    1024.0 * kilobytes.expect("the status has it")
}

/// Starts a measurement. The result gives by how many bytes the peak since then exceeds what there is now.
pub fn growth() -> impl Fn() -> f64 {
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak can be reset");
    let before = status("VmRSS:");
    move || status("VmHWM:") - before
}

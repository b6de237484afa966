/// The most memory that this process has held. It needs Linux.
pub fn peak() -> String {
    peak_bytes().map_or("unknown".into(), |bytes| format!("{:.0} MB", bytes / 1e6))
}

fn peak_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<f64>().ok()? * 1024.0)
}

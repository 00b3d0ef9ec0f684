//! The ratios as a picture.

use crate::races::Race;

const ROW: usize = 26;

/// Along a logarithmic scale.
fn place(ratio: f64) -> f64 {
    (440.0 + 80.0 * ratio.log2()).round()
}

/// A bar from 1 to each median, a line over the range, and a mark at the target.
pub fn svg(results: &[(&Race, Vec<f64>)]) -> String {
    let bottom = 10 + ROW * results.len();
    let scale = [0.5, 1.0, 2.0, 4.0, 8.0].map(|ratio| {
        let x = place(ratio);
        let y = bottom + 16;
        format!(
            r##"<path d="M{x} 6V{bottom}" stroke="#ccc"/><text x="{x}" y="{y}" text-anchor="middle">{ratio}x</text>"##
        )
    });
    let rows = results.iter().enumerate().map(|(row, (Race { baseline, title, target, .. }, ratios))| {
        let baseline = baseline.name();
        let ratio = ratios[ratios.len() / 2];
        let y = 10 + ROW * row + ROW / 2;
        let [even, end, low, high, aim] = [1.0, ratio, ratios[0], ratios[ratios.len() - 1], *target].map(place);
        let colour = if ratio >= 1.0 { "#4c9be8" } else { "#f0a040" };
        format!(
            r##"<text x="8" y="{y}" dy="4" font-weight="bold">{baseline}</text><text x="84" y="{y}" dy="4">{title}</text><text x="752" y="{y}" dy="4" text-anchor="end">{ratio:.2}x</text><path d="M{even} {y}H{end}" stroke="{colour}" stroke-width="16"/><path d="M{low} {y}H{high}" stroke="#222"/><path d="M{aim} {y}m0 -10v20" stroke="#c22" stroke-width="2"/>"##
        )
    });
    let body = Vec::from_iter(scale.into_iter().chain(rows)).join("\n");
    let height = bottom + 26;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"760\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"760\" height=\"{height}\" fill=\"#fff\"/>\n{body}\n</svg>\n"
    )
}

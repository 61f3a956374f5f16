//! Draws the ratios as bars.

const ROW: f64 = 26.0;
const TOP: f64 = 44.0;
const LEFT: f64 = 290.0;
const LONGEST_BAR: f64 = 400.0;

pub fn draw(ratios: &[(&str, f64)]) -> String {
    let scale = LONGEST_BAR / ratios.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    let bottom = TOP + ROW * ratios.len() as f64;
    let (height, par) = (bottom + 28.0, LEFT + scale);

    let mut bars = String::new();
    for (index, (measure, ratio)) in ratios.iter().enumerate() {
        let (y, width) = (TOP + ROW * index as f64, ratio * scale);
        let name = measure.trim_end_matches(" µs").trim_end_matches(" ms");
        let name = name
            .trim_end_matches(" MiB")
            .trim_end_matches(" CPU s")
            .trim_end_matches(',');
        let (text_y, name_x, value_x) = (y + 14.0, LEFT - 10.0, (LEFT + width).max(par) + 6.0);
        bars += &format!(
            r##"<text x="{name_x}" y="{text_y}" text-anchor="end">{name}</text>
<rect x="{LEFT}" y="{y}" width="{width:.0}" height="18" rx="2" fill="#2f6fdb"/>
<text x="{value_x:.0}" y="{text_y}">{ratio:.1}×</text>
"##
        );
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 750 {height}" width="750" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="750" height="{height}" rx="6" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="bold">How many times less time or memory than the tuned official SDK</text>
{bars}<path d="M{par:.0} {} V{bottom}" stroke="#1f2328" stroke-dasharray="3 3"/>
<text x="{par:.0}" y="{}" text-anchor="middle">level</text>
</svg>
"##,
        TOP - 4.0,
        bottom + 16.0,
    )
}

//! A field as a PNG file.

use std::path::Path;

use ranktor::ndarray::{Array2, Dim, Dimension};
use ranktor::{BoxError, Field, World};

/// Pixels along the longer side.
const SIDE: usize = 640;
/// A line, or a very thin plane, is stretched to this.
const THINNEST: usize = 64;

/// Collective. Draws a plane, the middle plane of a box or a line, from its lowest value in black to its highest in
/// yellow. Only the cells that become pixels travel to rank 0.
pub async fn draw<const D: usize>(world: &World, field: &Field<f64, D>, path: &Path) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let (size, block) = (field.grid().size(), field.grid().block());
    let (rows, columns) = (if D > 1 { size[D - 2] } else { 1 }, size[D - 1]);
    let [height, width] = [rows, columns].map(|cells| (cells * SIDE / rows.max(columns)).max(THINNEST));

    let cells = field.owned().await?;
    let cells = cells.view().into_dyn();
    let own = ranktor::ndarray::indices((height, width)).into_iter().filter_map(|(y, x)| {
        let cell = [size[0] / 2, y * rows / height, x * columns / width];
        let local = cell[3 - D..].iter().zip(&block).map(|(at, range)| range.contains(at).then(|| at - range.start));
        Some(((y, x), cells[&local.collect::<Option<Vec<_>>>()?[..]]))
    });
    let Some(samples) = world.gather(0, own.collect::<Vec<_>>()).await? else { return Ok(()) };

    let mut values = Array2::zeros((height, width));
    samples.into_iter().flatten().for_each(|(pixel, value)| values[pixel] = value);
    write_png(&values, path).map_err(|cause| format!("cannot write {}: {cause}", path.display()).into())
}

fn write_png(values: &Array2<f64>, path: &Path) -> Result<(), BoxError> {
    let finite = values.iter().filter(|value| value.is_finite());
    let (low, high) = finite.fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
    let shade = |value: &f64| ((value - low) / (high - low).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
    let colour =
        |shade: f64| if shade.is_nan() { [255; 3] } else { colorous::INFERNO.eval_continuous(shade).as_array() };
    let pixels: Vec<u8> = values.iter().map(shade).flat_map(colour).collect();

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, values.ncols() as u32, values.nrows() as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    Ok(std::fs::write(path, bytes)?)
}

//! A field, or particles, as a PNG file.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use ranktor::ndarray::{Array2, Dim, Dimension, Slice};
use ranktor::{AtomicFile, BoxError, Bulk, Element, Field, World};

/// Pixels along the longer side.
const SIDE: usize = 640;
/// A line, or a very thin plane, is widened to this many pixels.
const THINNEST: usize = 64;

#[derive(Clone, Copy)]
pub enum Shades {
    /// From the lowest value in black to the highest in yellow. A NaN is white.
    Heat,
    /// From minus this value in blue, through white, to this value in red. A NaN is black.
    Signed(f64),
}

/// Collective. Draws a 1D or 2D field, or the middle plane of a 3D one. A pixel is the mean of its cells, and only
/// pixels are sent to rank 0.
pub async fn draw<T: Element + Into<f64>, const D: usize>(
    world: &World,
    field: &Field<T, D>,
    shades: Shades,
    path: &Path,
) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let size = field.grid().size();
    let block = field.grid().block();
    let rows = if D > 1 { size[D - 2] } else { 1 };
    let columns = size[D - 1];
    let [height, width] = [rows, columns].map(|cells| (cells * SIDE / rows.max(columns)).max(THINNEST));
    let covered = |pixel: usize, pixels: usize, cells: usize| -> Range<usize> {
        pixel * cells / pixels..((pixel + 1) * cells / pixels).max(pixel * cells / pixels + 1)
    };

    let cells = field.owned().await?;
    let own = ranktor::ndarray::indices((height, width)).into_iter().filter_map(|(y, x)| {
        let area = [size[0] / 2..size[0] / 2 + 1, covered(y, height, rows), covered(x, width, columns)];
        let part = cells.slice_each_axis(|axis| {
            let Range { start, end } = block[axis.axis.0].clone();
            let area = &area[3 - D + axis.axis.0];
            Slice::from(area.start.clamp(start, end) - start..area.end.clamp(start, end) - start)
        });
        let share = 1.0 / (area[1].len() * area[2].len()) as f64;
        (!part.is_empty()).then(|| ((y, x), part.fold(0.0, |sum, &cell| sum + share * cell.into())))
    });
    let Some(samples) = world.gather(0, own.collect::<Vec<_>>()).await? else { return Ok(()) };

    let mut values = Array2::zeros((height, width));
    samples.into_iter().flatten().for_each(|(pixel, value)| values[pixel] += value);
    write_png(&values, shades, path)
}

/// Collective. Draws each point that is in the window as a dot of this radius in pixels, brighter where many overlap.
pub async fn scatter(
    world: &World,
    points: impl Iterator<Item = [f64; 2]>,
    ([across, up], radius): ([Range<f64>; 2], f64),
    path: &Path,
) -> Result<(), BoxError> {
    let mut light = Array2::<f64>::zeros((SIDE, SIDE));
    let pixel = |at: f64, range: &Range<f64>| (at - range.start) / (range.end - range.start) * SIDE as f64;
    let near = |centre: f64| (centre - radius).max(0.0) as usize..((centre + radius + 1.0) as usize).min(SIDE);
    for [x, y] in points.map(|[x, y]| [pixel(x, &across), SIDE as f64 - pixel(y, &up)]) {
        for (row, column) in near(y).flat_map(|row| near(x).map(move |column| (row, column))) {
            let squared = (column as f64 + 0.5 - x).powi(2) + (row as f64 + 0.5 - y).powi(2);
            light[(row, column)] += (1.0 - squared / (radius * radius)).max(0.0);
        }
    }
    let add = |one: Bulk<f64>, other: Bulk<f64>| one.iter().zip(&*other).map(|(one, other)| one + other).collect();
    let total = world.all_reduce(light.into_iter().collect(), add).await?;
    if world.rank() != 0 {
        return Ok(());
    }
    write_png(&Array2::from_shape_vec((SIDE, SIDE), total.iter().map(|sum| sum.ln_1p()).collect())?, Shades::Heat, path)
}

/// Writes a picture with one pixel for each value.
pub fn write_png(values: &Array2<f64>, shades: Shades, path: &Path) -> Result<(), BoxError> {
    let finite = values.iter().filter(|value| value.is_finite());
    let (low, high) = finite.fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
    let colour = |&value: &f64| {
        let (gradient, shade, blank) = match shades {
            Shades::Heat => (colorous::INFERNO, (value - low) / (high - low).max(f64::MIN_POSITIVE), [255; 3]),
            Shades::Signed(most) => (colorous::RED_BLUE, 0.5 - 0.5 * value / most, [0; 3]),
        };
        if shade.is_nan() { blank } else { gradient.eval_continuous(shade.clamp(0.0, 1.0)).as_array() }
    };
    let pixels: Vec<u8> = values.iter().flat_map(colour).collect();

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, values.ncols() as u32, values.nrows() as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    let written = AtomicFile::create(path).and_then(|mut file| file.write_all(&bytes).and_then(|()| file.commit()));
    written.map_err(|cause| format!("cannot write {}: {cause}", path.display()).into())
}

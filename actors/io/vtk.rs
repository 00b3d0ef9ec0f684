//! VTK's XML files, for ParaView: a header, and then each array as a byte count followed by its raw bytes.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::pvd::add_frame;
use super::reader::cannot;
use crate::actors::kernel::Type;
use crate::base::{Error, Result, Site, error};
use crate::rank::World;

pub(crate) const VTK_END: &str = "\n  </AppendedData>\n</VTKFile>\n";

pub(crate) struct VtkArray {
    pub name: String,
    pub of: Type,
    pub components: usize,
}

/// Where a user wants a VTK file: at a path, or as the next frame of the time series at that path.
pub(crate) struct VtkTarget {
    pub path: PathBuf,
    /// The extension of a single file of this kind.
    pub extension: &'static str,
    pub time: Option<f64>,
    pub site: Site,
}

fn is_unfit(name: &str) -> bool {
    name.is_empty() || name.chars().any(|c| c.is_control() || "\u{fffe}\u{ffff}".contains(c))
}

impl VtkTarget {
    fn has_extension(&self, wanted: &str) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
    }

    pub fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        error!(Invalid, "{}", cannot("write", &self.path, cause))
    }

    /// Checks the path, the time, and the names of the arrays.
    pub fn check(&self, arrays: &[VtkArray]) -> Result<()> {
        let names = || arrays.iter().map(|array| &array.name);
        let is_series = self.has_extension("pvd");
        Err(self.refusal(if !self.has_extension(self.extension) && !is_series {
            format!(
                "its name must end in .{}, or in .pvd for a time series, by which ParaView knows the format",
                self.extension
            )
        } else if self.time.map_or(is_series, |time| !time.is_finite()) {
            "it needs a finite time; set one with `.time(t)`".into()
        } else if is_series && self.path.file_name().and_then(|name| name.to_str()).is_none_or(is_unfit) {
            "its name has characters that XML cannot hold".into()
        } else if let Some(name) = names().find(|name| is_unfit(name)) {
            format!("the name {name:?} is empty or has characters that XML cannot hold")
        } else if let Some(name) = names().duplicates().next() {
            format!("two arrays have the name {name:?}")
        } else {
            return Ok(());
        }))
    }

    /// Has all ranks `write` their `part` of the file, or of the next frame.
    pub async fn save<P>(
        &self,
        world: &World,
        part: Result<P>,
        write: impl AsyncFnOnce(&Path, Result<P>) -> Result<()>,
    ) -> Result<()> {
        let Some(time) = self.time.filter(|_| self.has_extension("pvd")) else { return write(&self.path, part).await };
        let ready = part.as_ref().map(drop).map_err(Clone::clone);
        add_frame((world, self.site), (&self.path, self.extension), time, ready, async |path| write(path, part).await)
            .await
    }
}

/// Describes arrays of this many tuples. `offset` is where the first lies in the appended data, and is advanced.
fn describe(arrays: &[VtkArray], tuples: u64, offset: &mut u64) -> String {
    let mut text = String::new();
    for VtkArray { name, of, components } in arrays {
        let kind = match of.kind {
            'f' => "Float",
            'i' => "Int",
            _ => "UInt",
        };
        let bits = 8 * of.size;
        let name = quick_xml::escape::escape(name);
        text += &format!(
            r#"
        <DataArray type="{kind}{bits}" Name="{name}" NumberOfComponents="{components}" format="appended" offset="{offset}"/>"#
        );
        *offset += 8 + tuples * (of.size * components) as u64;
    }
    text
}

fn header(kind: &str, attributes: &str, time: Option<f64>, piece: &str) -> String {
    let time = time.map_or(String::new(), |time| {
        format!(
            r#"
    <FieldData>
      <DataArray type="Float64" Name="TimeValue" NumberOfTuples="1" format="ascii">{time:?}</DataArray>
    </FieldData>"#
        )
    });
    let order = if cfg!(target_endian = "little") { "LittleEndian" } else { "BigEndian" };
    format!(
        r#"<?xml version="1.0"?>
<VTKFile type="{kind}" version="1.0" byte_order="{order}" header_type="UInt64">
  <{kind}{attributes}>{time}
    {piece}
  </{kind}>
  <AppendedData encoding="raw">
   _"#
    )
}

/// Returns the header of a `.vti` file, whose arrays are cell data.
pub(crate) fn image_header<const D: usize>(
    size: [usize; D],
    [origin, spacing]: [[f64; D]; 2],
    time: Option<f64>,
    data: &[VtkArray],
) -> String {
    let three = |own: &dyn Fn(usize) -> String, other: &str| {
        (0..3).map(|axis| if axis < D { own(axis) } else { other.into() }).join(" ")
    };
    let extent = three(&|axis| format!("0 {}", size[axis]), "0 0");
    let origin = three(&|axis| format!("{:?}", origin[axis]), "0");
    let spacing = three(&|axis| format!("{:?}", spacing[axis]), "1");
    let arrays = describe(data, size.iter().product::<usize>() as u64, &mut 0);
    let piece = format!(
        r#"<Piece Extent="{extent}">
      <CellData>{arrays}
      </CellData>
    </Piece>"#
    );
    header("ImageData", &format!(r#" WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}""#), time, &piece)
}

/// Returns the header of a `.vtp` file with a vertex at each point. The appended arrays are the points with three
/// `f64`s each, the point data, the `i64` number of each point, and those numbers plus 1.
pub(crate) fn points_header(count: u64, time: Option<f64>, data: &[VtkArray]) -> String {
    let array = |name: &str, of, components| VtkArray { name: name.into(), of, components };
    let mut offset = 0;
    let points = describe(&[array("position", Type::of::<f64>(), 3)], count, &mut offset);
    let arrays = describe(data, count, &mut offset);
    let vertices =
        describe(&["connectivity", "offsets"].map(|name| array(name, Type::of::<i64>(), 1)), count, &mut offset);
    let piece = format!(
        r#"<Piece NumberOfPoints="{count}" NumberOfVerts="{count}">
      <Points>{points}
      </Points>
      <PointData>{arrays}
      </PointData>
      <Verts>{vertices}
      </Verts>
    </Piece>"#
    );
    header("PolyData", "", time, &piece)
}

//! VTK image data, for ParaView: an XML header, and then each array as a byte count followed by its raw bytes.

use crate::actors::kernel::Type;

pub(crate) const VTK_END: &str = "\n  </AppendedData>\n</VTKFile>\n";

pub(crate) struct VtkArray {
    pub name: String,
    pub of: Type,
    pub components: usize,
}

pub(crate) fn vtk_header<const D: usize>(
    size: [usize; D],
    [origin, spacing]: [[f64; D]; 2],
    time: Option<f64>,
    data: &[VtkArray],
) -> String {
    let three = |own: &dyn Fn(usize) -> String, other: &str| {
        Vec::from_iter((0..3).map(|axis| if axis < D { own(axis) } else { other.into() })).join(" ")
    };
    let extent = three(&|axis| format!("0 {}", size[axis]), "0 0");
    let origin = three(&|axis| format!("{:?}", origin[axis]), "0");
    let spacing = three(&|axis| format!("{:?}", spacing[axis]), "1");
    let mut arrays = String::new();
    let mut offset = 0;
    for VtkArray { name, of, components } in data {
        let kind = match of.kind {
            'f' => "Float",
            'i' => "Int",
            _ => "UInt",
        };
        let bits = 8 * of.size;
        let name = quick_xml::escape::escape(name);
        arrays += &format!(
            r#"
        <DataArray type="{kind}{bits}" Name="{name}" NumberOfComponents="{components}" format="appended" offset="{offset}"/>"#
        );
        offset += 8 + size.iter().product::<usize>() as u64 * (of.size * components) as u64;
    }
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
<VTKFile type="ImageData" version="1.0" byte_order="{order}" header_type="UInt64">
  <ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">{time}
    <Piece Extent="{extent}">
      <CellData>{arrays}
      </CellData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">
   _"#
    )
}

"""Prints as JSON what VTK's own reader finds in a .vti or .vtp file: each cell's centre, and its values.

For a .pvd file it prints a list, with that for each frame.
"""

import json
import sys
from pathlib import Path

from vtkmodules.vtkIOXML import vtkXMLImageDataReader, vtkXMLPolyDataReader
from vtkmodules.vtkIOXMLParser import vtkXMLDataParser


def describe(path: str) -> dict[str, object]:
    has_points = path.endswith(".vtp")
    reader = vtkXMLPolyDataReader() if has_points else vtkXMLImageDataReader()
    reader.SetFileName(path)
    reader.Update()
    mesh = reader.GetOutput()
    cells = range(mesh.GetNumberOfCells())
    bounds = [mesh.GetCell(cell).GetBounds() for cell in cells]
    data = mesh.GetPointData() if has_points else mesh.GetCellData()
    arrays = [data.GetArray(number) for number in range(data.GetNumberOfArrays())]
    time = mesh.GetFieldData().GetArray("TimeValue")
    return {
        "time": time.GetValue(0) if time else None,
        "centres": [[(box[2 * axis] + box[2 * axis + 1]) / 2 for axis in range(3)] for box in bounds],
        "types": {array.GetName(): array.GetDataTypeAsString() for array in arrays},
        "values": {array.GetName(): [array.GetTuple(cell) for cell in cells] for array in arrays},
    }


def describe_series(path: str) -> list[dict[str, object]]:
    parser = vtkXMLDataParser()
    parser.SetFileName(path)
    assert parser.Parse()
    collection = parser.GetRootElement().FindNestedElementWithName("Collection")
    frames = [collection.GetNestedElement(number) for number in range(collection.GetNumberOfNestedElements())]
    return [
        describe(str(Path(path).parent / frame.GetAttribute("file")))
        | {"listed_time": float(frame.GetAttribute("timestep"))}
        for frame in frames
    ]


if __name__ == "__main__":
    json.dump((describe_series if sys.argv[1].endswith(".pvd") else describe)(sys.argv[1]), sys.stdout)

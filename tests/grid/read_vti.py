"""Prints as JSON what VTK's own reader finds in a .vti file: each cell's centre, and its values."""

import json
import sys

from vtkmodules.vtkIOXML import vtkXMLImageDataReader


def describe(path: str) -> dict[str, object]:
    reader = vtkXMLImageDataReader()
    reader.SetFileName(path)
    reader.Update()
    image = reader.GetOutput()
    cells = range(image.GetNumberOfCells())
    bounds = [image.GetCell(cell).GetBounds() for cell in cells]
    data = image.GetCellData()
    arrays = [data.GetArray(number) for number in range(data.GetNumberOfArrays())]
    return {
        "centres": [[(box[2 * axis] + box[2 * axis + 1]) / 2 for axis in range(3)] for box in bounds],
        "types": {array.GetName(): array.GetDataTypeAsString() for array in arrays},
        "values": {array.GetName(): [array.GetTuple(cell) for cell in cells] for array in arrays},
    }


if __name__ == "__main__":
    json.dump(describe(sys.argv[1]), sys.stdout)

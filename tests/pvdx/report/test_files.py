import csv
import json

import numpy as np
import openpyxl
import pypdf
from pycocotools.coco import COCO

from tests.pvdx.inspection import rules


def test_every_file_has_one_line_that_points_to_a_module(out):
    findings, modules = (
        [json.loads(line) for line in (out / f"{name}.jsonl").read_text().splitlines()]
        for name in ("findings", "modules")
    )
    given = {str(file) for file in (out.parent / "in").iterdir() if file.name != "manifest.csv"}
    assert sorted(finding["file"] for finding in findings) == sorted(given)
    assert {(f["module"], f["file"]) for f in findings} == {
        (module["module"], file) for module in modules for file in module["files"]
    }
    assert [m["severity"]["level"] for m in modules[:4]] == ["high", "low", "unknown", "none"]


def test_text_stays_text_in_the_workbook_and_the_csv_files(out):
    book = openpyxl.load_workbook(out / "report.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f"]
    assert {"=1+1", "=1+1.png", "<b>x</b>"} <= {cell.value for cell in cells}
    assert [row[2] for row in book["Cells"].values] == ["cell", "r3c3"]
    tables = {
        name: list(csv.DictReader((out / f"{name}.csv").read_text("utf-8-sig").splitlines()))
        for name in ("modules", "findings", "cells")
    }
    assert [len(rows) for rows in tables.values()] == [33, 35, 24]
    first = tables["modules"][0]
    assert (first["serial"], first["action"], first["longitude"]) == ("'=1+1", "Swap it", "11.25")
    assert all(None not in (*row, *row.values()) for rows in tables.values() for row in rows)


def test_coco_tools_read_the_masks_back(out):
    coco = COCO(out / "masks.coco.json")
    (image,) = (image for image in coco.imgs.values() if image["file_name"] == "=1+1.png")
    (annotation,) = coco.imgToAnns[image["id"]]
    assert coco.cats[annotation["category_id"]]["name"] == "crack"
    assert np.array_equal(coco.annToMask(annotation), rules.spot(rules.cell(4)))


def test_geojson_has_longitude_first(out):
    (feature,) = json.loads((out / "modules.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == [11.25, 48.5]
    assert feature["properties"]["severity"] == "high"


def test_the_pdf_has_the_summary_the_diagnosis_and_pictures(out):
    pages = pypdf.PdfReader(out / "report.pdf").pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    for words in ("Dach <Süd> & Co", "2 of 33 modules", "92.5%", "<b>x</b>", "A <i>spot", "Pmp"):
        assert words in text
    assert sum(len(page.images) for page in pages) >= 5

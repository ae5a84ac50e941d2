"""Builders of input files that several test modules share."""

import io
import struct
import tarfile
import zipfile
from uuid import uuid4

import h5py
import numpy as np
import openpyxl
import scipy.io
import scipy.sparse as sp
from PIL import Image


def encode_image(pixels, kind="PNG", **options):
    file = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file, kind, **options)
    return file.getvalue()


def make_zip(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def make_tar(files, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def make_directory(files):
    def write(path):
        path.mkdir()
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)

    return write


def make_image_archive(contents, pack=make_zip):
    return pack({f"{index}.img": content for index, content in enumerate(contents)})


CLASSES = np.arange(30) % 3


def make_hdf5(arrays, **options):
    def write(path):
        with h5py.File(path, "w") as file:
            for name, array in arrays.items():
                file.create_dataset(name, data=array, **options)

    return write


def make_matrix_market(matrix, **options):
    file = io.BytesIO()
    scipy.io.mmwrite(file, matrix, **options)
    return file.getvalue()


def make_mat5(arrays):
    file = io.BytesIO()
    scipy.io.savemat(file, arrays, do_compression=True)
    return file.getvalue()


def write_mat73_variable(file, name, value):
    array, matlab_class = np.atleast_2d(value), "double"
    if isinstance(value, str):
        array, matlab_class = np.frombuffer(value.encode("utf-16-le"), "u2")[None], "char"
    elif array.dtype == object:
        nodes = [write_mat73_variable(file, f"#refs#/{uuid4()}", cell) for cell in array.flat]
        array = np.array([node.ref for node in nodes], h5py.ref_dtype).reshape(array.shape)
        matlab_class = "cell"
    node = file.create_dataset(name, data=array.T)
    node.attrs["MATLAB_class"] = matlab_class
    return node


def make_mat73(arrays):
    def write(path):
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, array in arrays.items():
                if sp.issparse(array):
                    columns, group = array.tocsc(), file.create_group(name)
                    group.update(data=columns.data, ir=columns.indices.astype("u8"))
                    group["jc"] = columns.indptr.astype("u8")
                    group.attrs["MATLAB_sparse"] = array.shape[0]
                else:
                    write_mat73_variable(file, name, array)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file")

    return write


def make_idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(">3I", *array.shape) + array.tobytes()


def to_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def insert_line(frame, index, line):
    lines = to_csv(frame).splitlines()
    return "\n".join([*lines[:index], line, *lines[index:]]) + "\n"


def format_with_savetxt(values, **options):
    file = io.StringIO()
    np.savetxt(file, values, **options)
    return file.getvalue()


def make_xlsx(**sheets):
    def write(path):
        workbook = openpyxl.Workbook()
        for name, to_rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in to_rows:
                sheet.append(row)
        workbook.save(path)

    return write


def to_rows(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


SHUFFLED_CLASSES = np.random.default_rng(1).permutation([0, 1, 2] * 10)


def decode_column(table, index=0):
    """Return the values of a categorical or text column of a TypedTable; None where missing."""
    dictionary = table.dictionaries[table.columns[index].name].tolist()
    return [None if np.isnan(code) else dictionary[int(code)] for code in table.values[:, index]]

"""quern/graph.h through ctypes, with PyTorch's tensors as its arrays."""

import ctypes as c
import json

import numpy as np
import torch

Size = c.c_size_t


class QuernError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class ProgramOptions(c.Structure):
    _fields_ = [("size", Size), ("reporter", c.c_void_p), ("threads", c.c_int32), ("device", c.c_char_p)]


class InstanceOptions(c.Structure):
    _fields_ = [("size", Size), ("threads", c.c_int32), ("bounds", c.c_void_p), ("bound_count", Size)]


class Array(c.Structure):
    _fields_ = [("floats", c.c_void_p), ("indices", c.c_void_p), ("count", Size)]


def counted(kind, items):
    return (kind * len(items))(*items), Size(len(items))


def array_of(tensor):
    member = "indices" if tensor.dtype == torch.int32 else "floats"
    return Array(count=tensor.numel(), **{member: tensor.data_ptr()})


class Handle:
    _as_parameter_ = None

    def __init__(self, library, kind, maker, *arguments):
        self.library, self.free = library, getattr(library.dll, f"quern_{kind}_free")
        self._as_parameter_ = library.get(c.c_void_p, f"{kind}_{maker}", *arguments)

    def __del__(self):
        if self._as_parameter_:
            self.free(self._as_parameter_)


class Library:
    def __init__(self, build):
        self.dll = c.CDLL(build / "lib/libquern.so")
        self.dll.quern_error_message.restype = c.c_char_p

    def call(self, name, *arguments):
        error = c.c_void_p()
        encoded = [each.encode() if isinstance(each, str) else each for each in arguments]
        if status := getattr(self.dll, f"quern_{name}")(*encoded, c.byref(error)):
            message = self.dll.quern_error_message(error).decode()
            self.dll.quern_error_free(error)
            raise QuernError(status, message)

    def get(self, kind, name, *arguments):
        result = kind()
        self.call(name, *arguments, c.byref(result))
        return result

    def text(self, name, *arguments):
        text = self.get(c.c_char_p, name, *arguments)
        value = text.value.decode()
        self.dll.quern_free(text)
        return value

    def shape(self, name, *arguments):
        extents = (c.c_int64 * 8)()
        return extents[: self.get(Size, name, *arguments, extents).value]

    def runtime(self):
        return Handle(self, "runtime", "create", None)

    def tensors(self, name):
        return Handle(self, "tensors", "open", Handle(self, "source", "open", str(name), None))


class Graph(Handle):
    def __init__(self, library, tensors=None):
        super().__init__(library, "graph", "create", "test", tensors)
        self.weight_count = 0
        self.output_kinds = []

    def add(self, name, *arguments):
        return self.library.get(c.c_int32, f"graph_{name}", self, *arguments).value

    def symbol(self, name):
        return self.library.get(c.c_int64, "graph_symbol", self, name).value

    def extent(self, *numbers):
        return self.library.get(c.c_int64, "graph_extent", self, *map(c.c_int64, numbers)).value

    def input(self, shape, kind=torch.float32):
        return self.add("input", "x", int(kind == torch.int32), *counted(c.c_int64, shape))

    def named(self, name, shape):
        return self.add("weight", name, *counted(c.c_int64, shape))

    def weight(self, tensor, kind="F32", shape=None):
        """From a tensor of floats, or from the bytes of another `kind`."""
        self.weight_count += 1
        data = np.asarray(tensor).tobytes()
        shape = counted(c.c_int64, shape or tensor.shape)
        return self.add("weight_from_memory", f"w{self.weight_count}", kind, *shape, data, Size(len(data)))

    def reshape(self, value, shape):
        return self.add("reshape", value, *counted(c.c_int64, shape))

    def op(self, name, operands, attributes=()):
        return self.add("op", name, *counted(c.c_int32, operands), *counted(c.c_double, attributes))

    def output(self, value, kind=torch.float32):
        self.library.call("graph_output", self, value)
        self.output_kinds.append(kind)

    def plan(self, device, bounds=()):
        options = [c.byref(each) for each in options_for(device, bounds)]
        return json.loads(self.library.text("graph_plan", self.library.runtime(), self, *options))


def options_for(device, bounds):
    array, count = counted(c.c_int64, bounds)
    return (
        ProgramOptions(c.sizeof(ProgramOptions), None, 1, device.encode()),
        InstanceOptions(c.sizeof(InstanceOptions), 2, c.cast(array, c.c_void_p), count),
    )


class Instance(Handle):
    """With `alone`, it fails unless `device` runs the whole graph, so that no other device answers for it."""

    def __init__(self, graph, device, bounds=(), alone=True):
        library, runtime = graph.library, graph.library.runtime()
        if alone:
            library.call("graph_check_device", runtime, graph, device)
        for_program, for_instance = options_for(device, bounds)
        self.program = Handle(library, "program", "compile", runtime, graph, c.byref(for_program))
        self.output_kinds = graph.output_kinds
        super().__init__(library, "instance", "create", self.program, c.byref(for_instance))

    def __call__(self, *inputs, sizes=()):
        sizes = counted(c.c_int64, sizes)
        inputs = [tensor.contiguous() for tensor in inputs]
        outputs = [
            torch.full(
                self.library.shape("program_get_output_shape", self.program, Size(index), *sizes),
                -77,
                dtype=kind,
            )
            for index, kind in enumerate(self.output_kinds)
        ]
        arrays = [counted(Array, [array_of(tensor) for tensor in each]) for each in (inputs, outputs)]
        self.library.call("instance_run", self, *sizes, *arrays[0], *arrays[1])
        return outputs[0] if len(outputs) == 1 else outputs

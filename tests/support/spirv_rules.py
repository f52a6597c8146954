"""The simple tier's rules, as far as a SPIR-V module shows them. The numbers are the specification's."""

import math
import struct
from collections import defaultdict

OPCODES = {
    16: "mode", 17: "capability", 20: "bool", 21: "int", 22: "float", 23: "vector", 28: "array", 30: "struct",
    32: "pointer", 43: "constant", 59: "variable", 71: "decorate", 72: "decorate member",
}  # fmt: skip
SHADER, LOCAL_SIZE, BUILT_IN, WORKGROUP_SIZE, BINDING, SET, OFFSET = 1, 17, 11, 25, 33, 34, 35
WORKGROUP, PUSHED = 4, 9


class Module:
    def __init__(self, code):
        words = struct.unpack(f"<{len(code) // 4}I", code)
        self.lines = defaultdict(list)
        at = 5
        while at < len(words):
            self.lines[OPCODES.get(words[at] & 0xFFFF)].append(words[at + 1 : at + (words[at] >> 16)])
            at += words[at] >> 16
        self.constants = {line[1]: line[2] for line in self.lines["constant"]}
        kinds = ["bool", "int", "float", "vector", "array", "struct", "pointer"]
        self.types = {line[0]: (kind, *line[1:]) for kind in kinds for line in self.lines[kind]}
        self.offsets = {line[:2]: line[3] for line in self.lines["decorate member"] if line[2] == OFFSET}

    def bytes_of(self, name):
        """With the most padding that a driver may add to a struct that has no offsets."""
        kind, *rest = self.types[name]
        if kind == "vector":
            return self.bytes_of(rest[0]) * (4 if rest[1] == 3 else rest[1])
        if kind == "array":
            return self.bytes_of(rest[0]) * self.constants.get(rest[1], 1)
        if kind == "struct" and (name, 0) in self.offsets:
            return max(self.offsets[name, index] + self.bytes_of(member) for index, member in enumerate(rest))
        if kind == "struct":
            return len(rest) * max(map(self.bytes_of, rest))
        return 4

    def bytes_in(self, storage):
        pointers = [line[0] for line in self.lines["variable"] if line[2] == storage]
        return sum(self.bytes_of(self.types[pointer][2]) for pointer in pointers)

    def decorations(self, kind):
        return {line[2] for line in self.lines["decorate"] if line[1] == kind}


def broken_rules(code):
    module = Module(code)
    lines = module.lines
    sizes = [math.prod(line[2:]) for line in lines["mode"] if line[1] == LOCAL_SIZE]
    rules = {
        "workgroup": len(sizes) == 1
        and sizes[0] <= 128
        and WORKGROUP_SIZE not in module.decorations(BUILT_IN),
        "shared memory": module.bytes_in(WORKGROUP) <= 16 << 10,
        "array sizes": all(line[2] in module.constants for line in lines["array"]),
        # Subgroup operations, and 8- and 16-bit storage, each need a capability.
        "capabilities": lines["capability"] == [(SHADER,)],
        "32 bits": all(line[1] == 32 for line in lines["int"] + lines["float"]),
        "bindings": module.decorations(BINDING) <= {0, 1, 2, 3} and module.decorations(SET) <= {0},
        "push constants": module.bytes_in(PUSHED) <= 128,
    }
    return {name for name, is_kept in rules.items() if not is_kept}
